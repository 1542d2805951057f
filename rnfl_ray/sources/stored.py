"""A file as a listing saw it, and how its bytes are read."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.sources.archives import read_by_name, read_member
from rnfl_ray.sources.files import Location, read_file, read_listed
from rnfl_ray.sources.members import Member, Packing
from rnfl_ray.sources.names import shown, split_member
from rnfl_ray.sources.tars import read_compressed


@dataclass(frozen=True, slots=True)
class StoredFile:
    """All that a worker needs to read it in one request."""

    path: str
    stamp: str = ""
    """Changes when the file does. If it is empty, only reading the file shows a change."""
    size: int | None = None
    member: Member | None = None
    failure: Finding | None = None
    exists: bool | None = True
    """Whether the listing found the file. None if the storage could not say."""

    @property
    def key(self) -> str:
        """Identifies the location and holds no secret. It is the `path` that tables show."""
        return shown(self.path)

    @property
    def archive(self) -> str:
        return (split_member(self.path) or [""])[0]

    @property
    def is_streamed(self) -> bool:
        """Whether it is best read with the other members of its compressed tar."""
        packing = self.member and self.member.packing
        return packing == Packing.COMPRESSED_TAR and not self.failure

    def content(self) -> bytes | ImageError:
        try:
            return self.read()
        except ImageError as error:
            return error

    def read(self) -> bytes:
        if self.failure:
            raise ImageError(self.failure.reason, self.failure.message)
        if self.size is None:
            return read_bytes(self.path)
        try:
            if self.member:
                return read_member(self.archive, self.member)
            return read_listed(self.path, self.size)
        except ImageError as error:
            if error.finding.reason != Reason.MISSING_FILE:
                raise
            message = "The file was listed, but has gone or is not shared with every machine."
            raise ImageError(Reason.READ_FAILED, f"{message} Mend that and run again.") from None


def read_bytes(location: Location) -> bytes:
    """Read a whole file or archive member, or raise the `ImageError` that belongs in its row."""
    name = os.fspath(location)
    member = split_member(name)
    return read_by_name(*member) if member else read_file(name)


def read_in_one_pass(
    files: Iterable[StoredFile],
) -> Iterator[tuple[StoredFile, bytes | ImageError]]:
    """Members of one compressed tar, in the order in which it holds them."""
    pairs = sorted(((f.member, f) for f in files if f.member), key=lambda pair: pair[0].start)
    contents = read_compressed(pairs[0][1].archive, [member for member, _ in pairs])
    return zip((file for _, file in pairs), contents, strict=True)
