"""Read a large file piece by piece, in a way that outlasts passing storage errors."""

import io
from typing import Any

from rnfl_ray.sources.files import as_image_error, locate, read_range
from rnfl_ray.sources.requests import retried


def open_retried(location: str, bytes_per_request: int = 8 * 2**20) -> io.BufferedReader:
    """If storage fails, this raises `ImageError`, which no parser takes for damage to the file."""
    return io.BufferedReader(_Ranges(location), bytes_per_request)


class _Ranges(io.RawIOBase):
    def __init__(self, location: str) -> None:
        files, path = locate(location)
        with as_image_error():
            self._size = retried(files.size, path)
        self._location, self._position = location, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("a position lies before the file's start")
        self._position = position
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._size)
        data = read_range(self._location, start, end) if start < end else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
