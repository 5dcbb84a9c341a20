"""The process behind the console's tab Ask: a line of JSON comes in, and one goes out."""

import json
import os
import sys
from functools import lru_cache

from engine.errors import RqaError
from rqa_console.lab import Lab


def serve(lab: Lab) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    answerer = lru_cache(maxsize=2)(lab.answerer)
    for line in sys.stdin:
        run_id, question, passage = json.loads(line)
        try:
            reply: object = {"answers": [found._asdict() for found in answerer(run_id).ask(question, passage)]}
        except (RqaError, OSError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(Lab(sys.argv[1], warn=lambda message: None))
