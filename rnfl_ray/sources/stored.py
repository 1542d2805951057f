"""A file as a listing saw it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.sources.archives import read_member, split_member
from rnfl_ray.sources.files import (
    read_bytes,
    read_listed,
)
from rnfl_ray.sources.members import Member, Packing
from rnfl_ray.sources.tars import read_compressed


@dataclass(frozen=True, slots=True)
class StoredFile:
    """All that a worker needs to read it in one request."""

    path: str
    stamp: str = ""
    """Changes when the file does."""
    size: int | None = None
    member: Member | None = None
    failure: Finding | None = None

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


def read_in_one_pass(
    files: Iterable[StoredFile],
) -> Iterator[tuple[StoredFile, bytes | ImageError]]:
    """Members of one compressed tar, in the order in which it holds them."""
    pairs = sorted(((f.member, f) for f in files if f.member), key=lambda pair: pair[0].start)
    contents = read_compressed(pairs[0][1].archive, [member for member, _ in pairs])
    return zip((file for _, file in pairs), contents, strict=True)
