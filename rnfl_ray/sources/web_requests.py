"""One HTTP request, with errors that tell a missing file from a failing server."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import responses
from urllib.parse import unquote

import urllib3

from rnfl_ray.sources.requests import LastingError

_TIMEOUT = urllib3.Timeout(connect=15, read=60)
_ONLY_REDIRECTS = urllib3.Retry(
    total=None, connect=0, read=0, other=0, redirect=10, respect_retry_after_header=False
)
_CONNECTIONS_PER_SERVER = 32
# A server that fails this often in a row is down. Waiting to try each of a cohort's files again
# would take hours, so each is then tried once.
_FAILURES_OF_A_DEAD_SERVER = 160
RANGE_PAST_THE_END = 416


class WebClient:
    """Its errors are `OSError`s that never quote the URL, which may hold a secret."""

    def __init__(self) -> None:
        self._pool = urllib3.PoolManager(
            maxsize=_CONNECTIONS_PER_SERVER, timeout=_TIMEOUT, retries=_ONLY_REDIRECTS
        )
        self._failures_in_a_row: Counter[str | None] = Counter()

    @contextmanager
    def request(
        self, method: str, url: str, byte_range: tuple[int, int] | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """A successful answer, with its body not yet read. `byte_range` excludes its end."""
        try:
            address = urllib3.util.parse_url(url)
        except ValueError:
            raise LastingError("its URL is not valid; percent-encode any password") from None
        login = address.auth and unquote(
            address.auth if ":" in address.auth else f"{address.auth}:"
        )
        headers = urllib3.make_headers(basic_auth=login) | {"Accept-Encoding": "identity"}
        if byte_range:
            headers["Range"] = f"bytes={byte_range[0]}-{byte_range[1] - 1}"
        url = address._replace(auth=None).url
        try:
            answer = self._pool.request(method, url, headers=headers, preload_content=False)
            try:
                if answer.status >= 300 and not (
                    byte_range and answer.status == RANGE_PAST_THE_END
                ):
                    raise self._refusal(address.netloc, answer.status)
                yield answer
            finally:
                if answer.length_remaining == 0:
                    answer.drain_conn()
                else:  # The rest of the body is not wanted, so the connection cannot be used again.
                    answer.close()
                answer.release_conn()
        except urllib3.exceptions.HTTPError as error:
            raise self._failure(address.netloc, _cause(error)) from None
        if method == "GET":
            self._failures_in_a_row[address.netloc] = 0

    def _refusal(self, server: str | None, status: int) -> OSError:
        cause = f"the server answered {status} {responses.get(status, '')}".strip()
        if status in (404, 410):
            return FileNotFoundError(cause)
        if status in (401, 403):
            return PermissionError(cause)
        may_pass = status in (408, 425, 429) or (status >= 500 and status != 501)
        return self._failure(server, cause) if may_pass else LastingError(cause)

    def _failure(self, server: str | None, cause: str) -> OSError:
        self._failures_in_a_row[server] += 1
        is_dead = self._failures_in_a_row[server] > _FAILURES_OF_A_DEAD_SERVER
        return LastingError(cause) if is_dead else OSError(cause)


def _cause(error: BaseException) -> str:
    """The innermost error is the system's own, such as `Connection refused`, and has no URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return f"the request failed: {getattr(error, 'strerror', None) or type(error).__name__}"


def _drop_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"\?\S+", "", record.getMessage()), ()
    return True


# urllib3 logs each URL that it asks for, if the calling program has turned its logging on.
for _module in ("connection", "connectionpool", "poolmanager", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(_drop_queries)
