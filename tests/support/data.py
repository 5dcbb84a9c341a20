"""Small data files and examples."""

import json
import re
import tomllib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from hypothesis import strategies as st

from engine.data.examples import Example, Span
from engine.evaluation.grader import Grader
from engine.systems.base import Prediction

CASES = Path(__file__).parents[1] / "cases"
"""Small invented files, each of which an earlier rqa read or scored wrongly."""


def demo_words():
    """The words in the demo's templates. The file's comments are left out, so that editing one changes no model."""
    text = (files("rqa_console.studies") / "demo_passages.toml").read_text(encoding="utf-8")
    return sorted(set(re.findall(r"\w+", str(tomllib.loads(text)).lower())))


def example(passage, answer=None, question="Who?", id="q"):
    if answer is None:
        return Example(id, question, passage)
    start = passage.index(answer)
    return Example(id, question, passage, (answer,), (Span(start, start + len(answer)),))


def documents(sizes, prefix="doc"):
    """Examples with a title, one on each passage. `sizes` has each document's number of passages."""
    return [
        replace(
            example(
                f"In {prefix} {number} part {part} the ship was built by Ada.", "Ada", id=f"{prefix}{number}-{part}"
            ),
            columns=(("title", f"{prefix} {number}"),),
        )
        for number, size in enumerate(sizes)
        for part in range(size)
    ]


def qa(answer, start, id="q", question="Who?"):
    return {"id": id, "question": question, "answers": [{"text": answer, "answer_start": start}]}


def squad(*paragraphs):
    return {"data": [{"paragraphs": [{"context": passage, "qas": list(qas)} for passage, *qas in paragraphs]}]}


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


any_text = st.characters(exclude_categories=["Cs"])


def pooled_score(texts, examples):
    """The score of one text for each example. None stands for a missing prediction."""
    predictions = [Prediction(text or "", is_missing=text is None) for text in texts]
    return Grader("val", {"data": examples}, None).scores(predictions, "none")[0]
