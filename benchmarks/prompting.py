"""The rate of a `prompt` run with one request at a time and with many, against a stand-in that takes 200 ms a reply."""

import argparse
import os
import tempfile
import time

from rqa_console.lab import Lab
from tests.support.chat_server import ChatServer, Request, Response, first_word

REPLY_SECONDS = 0.2
REQUESTS_PER_THREAD = 40


def respond_slowly(request: Request) -> Response:
    time.sleep(REPLY_SECONDS)
    return first_word(request)


def replies_per_second(concurrency: int) -> float:
    """Run the recipe in a new workspace, and time it from the first request to the last reply."""
    count = REQUESTS_PER_THREAD * concurrency
    rows = [{"question": "Who left?", "context": f"Ada left in the year {n}.", "answer": "Ada"} for n in range(count)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ChatServer(respond_slowly) as server:
        lab = Lab(folder, warn=lambda message: None, progress=False)
        (run,) = lab.wait(
            lab.submit("prompt", model="stand-in", endpoint=server.url, val=rows, concurrency=concurrency)
        )
        if run.f1 != 100 or len(server.requests) != count:
            raise RuntimeError(f"The run made {len(server.requests)} of {count} requests, and is {run.status}.")
        return count / (server.requests[-1].time + REPLY_SECONDS - server.requests[0].time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=16)
    concurrency = parser.parse_args().concurrency
    os.environ.pop("OPENAI_API_KEY", None)
    one, many = replies_per_second(1), replies_per_second(concurrency)
    print(
        f"Replies a second: {one:.1f} with 1 request at a time, {many:.1f} with {concurrency}; ratio {many / one:.1f}"
    )


if __name__ == "__main__":
    main()
