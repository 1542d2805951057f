"""Files on HTTP servers, including servers without HEAD, ranges or Content-Length.

fsspec's own HTTP backend reports every failure as a missing file, and needs ranges for a zip.
"""

import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import IO, Any

from fsspec import AbstractFileSystem

from rnfl_ray.sources.web_requests import RANGE_PAST_THE_END, WebClient

_PARTIAL_CONTENT = 206
_CHUNK = 2**20
# This is more than the archives that are listed or read at once.
_MOST_ARCHIVES_KEPT = 20
_COPY_IS_FRESH_S = 60


class WebFiles(AbstractFileSystem):
    """A read-only file system whose paths are whole URLs."""

    protocol = ("http", "https")
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._client = WebClient()
        self._archives: dict[str, _ReadInPieces] = {}
        self._lock = threading.Lock()

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        """The size is None if the server does not state it."""
        if (known := self._archives.get(path)) and known.age_s > _COPY_IS_FRESH_S:
            self.invalidate_cache(path)
        # Many servers refuse HEAD, and a signed link is often valid for GET alone.
        with suppress(OSError), self._client.request("HEAD", path) as answer:
            return _info(path, answer.headers, answer.headers.get("Content-Length"))
        with self._client.request("GET", path, (0, 1)) as answer:
            size = answer.headers.get("Content-Length")
            if answer.status in (_PARTIAL_CONTENT, RANGE_PAST_THE_END):
                size = answer.headers.get("Content-Range", "").rpartition("/")[2]
                answer.read(_CHUNK)
            return _info(path, answer.headers, size)

    def size(self, path: str) -> int:
        size = self.info(path)["size"]
        return self._in_pieces(path).size_of_copy() if size is None else size

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        if end is None:
            with self._client.request("GET", path) as answer:
                return answer.read()[start:]
        return self._in_pieces(path).read(start or 0, end)

    def head(self, path: str, size: int = 1024) -> bytes:
        """Up to `size` bytes from the file's start, by a plain request that any server answers."""
        data = bytearray()
        with self._client.request("GET", path) as answer:
            while len(data) < size and (chunk := answer.read(min(_CHUNK, size - len(data)))):
                data += chunk
        return bytes(data)

    def invalidate_cache(self, path: str | None = None) -> None:
        with self._lock:
            self._archives.pop(path or "", None)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        raise FileNotFoundError("HTTP has no folders")

    def _open(self, path: str, mode: str = "rb", *arguments: Any, **keywords: Any) -> Any:
        if mode != "rb":
            raise PermissionError("nothing can be written over HTTP")
        return super()._open(path, mode, *arguments, **keywords)

    def _in_pieces(self, url: str) -> "_ReadInPieces":
        with self._lock:
            file = self._archives.pop(url, None) or _ReadInPieces(self._client, url)
            self._archives[url] = file  # The one that was used last is kept longest.
            if len(self._archives) > _MOST_ARCHIVES_KEPT:
                del self._archives[next(iter(self._archives))]
            return file


class _ReadInPieces:
    """A server without ranges sends the whole file, which is then kept in a temporary one."""

    def __init__(self, client: WebClient, url: str) -> None:
        self._client, self._url = client, url
        self._lock = threading.Lock()
        self._has_ranges = False
        self._copy: IO[bytes] | None = None
        self._since = time.monotonic()

    def __del__(self) -> None:
        if self._copy:
            self._copy.close()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._since

    def size_of_copy(self) -> int:
        with self._lock:
            if not self._copy:
                with self._client.request("GET", self._url) as answer:
                    self._copy = self._saved(answer)
            return self._copy.seek(0, 2)

    def read(self, start: int, end: int) -> bytes:
        # Until the server has shown that it has ranges, only one thread may ask it.
        with self._lock:
            if self._copy or not self._has_ranges:
                return self._read(start, end)
        return self._read(start, end)

    def _read(self, start: int, end: int) -> bytes:
        if not self._copy:
            with self._client.request("GET", self._url, (start, end)) as answer:
                if answer.status == RANGE_PAST_THE_END:
                    return b""
                if answer.status == _PARTIAL_CONTENT:
                    self._has_ranges = True
                    return answer.read(end - start)
                if (
                    self._has_ranges
                ):  # Other threads are reading too, so start again under the lock.
                    self._has_ranges = False
                    raise OSError("the server stopped answering requests for ranges")
                self._copy = self._saved(answer)
        self._copy.seek(start)
        return self._copy.read(end - start)

    def _saved(self, answer: Any) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this object.
        for chunk in answer.stream(_CHUNK):
            copy.write(chunk)
        self._since = time.monotonic()
        return copy


def _info(url: str, headers: Mapping[str, str], size: str | None) -> dict[str, Any]:
    is_stated = headers.get("Content-Encoding", "identity") == "identity" and (size or "").isdigit()
    info = {"name": url, "type": "file", "size": int(size) if size and is_stated else None}
    # Last-Modified counts whole seconds and survives a copy, so only an ETag shows every change.
    tag = headers.get("ETag", "")
    return info | {"ETag": tag} if tag and not _may_hide_a_change(tag, headers) else info


def _may_hide_a_change(tag: str, headers: Mapping[str, str]) -> bool:
    """Many servers make the ETag from the size and the second of the last change.

    Such a tag would stay the same if the file changed again within that second.
    """
    if tag.startswith("W/"):
        return True
    try:
        now, changed = (parsedate_to_datetime(headers[name]) for name in ("Date", "Last-Modified"))
        return abs((now - changed).total_seconds()) < 2
    except (KeyError, TypeError, ValueError):
        return False
