"""A stand-in for an OpenAI-compatible chat API, on loopback."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    key: str
    time: float = field(default_factory=time.monotonic)

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def passage(self):
        return re.search(r"(?s)Passage: (.*)\n\nQuestion:", self.prompt)[1]

    @property
    def question(self):
        return re.search(r"Question: (.*)", self.prompt)[1]


@dataclass
class Response:
    body: object
    """JSON, or bytes to send as they are."""
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", prompt_tokens=50, **message_fields):
    message = {"role": "assistant", "content": content, **message_fields}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 4}})


def error(status, message, **headers):
    return Response({"error": {"message": message}}, status, {name.replace("_", "-"): v for name, v in headers.items()})


def first_word(request):
    return completion(request.passage.split()[0])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, self.headers["Authorization"].removeprefix("Bearer "))
        self.server.requests.append(request)
        response = self.server.respond(request) if self.path == "/v1/chat/completions" else error(404, "Not found")
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        with suppress(OSError):  # The client may have given up.
            self.send_response(response.status)
            for name, value in {"Content-Type": "application/json", **response.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class ChatServer(ThreadingHTTPServer):
    """Keeps every request in `requests`, and answers it with what `respond` returns."""

    request_queue_size = 128

    def __init__(self, respond=first_word):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # A killed client resets its connections.
