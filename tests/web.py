"""A loopback HTTP server whose abilities and failures a test chooses."""

import base64
import hashlib
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Web(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        """Bytes, a status or a redirect's target, by path and query."""
        self.abilities = {"head", "ranges", "length", "etag"}
        self.login = None
        self.is_cutting = False
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        web, headers = self.server, {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        web.requests.append((self.command, self.path))
        body, status = web.files.get(unquote(self.path), 404), 200
        login = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
        if self.command == "HEAD" and "head" not in web.abilities:
            body = 405
        elif web.login not in (None, login):
            body = 401
        if isinstance(body, str):
            headers["Location"], body = body, 302
        if isinstance(body, int):
            status, body = body, b"no"
        elif "etag" in web.abilities:
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()}"'
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and status == 200 and "ranges" in web.abilities:
            start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(body))
            span = f"{start}-{end - 1}" if start < end else "*"
            headers["Content-Range"] = f"bytes {span}/{len(body)}"
            status, body = 206 if start < end else 416, body[start:end]
        if "length" in web.abilities:
            headers["Content-Length"] = len(body)
        if "length" not in web.abilities or web.is_cutting:
            headers["Connection"] = "close"
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if web.is_cutting else body)

    do_HEAD = do_GET

    def handle(self):
        with suppress(ConnectionError):  # The client hangs up on a body that it does not want.
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def web_server():
    with Web() as web:
        threading.Thread(target=web.serve_forever, args=(0.01,)).start()
        try:
            yield web
        finally:
            web.shutdown()
