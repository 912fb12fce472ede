"""A scripted HTTP server on loopback. It runs in threads, so it serves any event loop.

with serve(lambda request: Response({"echo": request.json})) as server:
    ...  # call server.url, then look at server.requests
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    client: tuple  # the address and port that it came from

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object = b""  # bytes, HTML text, an iterator of bytes to stream, or else JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        request = Request(self.command, url.path, query, self.headers, sent, self.client_address)
        with self.server.lock:
            if self.server.stopped:  # a kept connection outlives the server
                self.close_connection = True
                return
            answer = self.server.answers[min(len(self.server.requests), self.server.last)]
            self.server.requests.append(request)
        response = answer(request) if callable(answer) else answer
        if response is None or isinstance(response.body, Iterator):
            self.close_connection = True
        if response is not None:
            self._write(response)

    do_POST = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _write(self, response):
        body, headers = response.body, {}
        if isinstance(body, str):
            body, headers = body.encode(), {"Content-Type": "text/html; charset=utf-8"}
        elif not isinstance(body, bytes | Iterator):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        if isinstance(body, bytes):
            body, headers = [body], headers | {"Content-Length": len(body)}
        self.send_response(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in body:
            self.wfile.write(chunk)

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.last = answers, len(answers) - 1
        self.requests, self.lock = [], threading.Lock()
        self.stopped = False
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"


@contextmanager
def serve(*answers, tls=None):
    """Give the answers in turn, and the last one for ever. `tls` is a server's SSL context.

    An answer is a `Response`, None to hang up, or a function from the `Request` to either.
    """
    with _Server(answers) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopped = True
            server.shutdown()
