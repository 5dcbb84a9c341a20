"""Reading SQuAD 1 and 2 JSON and MRQA JSON Lines into verified examples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.collector import without_collecting
from engine.data.examples import DataSet, Example, Span
from engine.data.spans import locate, stands_at, trimmed, without_surrogates
from engine.data.text_files import read_json_values
from engine.errors import InputError
from engine.evaluation.metrics import normalize

# Raise it when a file would be read differently, so that cached examples are not reused.
READER_VERSION = 1
_EXPECTED = "rqa reads SQuAD JSON and MRQA JSON Lines."


def dataset_name(path: Path) -> str:
    return without_surrogates(path.name).lstrip(".").split(".")[0]


@without_collecting()
def read_dataset(path: Path, name: str | None = None) -> DataSet:
    collector = _Collector()
    for line, value in read_json_values(path):
        top = _Node(value, path, f"line {line}")
        if top.has("data"):
            for article in _Node(value, path, "").children("data"):
                for paragraph in article.children("paragraphs"):
                    collector.add_paragraph(paragraph)
        elif top.has("context"):
            collector.add_paragraph(top)
        elif not top.has("header"):
            raise top.error(f"has neither 'data' nor 'context'. {_EXPECTED}")
    if not collector.examples:
        raise InputError(f"{path} holds no questions. {_EXPECTED}")
    return DataSet(name or dataset_name(path), tuple(collector.examples), collector.labelled, collector.repaired)


class _Node:
    """A JSON object that knows its place in the file, for error messages."""

    def __init__(self, value: Any, path: Path, place: str) -> None:
        self._path, self._place = path, place
        if not isinstance(value, dict):
            raise self.error(f"is not a JSON object. {_EXPECTED}")
        self._fields = {key.strip().lower(): field for key, field in value.items() if field is not None}

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._path}: {self._place or 'the top level'} {problem}")

    def has(self, key: str) -> bool:
        return key in self._fields

    def get(self, key: str) -> Any:
        if key not in self._fields:
            raise self.error(f"has no {key!r}. {_EXPECTED}")
        return self._fields[key]

    def as_text(self, value: Any, key: str) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.error(f"has a value of {key!r} that is not text.")
        return without_surrogates(str(value))

    def as_offset(self, value: Any, key: str) -> int:
        try:
            return int(value)
        except (TypeError, ValueError, OverflowError):
            raise self.error(f"has a value of {key!r} that is not a whole number.") from None

    def text(self, key: str) -> str:
        value = self._fields.get(key)
        return value if type(value) is str and value.isascii() else self.as_text(self.get(key), key)

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        if not isinstance(value, list):
            raise self.error(f"has a value of {key!r} that is not a list.")
        return value

    def children(self, key: str) -> Iterator["_Node"]:
        for index, value in enumerate(self.items(key)):
            yield _Node(value, self._path, f"{self._place} {key}[{index}]".lstrip())


class _Collector:
    def __init__(self) -> None:
        self.examples: list[Example] = []
        self.labelled = False
        self.repaired = 0

    def add_paragraph(self, paragraph: _Node) -> None:
        passage = paragraph.text("context")
        for qa in paragraph.children("qas"):
            impossible = qa.has("is_impossible") and str(qa.get("is_impossible")).lower() in ("true", "1")
            answers: list[str] = []
            spans: list[Span | None] = []
            if qa.has("answers") and not impossible:
                read = self._mrqa_answers if qa.has("qid") else self._squad_answers
                answers, spans = read(qa, passage)
            answers = [answer for answer in answers if answer.strip()]
            self.labelled |= impossible or bool(answers)
            self.examples.append(
                Example(
                    id=qa.text("qid" if qa.has("qid") else "id"),
                    question=qa.text("question").strip(),
                    passage=passage,
                    answers=tuple(dict.fromkeys(answers)),
                    spans=tuple(dict.fromkeys(span for span in spans if span)),
                )
            )

    def _squad_answers(self, qa: _Node, passage: str) -> tuple[list[str], list[Span | None]]:
        answers, spans = [], []
        for answer in qa.children("answers"):
            text = answer.text("text")
            start = answer.as_offset(answer.get("answer_start"), "answer_start") if answer.has("answer_start") else -1
            span = locate(passage, text, start)
            self.repaired += span is not None and start >= 0 and not stands_at(passage, text, start)
            answers.append(text)
            spans.append(span)
        return answers, spans

    def _mrqa_answers(self, qa: _Node, passage: str) -> tuple[list[str], list[Span | None]]:
        answers = [qa.as_text(answer, "answers") for answer in qa.items("answers")]
        if not qa.has("detected_answers"):
            return answers, [locate(passage, answer) for answer in answers]
        return answers, [
            self._mrqa_span(detected, ends, passage)
            for detected in qa.children("detected_answers")
            for ends in detected.items("char_spans")
        ]

    def _mrqa_span(self, detected: _Node, ends: Any, passage: str) -> Span | None:
        if not isinstance(ends, list) or len(ends) != 2:
            raise detected.error("has an item of 'char_spans' that is not a pair of offsets.")
        first, last = (detected.as_offset(end, "char_spans") for end in ends)
        text = detected.text("text")
        if 0 <= first <= last < len(passage):
            span = trimmed(passage, Span(first, last + 1))
            # MRQA matched its answers by token, so a true span may differ from the text in case and spacing.
            if span.start < span.end and _squeezed(span.of(passage)) == _squeezed(text):
                return span
        found = locate(passage, text, first)
        self.repaired += found is not None
        return found


def _squeezed(text: str) -> str:
    return normalize(text).replace(" ", "") or text.lower().strip()
