"""Glob patterns, matched one folder at a time so that a walk can pass by the other folders."""

import fnmatch
import re
from functools import lru_cache


class Pattern:
    """A relative pattern such as `*/day?/**/*.png`. It takes all under a folder that it matches."""

    def __init__(self, text: str) -> None:
        self._parts = [None if part == "**" else _compiled(part) for part in text.split("/")]
        self._reached = lru_cache(maxsize=1024)(self._parts_reached)

    def may_match_under(self, folder: str) -> bool:
        return bool(self._reached(folder))

    def matches(self, path: str) -> bool:
        return len(self._parts) in self._parts_reached(path)

    def _parts_reached(self, path: str) -> frozenset[int]:
        """How many of the pattern's parts the path can have used up. `**` allows several counts."""
        reached = {0}
        if path:
            folder, _, name = path.rpartition("/")
            reached = set()
            for count in self._reached(folder):
                if count == len(self._parts) or (part := self._parts[count]) is None:
                    reached.add(count)
                elif part.match(name):
                    reached.add(count + 1)
        for count, part in enumerate(self._parts):
            if part is None and count in reached:  # `**` also matches no folder at all.
                reached.add(count + 1)
        return frozenset(reached)


def _compiled(part: str) -> re.Pattern[str]:
    """Brackets give a choice of characters, as in `scan[12]`, or stand for themselves."""
    return re.compile(f"{fnmatch.translate(part)}|{fnmatch.translate(part.replace('[', '[[]'))}")
