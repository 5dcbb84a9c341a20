"""What saving documents as PDF or DOCX costs in F1."""

import logging
import tempfile
from pathlib import Path
from statistics import fmean

from engine.data.io.formats import read_dataset
from engine.evaluation.metrics import grade
from rqa_console import Lab
from tests.support.document_files import save_docx, save_pdf

_SAVERS = {"txt": lambda path, text: path.write_text(text, encoding="utf-8"), "pdf": save_pdf, "docx": save_docx}
_SETTINGS = {"top_windows": 4, "no_answer": "off", "max_answer_length": 128}


def measure(data: Path, model: str, limit: int | None) -> None:
    """Save each passage in each format, ask its questions of that file, and print each format's F1."""
    logging.getLogger("fpdf").setLevel(logging.ERROR)  # It warns of each character that its font lacks.
    examples = read_dataset(data).limited(limit).examples
    passages = dict.fromkeys(example.passage for example in examples)
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(scratch)
        answerer = lab.answerer(model=model, **_SETTINGS)
        for suffix, save in _SAVERS.items():
            scores = []
            for passage in passages:
                path = Path(scratch, f"document.{suffix}")
                save(path, passage)
                own_examples = [example for example in examples if example.passage == passage]
                replies = answerer.ask([example.question for example in own_examples], lab.documents(path))
                for example, answers in zip(own_examples, replies, strict=True):
                    scores.append(grade(answers[0].text, example.answers).f1)
            print(f"{suffix}: F1 {fmean(scores):.2f} on {len(scores)} questions", flush=True)
