"""A local server that answers as the Hugging Face Hub does, for one model whose files are in a folder."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.gated = False
        self.requests = 0


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        path, files = self.path.partition("?")[0], self.server.files
        if "/tree/" in path:
            listing = [{"type": "file", "path": name, "size": len(files[name]), "oid": _hash(name)} for name in files]
            self._send(200, json.dumps(listing).encode())
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            self._send(200, json.dumps({"id": "lab/model", "sha": COMMIT, "siblings": siblings}).encode())
        elif self.server.gated:  # A gated model can be listed, but not downloaded.
            self._send(401, b"", {"X-Error-Code": "GatedRepo"})
        else:
            name = path.rpartition("/")[2]
            self._send(200, files[name], {"X-Repo-Commit": COMMIT, "ETag": _hash(name)})

    do_HEAD = do_GET

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _hash(name):
    return hashlib.sha1(name.encode()).hexdigest()


@contextmanager
def serving_model(folder):
    with Hub(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
