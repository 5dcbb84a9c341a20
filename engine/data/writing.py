"""Writing examples as SQuAD JSON."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.data.examples import Example
from engine.files import replacing


def write_squad(path: Path, examples: Iterable[Example]) -> None:
    questions: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        questions.setdefault(example.passage, []).append(_question(example))
    paragraphs = [{"context": passage, "qas": qas} for passage, qas in questions.items()]
    content = json.dumps({"version": "v2.0", "data": [{"title": "", "paragraphs": paragraphs}]}, ensure_ascii=False)
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(content.encode(), mtime=0) if path.suffix == ".gz" else content.encode())


def _question(example: Example) -> dict[str, Any]:
    """A gold answer that has no verified place keeps its text, with an offset of -1."""
    answers = [{"text": span.of(example.passage), "answer_start": span.start} for span in example.spans]
    placed = {answer["text"] for answer in answers}
    answers += [{"text": text, "answer_start": -1} for text in example.answers if text not in placed]
    return {"id": example.id, "question": example.question, "answers": answers, "is_impossible": not answers}
