"""The process behind the console's Ask tab, which keeps torch and the models out of the console's own process.

Each line of input is the JSON list `[run id, question, passage, files, top windows]`. Each line of output is a
JSON reply.
"""

import json
import os
import sys
from functools import lru_cache

from engine.errors import RqaError
from engine.systems.answerer import text_as_documents
from rqa_console.lab import Lab

_MODELS_KEPT_LOADED = 2
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2


def serve(workspace: str) -> None:
    """Answer questions with runs' models until standard input ends.

    Each line of input is a JSON list of a run's id, a question, a passage, any files to read in its place, and
    any number of top windows. Each reply is a line of JSON with the fields of a `Reply`, or with an `error`.
    """
    warnings: list[str] = []
    lab = Lab(workspace, warn=warnings.append)
    # Keep standard output for the replies, and send whatever a library prints to standard error.
    replies = os.fdopen(os.dup(_STDOUT_DESCRIPTOR), "w")
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)

    load_answerer = lru_cache(maxsize=_MODELS_KEPT_LOADED)(lab.answerer)
    for line in sys.stdin:
        run_id, question, passage, files, top_windows = json.loads(line)
        try:
            answerer = load_answerer(run_id, top_windows=top_windows or "auto")
            warnings.clear()  # Only warnings about this question belong beside its answer.
            # The files are read for each question, since they may have changed. Their texts and index are cached.
            documents = lab.documents(*files) if files else text_as_documents(passage)
            citations = answerer.ask(question, documents)
            reply: object = {
                "answers": [citation._asdict() for citation in citations],
                "warnings": warnings,
                "has_parts": answerer.has_parts,
                "coverage": citations.coverage,
            }
        except (RqaError, OSError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
