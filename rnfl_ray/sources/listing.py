"""Find the files under a path, a pattern or a URL, with those inside archives."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple
from glob import has_magic

from rnfl_ray.core.errors import Finding, ImageError, Reason, UsageError
from rnfl_ray.sources.archives import SEPARATOR, is_archive, list_members, split_member
from rnfl_ray.sources.files import inside, locate, read_bytes, split_chain, stamp_of, write_bytes
from rnfl_ray.sources.members import NO_SUCH_MEMBER, Contents, Member, Packing, damaged
from rnfl_ray.sources.requests import overlapped, without_secrets
from rnfl_ray.sources.stored import StoredFile, read_in_one_pass
from rnfl_ray.sources.walking import Info, before_pattern, info_of, infos_of, matches, walk

# What operating systems, office programs and storage servers leave among a user's files.
_CLUTTER = re.compile(
    r"(^|/)(__MACOSX|\.Spotlight-V100|\.Trash(es|-\d+)|\.fseventsd|\.AppleDouble|\$RECYCLE\.BIN"
    r"|System Volume Information|@eaDir|\.ipynb_checkpoints|\.git)/"
    r"|(^|/)(\.DS_Store|(eh)?Thumbs\.db|desktop\.ini|\.localized|\.directory|\.gitkeep|\.gitignore"
    r"|(\._|~\$|\.~lock\.)[^/]*|[^/]*_\$folder\$)$",
    re.IGNORECASE,
)
_UNOPENED = Finding(
    Reason.UNSUPPORTED_FORMAT,
    "An archive is not opened from within an archive or a manifest. Give it as an input, or name "
    f"its files in the manifest, as in scans.zip{SEPARATOR}scan.png.",
)
_NOT_PLAIN = Finding(
    Reason.UNSUPPORTED_FORMAT,
    "This is a link or a sparse file. Pack it again with `tar --dereference`, without `--sparse`.",
)


class Lister:
    """Lists files, and counts the clutter that it leaves out.

    Listing a tar means reading all of it, so what it holds is remembered in the folder `memory`.
    """

    def __init__(self, skipped: tuple[str, ...] = (), memory: str | None = None) -> None:
        self.clutter = 0
        self._skipped, self._memory = skipped, memory
        self._unsaved: dict[str, Contents] = {}

    def under(self, location: str) -> dict[str, StoredFile]:
        """Each file by its path relative to the location."""
        if split_member(location):
            return {location.rpartition("/")[2]: self.describe([location])[location]}
        info = info_of(location)
        if info and info["type"] != "directory":
            if is_archive(location):
                return self._without_clutter(self._members(_stored(location, info)))
            name = split_chain(without_secrets(location))[0].rpartition("/")[2]
            return {name: _stored(location, info)}
        if not info and not has_magic(location):
            raise UsageError(without_secrets(f"{location} does not exist."))

        root = location if info else before_pattern(location)
        own = locate(root)[1].rstrip("/")
        found = {}
        for path, details in walk(location) if info else matches(location):
            name = path.removeprefix(own).removeprefix("/")
            file = _stored(inside(root, name), details)
            if not file.path.startswith(self._skipped):
                found[name] = file
        found = self._without_clutter(found)
        archives = [name for name in found if is_archive(name)]
        listed = overlapped(self._members, [found.pop(name) for name in archives])
        for name, members in zip(archives, listed, strict=True):
            for inner, file in self._without_clutter(members).items():
                found[f"{name}{SEPARATOR}{inner}" if file.member else name] = file
        return dict(sorted(found.items()))

    def describe(self, paths: Iterable[str]) -> dict[str, StoredFile]:
        """These files. One that is missing is there too, and reading it will say so."""
        members = {path: split_member(path) for path in paths}
        infos = infos_of({member[0] if member else path for path, member in members.items()})
        archives = sorted({member[0] for member in members.values() if member})
        listed = overlapped(self._members, [_stored(name, infos[name]) for name in archives])
        contents = dict(zip(archives, listed, strict=True))

        def described(path: str, member: tuple[str, str] | None) -> StoredFile:
            if not member:
                file = _stored(path, infos[path])
                return StoredFile(path, failure=_UNOPENED) if is_archive(path) else file
            archive, name = member
            own_row = contents[archive].get(archive.rpartition("/")[2])
            absent = StoredFile(path, failure=own_row.failure if own_row else NO_SUCH_MEMBER)
            return contents[archive].get(name, absent)

        return {path: described(path, member) for path, member in members.items()}

    def remember_tars(self) -> None:
        for location, (members, damage) in self._unsaved.items():
            listed = {"format_version": 1, "members": [*map(astuple, members)], "damage": damage}
            write_bytes(location, json.dumps(listed).encode())

    def _without_clutter(self, found: dict[str, StoredFile]) -> dict[str, StoredFile]:
        kept = {name: file for name, file in found.items() if not _CLUTTER.search(name)}
        self.clutter += len(found) - len(kept)
        return kept

    def _members(self, archive: StoredFile) -> dict[str, StoredFile]:
        """An archive that cannot be listed to its end is among them, to get a row of its own."""
        try:
            members, damage = self._contents(archive)
            failure = damaged(damage).finding if damage else None
        except ImageError as error:
            members, failure = [], error.finding
        found = {member.name: _stored_member(archive.path, member) for member in members}
        if not members and not failure:
            failure = Finding(Reason.EMPTY_FILE, "The archive is empty. Make it again.")
        if failure:
            own_row = StoredFile(archive.path, archive.stamp, failure=failure)
            found[archive.path.rpartition("/")[2]] = own_row
        return found

    def _contents(self, archive: StoredFile) -> Contents:
        if archive.size is None:  # It is missing, or it is a pipe, and this raises the reason.
            archive.read()
        if not self._memory or not archive.stamp or archive.path.lower().endswith(".zip"):
            return list_members(archive.path)
        state = repr((without_secrets(archive.path), archive.stamp))
        location = inside(self._memory, f"{hashlib.sha256(state.encode()).hexdigest()[:32]}.json")
        with suppress(ImageError, ValueError):
            saved = json.loads(read_bytes(location))
            if saved["format_version"] == 1:
                members = [Member(m[0], Packing(m[1]), *m[2:]) for m in saved["members"]]
                return Contents(members, saved["damage"])
        self._unsaved[location] = list_members(archive.path)
        return self._unsaved[location]


def read_many(
    paths: Iterable[str], memory: str | None = None
) -> Iterator[tuple[str, bytes | ImageError]]:
    """Each path with its bytes or its error, in any order. Far quicker than one at a time."""
    files = list(Lister(memory=memory).describe(paths).values())
    for archive in {file.archive for file in files if file.is_streamed}:
        members = [file for file in files if file.is_streamed and file.archive == archive]
        yield from ((file.path, content) for file, content in read_in_one_pass(members))
    others = [file for file in files if not file.is_streamed]
    contents = overlapped(StoredFile.content, others, size=lambda file: file.size or 0)
    yield from zip((file.path for file in others), contents, strict=True)


def _stored(path: str, info: Info) -> StoredFile:
    return StoredFile(path, stamp_of(info), info["size"] if info.get("type") == "file" else None)


def _stored_member(archive: str, member: Member) -> StoredFile:
    failure = _UNOPENED if is_archive(member.name) else None if member.is_plain else _NOT_PLAIN
    stamp = f"{member.size} {member.crc}"
    return StoredFile(f"{archive}{SEPARATOR}{member.name}", stamp, member.size, member, failure)
