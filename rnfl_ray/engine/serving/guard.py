"""What a request must pass before any route sees it: who sends it, its size, and room for it."""

import asyncio
import hashlib
import hmac
import ipaddress
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rnfl_ray.core.errors import Reason

RETRY_AFTER_S = 1
UPLOAD_SECONDS = 30
_OPEN = ("", "/", "/healthz", "/openapi.json", "/page.js", "/page.css", "/panel.css")


@dataclass(frozen=True)
class Rules:
    key_digest: bytes | None
    max_upload_mb: int
    max_requests: int


class Unavailable(Exception):
    """The request is fine, and may succeed a little later."""


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str, **more: Any) -> None:
        headers = {503: {"Retry-After": str(RETRY_AFTER_S)}, 401: {"WWW-Authenticate": "Bearer"}}
        body = {"reason": reason, "message": message} | more
        self.response = JSONResponse(body, status, headers.get(status))


def key_digest(key: str) -> bytes:
    """Replicas get only this, because Serve stores and shows their arguments."""
    return hashlib.sha256(key.encode()).digest()


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, rules: Rules) -> None:
        self._app, self._rules, self._running = app, rules, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_upload = scope["method"] == "POST"
        self._running += is_upload
        try:
            # Beside another application, ours is served under a prefix.
            if scope["path"].removeprefix(scope.get("root_path", "")) not in _OPEN:
                self._check_sender(scope)
            if is_upload:
                if self._running > self._rules.max_requests:
                    raise Unavailable
                receive = await self._read_body(Headers(scope=scope), receive)
            await self._app(scope, receive, send)
        except Unavailable:
            busy = Refusal(503, "overloaded", "The service is busy. Try again in a moment.")
            await busy.response(scope, receive, send)
        except Refusal as refusal:
            await refusal.response(scope, receive, send)
        finally:
            self._running -= is_upload

    def _check_sender(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if self._rules.key_digest:
            key = headers.get("x-api-key") or headers.get("authorization", "").partition(" ")[2]
            if not hmac.compare_digest(key_digest(key.strip()), self._rules.key_digest):
                raise Refusal(401, "unauthorized", "Send the API key: Authorization: Bearer KEY.")
            return
        # The name too, or a web page could reach the service through a name of its own.
        host = headers.get("host", "localhost")
        name = host.partition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        if not (is_loopback((scope.get("client") or [None])[0]) and is_loopback(name.lower())):
            raise Refusal(403, "forbidden", "Without an API key, only loopback is served.")

    async def _read_body(self, headers: Headers, receive: Receive) -> Receive:
        """Read it all within the limits, and return a `receive` that gives it again."""
        megabytes = self._rules.max_upload_mb
        too_large = Refusal(413, Reason.TOO_LARGE, f"The upload is over {megabytes} MB.")
        if int(headers.get("content-length", 0)) > megabytes * 2**20:
            raise too_large
        body, message = bytearray(), {"more_body": True}
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while message.get("more_body"):
                    message = await receive()  # type: ignore[assignment]
                    body += message.get("body", b"")  # type: ignore[arg-type]
                    if len(body) > megabytes * 2**20:
                        raise too_large
        except TimeoutError:
            slow = f"The upload took over {UPLOAD_SECONDS} s."
            raise Refusal(408, Reason.TIMED_OUT, slow) from None
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return waiting.pop() if waiting else await receive()

        return again
