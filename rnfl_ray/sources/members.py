"""Where a file lies in its archive."""

import zlib
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from rnfl_ray.core.errors import Finding, ImageError, Reason

NO_SUCH_MEMBER = Finding(Reason.MISSING_FILE, "The archive has no such file. Check its path.")


class Packing(StrEnum):
    ZIP = "zip"
    TAR = "tar"
    COMPRESSED_TAR = "compressed tar"
    """It has no random access: a member is reached by reading all before it."""


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    packing: Packing
    start: int
    end: int
    """The bytes to read: of the archive or, in a compressed tar, of what it expands to."""
    size: int
    crc: int
    is_plain: bool = True
    """False for a symbolic link or a sparse file, whose bytes do not lie there in one piece."""

    def checked(self, data: bytes) -> bytes:
        """The bytes, if they are those that were listed."""
        if len(data) != self.size or zlib.crc32(data) != self.crc:
            raise damaged("this file does not match its checksum")
        return data


class Contents(NamedTuple):
    members: list[Member]
    damage: str | None = None
    """Why there may be more members than these."""


def damaged(cause: object) -> ImageError:
    message = f"The archive is damaged or incomplete ({cause}). Make or copy it again."
    return ImageError(Reason.DAMAGED_ARCHIVE, message)
