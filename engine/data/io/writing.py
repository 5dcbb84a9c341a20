"""Writing examples as SQuAD JSON."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.data.examples import OWN_CUT, Example
from engine.files import replacing


def write_squad(path: Path, examples: Iterable[Example], labelled: bool = True, own_cut: bool = False) -> None:
    questions: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        questions.setdefault(example.passage, []).append(_question(example, labelled))
    paragraphs = [{"context": passage, "qas": qas} for passage, qas in questions.items()]
    version = OWN_CUT if own_cut else "v2.0"
    content = json.dumps({"version": version, "data": [{"title": "", "paragraphs": paragraphs}]}, ensure_ascii=False)
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(content.encode(), mtime=0) if path.suffix == ".gz" else content.encode())


def is_own_cut(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return OWN_CUT.encode() in file.read(100)


def _question(example: Example, labelled: bool) -> dict[str, Any]:
    """A gold answer that has no verified place keeps its text, with an offset of -1."""
    answers = [{"text": span.of(example.passage), "answer_start": span.start} for span in example.spans]
    placed = {answer["text"] for answer in answers}
    answers += [{"text": text, "answer_start": -1} for text in example.answers if text not in placed]
    impossible = labelled and not answers
    return {"id": example.id, "question": example.question, "answers": answers, "is_impossible": impossible}
