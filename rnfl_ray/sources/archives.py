"""Files inside zip and tar archives, named `scans.zip!/folder/scan.png`. Nothing is unpacked."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from rnfl_ray.core.errors import ImageError
from rnfl_ray.sources import tars, zips
from rnfl_ray.sources.files import as_image_error, check_size, locate, stamp_of
from rnfl_ray.sources.members import NO_SUCH_MEMBER, Contents, Member, Packing
from rnfl_ray.sources.names import is_zip
from rnfl_ray.sources.requests import retried


def list_members(archive: str) -> Contents:
    """What an archive holds. Raises `ImageError` if its storage fails."""
    lister = zips.list_zip if is_zip(archive) else tars.list_tar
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


def read_by_name(archive: str, name: str) -> bytes:
    files, own_path = locate(archive)
    with as_image_error():
        stamp = stamp_of(retried(files.info, own_path))
    # Without a stamp, an index that was read earlier may be out of date.
    member = (_by_name if stamp else _by_name.__wrapped__)(archive, stamp).get(name)
    if member is None:
        raise ImageError(NO_SUCH_MEMBER.reason, NO_SUCH_MEMBER.message)
    return read_member(archive, member)


@lru_cache(maxsize=4)
def _by_name(archive: str, stamp: str) -> dict[str, Member]:
    return {member.name: member for member in list_members(archive).members}
