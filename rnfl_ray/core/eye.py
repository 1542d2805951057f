"""Which eye an image shows."""

import re
from enum import StrEnum
from typing import Self
from unicodedata import normalize

_SPELLINGS = {
    **dict.fromkeys(["od", "r", "re", "rt", "right", "dexter", "oculusdexter"], "OD"),
    **dict.fromkeys(["os", "l", "le", "lt", "left", "sinister", "oculussinister"], "OS"),
}


class Eye(StrEnum):
    """Right (OD) or left (OS). `Eye("r")`, `Eye("O.S.")` and `Eye("Right eye (OD)")` work too."""

    OD = "OD"
    OS = "OS"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        text = re.sub(r"eye|\.", "", normalize("NFKC", str(value)).lower())
        words = [word for word in re.split(r"[\s_()/,:=-]+", text) if word]
        if "".join(words) in _SPELLINGS:
            return cls(_SPELLINGS["".join(words)])
        # Every word must name the same eye: "right/left" and "not right" name none.
        named = {_SPELLINGS.get(word, "") for word in words}
        return cls(named.pop()) if named in ({"OD"}, {"OS"}) else None
