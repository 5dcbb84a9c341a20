"""A local HTTP server that serves files, honours ranges, and can be told to misbehave."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Mirror(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.url = files, f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        """One for each coming request: "cut", "no ranges", or a status."""
        self.asked = []
        """Each request's path and first byte."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        content = self.server.files.get(self.path[1:])
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.asked.append((self.path[1:], first))
        if content is None or isinstance(fault, int) or first >= len(content):
            self.send_error(404 if content is None else fault or 416)
            return
        first = 0 if fault == "no ranges" else first
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", str(len(content) - first))
        self.end_headers()
        self.wfile.write(content[first : (first + len(content)) // 2 if fault == "cut" else None])

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(files):
    with Mirror(files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
