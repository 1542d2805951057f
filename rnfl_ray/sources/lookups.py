"""Ask storage about files whose names are known, in as few requests as it allows."""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from stat import S_ISREG
from typing import Any

from rnfl_ray.core.errors import UsageError
from rnfl_ray.sources.files import locate, read_failed, stamp_of
from rnfl_ray.sources.names import is_web, shown
from rnfl_ray.sources.requests import overlapped, retried
from rnfl_ray.sources.stored import StoredFile

# One request lists a thousand files, so for this many in a folder it beats asking about each.
_WORTH_LISTING = 50
_AT_ONCE = 32


def local_file(path: str) -> StoredFile:
    """A file on a disk, or the file that it links to."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return StoredFile(path, exists=False)
    except OSError:
        return StoredFile(path, exists=None)
    stamp = f"{status.st_size} {status.st_mtime} {status.st_ctime}"
    return StoredFile(path, stamp, status.st_size if S_ISREG(status.st_mode) else None)


def from_info(path: str, info: dict[str, Any]) -> StoredFile:
    """A file as fsspec describes it."""
    return StoredFile(path, stamp_of(info), info["size"] if info.get("type") == "file" else None)


def cannot_list(location: str, error: object) -> UsageError:
    advice = "Check the path and the credentials."
    return UsageError(f"Cannot list {shown(location)} ({error}). {advice}")


def info_of(location: str) -> dict[str, Any]:
    """What fsspec says of a file or folder. Empty if there is none."""
    files, path = locate(location)
    try:
        return dict(retried(files.info, path))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise cannot_list(location, error) from None


def file_at(location: str) -> StoredFile:
    """One file. If storage fails, the file carries that failure for its row."""
    if "://" not in location:
        return local_file(location)
    files, path = locate(location)
    try:
        return from_info(location, retried(files.info, path))
    except (FileNotFoundError, NotADirectoryError):
        return StoredFile(location, exists=False)
    except OSError as error:
        return StoredFile(location, failure=read_failed(error), exists=None)


def files_at(locations: Collection[str]) -> dict[str, StoredFile]:
    """Many files. Raises `UsageError` if a bucket refuses every request."""
    found = {path: local_file(path) for path in locations if "://" not in path}
    by_folder = defaultdict(set)
    for location in locations:
        if location not in found and not is_web(location):
            by_folder[location.rpartition("/")[0]].add(location)
    full = [wanted for wanted in by_folder.values() if len(wanted) >= _WORTH_LISTING]
    for listed in overlapped(_by_listing, full):
        found |= listed

    others = sorted(location for location in locations if location not in found)
    in_buckets = [location for location in others if not is_web(location)]
    # Wrong credentials are better named at once than in each row of a whole cohort.
    if len(in_buckets) > len(found):
        sample = in_buckets[:: len(in_buckets) // _AT_ONCE + 1]
        if all(file.failure for file in overlapped(file_at, sample, _AT_ONCE)):
            info_of(sample[0])
    return found | dict(zip(others, overlapped(file_at, others, _AT_ONCE), strict=True))


def _by_listing(wanted: set[str]) -> dict[str, StoredFile]:
    """Those of these files, which share a folder, that a listing of the folder shows."""
    first = next(iter(wanted))
    files, path = locate(first)
    folder, found = first.rpartition("/")[0], {}
    with suppress(OSError):  # Some credentials may read but not list.
        for info in retried(files.ls, path.rpartition("/")[0], detail=True):
            if (location := f"{folder}/{info['name'].rpartition('/')[2]}") in wanted:
                found[location] = from_info(location, info)
    return found
