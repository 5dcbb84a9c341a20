"""The process behind the console's tab Ask: a line of JSON comes in, and one goes out."""

import json
import os
import sys
from functools import lru_cache

from engine.errors import RqaError
from rqa_console.lab import Lab


def serve(workspace: str) -> None:
    warnings: list[str] = []
    lab = Lab(workspace, warn=warnings.append)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    answerer = lru_cache(maxsize=2)(lab.answerer)
    for line in sys.stdin:
        run_id, question, passage = json.loads(line)
        try:
            model = answerer(run_id)
            warnings.clear()  # Only those about this question belong beside its answer.
            answers = [found._asdict() for found in model.ask(question, passage)]
            reply: object = {"answers": answers, "warnings": warnings}
        except (RqaError, OSError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
