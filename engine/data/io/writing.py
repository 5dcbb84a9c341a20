"""Writing examples as SQuAD JSON."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.data.documents import TITLE
from engine.data.examples import OWN_CUT, Example
from engine.data.io.example_builder import TRAIN_SPANS
from engine.data.spans import locate, place, same_words
from engine.files import replacing


def write_squad(path: Path, examples: Iterable[Example], labelled: bool = True, own_cut: bool = False) -> None:
    """Write an article for each title, and in it a paragraph for each passage."""
    documents: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for example in examples:
        passages = documents.setdefault(dict(example.columns).get(TITLE, ""), {})
        passages.setdefault(example.passage, []).append(_question(example, labelled))
    articles = [
        {"title": title, "paragraphs": [{"context": passage, "qas": qas} for passage, qas in passages.items()]}
        for title, passages in documents.items()
    ]
    version = OWN_CUT if own_cut else "v2.0"
    content = json.dumps({"version": version, "data": articles}, ensure_ascii=False)
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(content.encode(), mtime=0) if path.suffix == ".gz" else content.encode())


def is_own_cut(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return OWN_CUT.encode() in file.read(100)


def _question(example: Example, labelled: bool) -> dict[str, Any]:
    """Its answers are its gold texts and no others. One that has no verified place gets an offset of -1."""
    places = [{"text": span.of(example.passage), "answer_start": span.start} for span in example.spans]
    golds = {text: [one for one in places if same_words(text, str(one["text"]))] for text in example.answers}
    answers = [one for one in places if any(one in own for own in golds.values())]
    written: dict[str, Any] = {"id": example.id, "question": example.question, "answers": answers}
    for text in (text for text, own in golds.items() if not own):
        span = locate(example.passage, text, example.spans[0].start) if places else None
        answers.append({"text": span.of(example.passage) if span else text, "answer_start": span.start if span else -1})
    # MRQA labels places whose text is no gold answer, and gold answers that have no place.
    more = (
        {TRAIN_SPANS: places}
        if answers != places and (places or any(place(example.passage, t, -1).span for t in golds))
        else {}
    )
    columns = {name: value for name, value in example.columns if name != TITLE}
    more_columns = {"columns": columns} if columns else {}
    return written | {"is_impossible": labelled and not answers} | more | more_columns
