"""Ask a file system what it holds, in as few requests as it allows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fsspec import AbstractFileSystem

from rnfl_ray.core.errors import UsageError
from rnfl_ray.sources.files import absolute, is_local, locate, split_chain
from rnfl_ray.sources.requests import overlapped, retried, without_secrets

Info = dict[str, Any]

# One request lists a thousand files, so for this many in a folder it beats asking about each.
_WORTH_LISTING = 50
_AT_ONCE = 32


def before_pattern(pattern: str) -> str:
    """The folder that a pattern starts from."""
    path, chain = split_chain(pattern)
    fixed = re.split(r"[*?\[]", path)[0]
    return absolute(fixed[: fixed.rfind("/") + 1] + chain)


def _listed(location: str, request: Any, path: str, **keywords: Any) -> Any:
    try:
        return retried(request, path, **keywords)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        message = f"Cannot list {location} ({error}). Check the path and the credentials."
        raise UsageError(without_secrets(message)) from None


def info_of(location: str) -> Info:
    """Empty if there is no such file or folder."""
    files, path = locate(location)
    return dict(_listed(location, files.info, path))


def _info_or_failure(location: str) -> Info:
    try:
        return info_of(location)
    except UsageError as error:  # Reading will fail too, and its row will say why.
        return {"failure": error}


def infos_of(locations: set[str]) -> dict[str, Info]:
    """Of many files. One that cannot be asked about has no size."""
    by_folder = defaultdict(list)
    for location in locations:
        by_folder[location.rpartition("/")[0]].append(location)

    def in_folder(folder: str) -> dict[str, Info]:
        wanted = by_folder[folder]
        files, path = locate(wanted[0])
        if is_local(files):
            return {location: _linked(files, location) for location in wanted}
        listed = []
        if len(wanted) >= _WORTH_LISTING and not folder.startswith("http"):
            with suppress(OSError):  # Some credentials may read but not list.
                listed = retried(files.ls, path.rpartition("/")[0], detail=True)
        return {f"{folder}/{info['name'].rpartition('/')[2]}": info for info in listed}

    infos: dict[str, Info] = {}
    for listed in overlapped(in_folder, by_folder):
        infos |= {name: info for name, info in listed.items() if name in locations}
    others = sorted(locations - infos.keys())
    # If storage refuses everything, error rows would push a whole cohort's results aside.
    if len(others) > len(infos):
        sample = list(
            overlapped(_info_or_failure, others[:: len(others) // _AT_ONCE + 1], _AT_ONCE)
        )
        if all("failure" in info for info in sample):
            raise sample[0]["failure"]
    return infos | dict(zip(others, overlapped(_info_or_failure, others, _AT_ONCE), strict=True))


def _linked(files: AbstractFileSystem, path: str) -> Info:
    """About a local file, or about what it links to."""
    try:
        return dict(files.info(path))
    except (OSError, ValueError):
        return {}


def matches(pattern: str) -> Iterator[tuple[str, Info]]:
    """Every file that a pattern matches, or that is under a folder that it matches."""
    files, path = locate(pattern)
    for name, info in _listed(pattern, files.glob, path, detail=True).items():
        info = _linked(files, name) if info.get("islink") else info
        if info.get("type") == "directory":
            yield from walk(pattern, name)
        else:
            yield name, info


def walk(
    location: str, folder: str | None = None, seen: frozenset[str] = frozenset()
) -> Iterator[tuple[str, Info]]:
    """Every file under a folder. On a disk `find` would follow no links, and hide errors."""
    files, own = locate(location)
    folder = own if folder is None else folder
    if files.async_impl:  # An object store has no folders, and lists all at once.
        found = _listed(location, files.find, folder, detail=True)
        while found:
            name, info = found.popitem()
            if not name.endswith("/") and info["type"] != "directory":
                yield name, info
        return

    identity = str(_listed(folder, files.info, folder).get("ino", folder))
    for info in [] if identity in seen else _listed(folder, files.ls, folder, detail=True):
        name = info["name"].rstrip("/")
        info = _linked(files, name) if info.get("islink") else info
        if info.get("type") != "directory":
            yield name, info
        elif name != folder.rstrip("/"):
            yield from walk(location, name, seen | {identity})
