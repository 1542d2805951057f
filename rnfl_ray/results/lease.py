"""One job at a time rewrites an output's tables. Buckets have no locks, so it holds a lease.

A lease is a numbered file, and the highest number counts. Its holder keeps changing the file. Once
the file says `free`, or has stopped changing, whoever creates the next number holds the lease.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rnfl_ray.core.errors import UsageError
from rnfl_ray.sources.files import inside, locate, names_in, write_bytes
from rnfl_ray.sources.requests import retried

EXPIRY_S = 15.0
_FREE = b"free"


@contextmanager
def lease(folder: str) -> Iterator[Callable[[], None]]:
    """Wait for the lease and hold it. Yields a check to make just before publishing anything."""
    name = _acquire(folder)
    ended = threading.Event()

    def keep_alive() -> None:
        while not ended.wait(EXPIRY_S / 8):
            with suppress(OSError):
                write_bytes(inside(folder, name), uuid.uuid4().hex.encode())

    def check_held() -> None:
        if _leases(folder)[-1:] != [name]:
            raise UsageError(
                "This job stood still for so long that another took over its output. "
                "Nothing is lost: run the command again."
            )

    heartbeat = threading.Thread(target=keep_alive, daemon=True)
    heartbeat.start()
    try:
        yield check_held
    finally:
        ended.set()
        heartbeat.join()
        with suppress(OSError):  # Then it expires.
            write_bytes(inside(folder, name), _FREE)


def _acquire(folder: str) -> str:
    files, path = locate(folder)
    if not files.async_impl:
        files.makedirs(path, exist_ok=True)
    seen, since = None, time.monotonic()
    while True:
        earlier = _leases(folder)
        # Either error means that another job was quicker.
        with suppress(FileNotFoundError, FileExistsError):
            state = retried(files.cat_file, f"{path}/{earlier[-1]}") if earlier else _FREE
            # Only this machine's clock is used: those of two machines may disagree.
            if (earlier, state) != seen:
                seen, since = (earlier, state), time.monotonic()
            if state == _FREE or time.monotonic() - since > EXPIRY_S:
                name = f"{int(earlier[-1]) + 1 if earlier else 1:012}"
                retried(_create, inside(folder, name))
                if _leases(folder)[-1] == name:
                    for old in earlier:
                        with suppress(OSError):
                            files.rm_file(f"{path}/{old}")
                    return name
        time.sleep(0.25)


def _create(location: str) -> None:
    files, path = locate(location)
    with files.open(path, "xb") as file:
        file.write(b"held")


def _leases(folder: str) -> list[str]:
    return [name for name in names_in(folder) if name.isdigit()]
