"""Requests to storage: retried, overlapped, and reported without their credentials."""

import errno
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from rnfl_ray.core.errors import ImageError
from rnfl_ray.core.redaction import without_secrets

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class LastingError(OSError):
    """Storage failed, and asking again would not help."""


_WAITS_S = (0.2, 1, 3)
_LASTING = (
    LastingError,
    FileNotFoundError,
    FileExistsError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
)
_LASTING_NUMBERS = (errno.ENOSPC, errno.EROFS, errno.EDQUOT, errno.ENAMETOOLONG, errno.ELOOP)
_BYTES_AHEAD = 256 * 2**20


def retried(request: Callable[..., Answer], *arguments: Any, **keywords: Any) -> Answer:
    """Make a request up to four times. Whatever the backend raises becomes an `OSError`."""
    waits = iter(_WAITS_S)
    while True:
        try:
            return request(*arguments, **keywords)
        except ImageError:  # The storage has answered, and the file is at fault.
            raise
        except Exception as error:
            lasting = isinstance(error, _LASTING) or getattr(error, "errno", 0) in _LASTING_NUMBERS
            if lasting or (wait := next(waits, None)) is None:
                kind = next((kind for kind in _LASTING if isinstance(error, kind)), OSError)
                raise kind(without_secrets(str(error) or repr(error))) from None
            time.sleep(wait)


def overlapped(
    request: Callable[[Item], Answer],
    items: Iterable[Item],
    at_once: int = 16,
    size: Callable[[Item], int] = lambda item: 0,
) -> Iterator[Answer]:
    """Like `map`, but threads work ahead, by no more than 256 MB as `size` counts them."""
    threads = ThreadPoolExecutor(at_once)
    ahead: deque[tuple[Future[Answer], int]] = deque()
    try:
        for item in items:
            while ahead and (
                len(ahead) >= at_once or sum(n for _, n in ahead) + size(item) > _BYTES_AHEAD
            ):
                yield ahead.popleft()[0].result()
            ahead.append((threads.submit(request, item), size(item)))
        while ahead:
            yield ahead.popleft()[0].result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
