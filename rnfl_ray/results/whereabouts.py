"""Whether a content is still at the path where an output last saw it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from glob import has_magic
from itertools import takewhile
from operator import eq

from rnfl_ray.core.errors import UsageError
from rnfl_ray.results.entries import Entry
from rnfl_ray.results.sightings import Sighting, checksums, file_key
from rnfl_ray.sources.listing import Lister
from rnfl_ray.sources.names import with_odd_bytes
from rnfl_ray.sources.presence import existing


class Whereabouts:
    """Asks the storage about paths that this run has not listed, and about each only once."""

    def __init__(self, memory: str) -> None:
        self._memory = memory
        self._exists: dict[str, bool | None] = {}
        self._checksums: dict[str, str | None] = {}

    def gone(self, paths: Iterable[str | None]) -> set[str]:
        """Those that are certainly not there. Storage that cannot answer proves nothing."""
        asked = {path for path in paths if path}
        self._exists |= existing([path for path in asked if path not in self._exists], self._memory)
        return {path for path in asked if self._exists[path] is False}

    def departed(self, entries: Collection[Entry], sighted: dict[str, Sighting]) -> list[Entry]:
        """The entries whose path has gone or holds other content. `sighted` is by path."""
        unlisted = [entry for entry in entries if entry.path not in sighted]
        gone = self.gone(entry.path for entry in unlisted)
        self._read([entry for entry in unlisted if self._exists[entry.path]])

        def has_left(entry: Entry) -> bool:
            if entry.path in sighted:
                return sighted[entry.path].checksum != entry.checksum
            now = self._checksums.get(entry.path)
            return entry.path in gone or (now != entry.checksum if now else not entry.present)

        return list(filter(has_left, entries))

    def _read(self, entries: list[Entry]) -> None:
        unread = {entry.path: entry for entry in entries if entry.path not in self._checksums}
        self._checksums |= {path: entry.checksum for path, entry in unread.items()}
        with suppress(UsageError):
            files = Lister(memory=self._memory).describe(list(map(with_odd_bytes, unread)))
            touched = {
                file: entry
                for file, entry in zip(files, unread.values(), strict=True)
                if not file.stamp or file_key(file) != entry.file_key
            }
            self._checksums |= {touched[file].path: now for file, now in checksums(touched)}


def searched_folder(location: str) -> str:
    """The folder that a pattern searches, or else the location itself."""
    return "/".join(takewhile(lambda name: not has_magic(name), location.split("/")))


def renamed_folder(old_path: str, new_path: str) -> str:
    """The folder whose renaming would have moved a file from the old path to the new one."""
    old, new = (path.replace("!/", "/").split("/") for path in (old_path, new_path))
    same_ending = len(list(takewhile(bool, map(eq, reversed(old), reversed(new)))))
    return "/".join(old_path.split("/")[: -same_ending or None]).removesuffix("!")
