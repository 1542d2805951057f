"""Files inside zip and tar archives, named `scans.zip!/folder/scan.png`. Nothing is unpacked."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from rnfl_ray.core.errors import ImageError
from rnfl_ray.sources import tars, zips
from rnfl_ray.sources.files import as_image_error, check_size, locate, stamp_of
from rnfl_ray.sources.members import NO_SUCH_MEMBER, Contents, Member, Packing
from rnfl_ray.sources.requests import retried

SEPARATOR = "!/"
_SUFFIX = r"\.(?:zip|tar|tgz|tbz2?|txz|tar\.(?:gz|bz2|xz))"
_ARCHIVE = re.compile(f"{_SUFFIX}$", re.IGNORECASE)
_MEMBER = re.compile(f"(.*?{_SUFFIX}){SEPARATOR}(.+)", re.IGNORECASE | re.DOTALL)


def is_archive(name: str) -> bool:
    return _ARCHIVE.search(name) is not None


def split_member(path: str) -> tuple[str, str] | None:
    """The archive and the name within it, or None for an ordinary file."""
    match = _MEMBER.fullmatch(path) if SEPARATOR in path else None
    return (match[1], match[2]) if match else None


def list_members(archive: str) -> Contents:
    """What an archive holds. Raises `ImageError` if its storage fails."""
    lister = zips.list_zip if archive.lower().endswith(".zip") else tars.list_tar
    with as_image_error():
        members, damage = retried(lister, archive)
    # An archive can hold a name twice. Each file still needs a path of its own.
    uses: Counter[str] = Counter()
    named = []
    for member in members:
        name = re.sub(r"^(\./|/)+", "", member.name.replace("\\", "/"))
        uses[name] += 1
        named.append(replace(member, name=name if uses[name] == 1 else f"({uses[name]})/{name}"))
    return Contents(named, damage)


def read_member(archive: str, member: Member) -> bytes:
    check_size(member.size)
    if member.packing == Packing.ZIP:
        return zips.read_zipped(archive, member)
    if member.packing == Packing.TAR:
        return tars.read_plain(archive, member)
    (outcome,) = tars.read_compressed(archive, [member])
    if isinstance(outcome, ImageError):
        raise outcome
    return outcome


def read_by_name(path: str) -> bytes:
    archive, name = split_member(path) or ("", "")
    files, own_path = locate(archive)
    with as_image_error():
        stamp = stamp_of(retried(files.info, own_path))
    member = _by_name(archive, stamp).get(name)
    if member is None:
        raise ImageError(NO_SUCH_MEMBER.reason, NO_SUCH_MEMBER.message)
    return read_member(archive, member)


@lru_cache(maxsize=4)
def _by_name(archive: str, stamp: str) -> dict[str, Member]:
    return {member.name: member for member in list_members(archive).members}
