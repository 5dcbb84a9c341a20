"""Turning a file's questions into examples whose answers are verified, and counting what was wrong with them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from engine.data.examples import DataProblem, DataSet, Example, Span
from engine.data.io.columns import Columns
from engine.data.io.limits import passage_problem
from engine.data.io.nodes import Node
from engine.data.io.stated_answers import Stated, mrqa_spans, stated_answers
from engine.data.scripts import splits_a_word
from engine.data.spans import locate, place, trimmed
from engine.evaluation.metrics import normalize

TRAIN_SPANS = "train_spans"
"""The key under which a SQuAD file that rqa wrote has places to train on that are not those of its gold texts."""

_QA_KEYS = frozenset({"id", "qid", "question", "answers", "is_impossible"})
_EXAMPLES_OF_A_FLAW = 3
# QuAC and SubjQA add these words to the end of each passage, and give them as the answer where there is none.
_QUAC_MARKER = "CANNOTANSWER"
_NO_ANSWER_MARKERS = (_QUAC_MARKER, "ANSWERNOTFOUND")


class ExampleBuilder:
    """Collects one file's examples. It never invents a label: a question that the file says nothing of has none."""

    def __init__(self, no_answer_texts: Sequence[str] = ()) -> None:
        self._no_answer_texts = [text.strip() for text in no_answer_texts if text.strip()]
        self._labelled = False
        self._examples: list[tuple[Example, bool]] = []
        self._flaws: dict[str, DataProblem] = defaultdict(DataProblem)
        self._passages: dict[str, str] = {}
        self._ids: set[str] = set()

    def add_paragraph(self, paragraph: Node, document: Mapping[str, str]) -> None:
        """A passage and its questions, as in SQuAD, MRQA and simpletransformers.

        `document` holds the title or id of the document that the passage is in. They become columns of each question.
        """
        passage = self._passage(paragraph, "context")
        for qa in paragraph.children("qas"):
            key = "qid" if qa.has("qid") else "id"
            answers = "answers" if "answers" in qa.keys else None
            columns = Columns(key, "question", None, answers, None, None, "is_impossible", None)
            self._add(qa, columns, passage, tuple({**document, **dict(qa.other_columns(_QA_KEYS))}.items()))

    def add_row(self, row: Node, columns: Columns) -> None:
        if columns.ambiguity:
            raise row.error(columns.ambiguity)
        self._add(row, columns, self._passage(row, columns.context or ""), row.other_columns(columns))

    def dataset(self, name: str) -> DataSet:
        dataset = DataSet(name, ())
        if not self._labelled:
            flaws = {flaw: found for flaw, found in self._flaws.items() if flaw != "unlabelled"}
            return replace(dataset, examples=tuple(e for e, _ in self._examples), labelled=False, flaws=flaws)
        kept = tuple(example for example, has_label in self._examples if has_label)
        left_out = tuple(example for example, has_label in self._examples if not has_label)
        return replace(dataset, examples=kept, flaws=dict(self._flaws), left_out=left_out)

    def _passage(self, node: Node, key: str) -> str:
        passage = self._without_no_answer_text(node.text(key))
        if problem := passage_problem(passage):
            raise node.error(problem)
        return self._passages.setdefault(passage, passage)  # Flat rows repeat it for each question.

    def _without_no_answer_text(self, text: str) -> str:
        """The text without the words for "no answer" that it ends in, if it does."""
        stripped = text.rstrip()
        for ending in (*self._no_answer_texts, *_NO_ANSWER_MARKERS):
            if stripped.endswith(ending):
                rest = stripped.removesuffix(ending)
                return text if splits_a_word(text, len(rest)) and not ending.isupper() else rest.rstrip()
        return text

    def _real_answers(self, stated: Sequence[Stated]) -> list[Stated]:
        """The answers that do not just say "no answer". None is left if the question is unanswerable."""
        own_texts = [text.lower() for text in self._no_answer_texts]
        answers = [
            answer._replace(text=self._without_no_answer_text(answer.text))
            for answer in stated
            if answer.text.strip().lower() not in own_texts
        ]
        # QuAC's scorer takes a question as unanswerable if at least half of its annotators did.
        if 2 * sum(answer.text.strip() == _QUAC_MARKER for answer in stated) >= len(stated):
            return []
        return [answer for answer in answers if answer.text]

    def _add(self, node: Node, columns: Columns, passage: str, others: tuple[tuple[str, str], ...]) -> None:
        question, impossible = node.text(columns.question or "").strip(), node.truth(columns.is_impossible)
        # Made from the content, an id is the same however the file is saved, and clashes with no other file's.
        id = (
            node.text(columns.id or "")
            if node.has(columns.id)
            else hashlib.sha256(f"{question}\0{passage}".encode()).hexdigest()[:24]
        )
        keys = columns.answer, columns.answer_start, columns.answer_end
        has_offsets = bool(columns.answer_end) or isinstance(node.fields.get(columns.answer_start or ""), tuple | list)
        has_answers = bool(columns.answer) or has_offsets
        stated = (
            [a for a in stated_answers(node, passage, *keys) if a.text.strip()]
            if has_answers and not impossible
            else []
        )
        if stated:
            stated = self._real_answers(stated)
            impossible = not stated
        other_id = str(node.get("id")) if columns.id != "id" and node.has("id") else ""
        example = self._verified(node, Example(id, question, passage, columns=others, other_id=other_id), stated)
        has_label = bool(stated or impossible or (has_answers and impossible is None))
        self._labelled |= bool(stated or impossible)
        self._examples.append((example, has_label))
        if example.unlocated:
            self._note("unlocated", node, example.answers[0])
        if not has_label:
            self._note("unlabelled", node, question)
        if id in self._ids:
            self._note("repeated_ids", node, id)
        self._ids.add(id)

    def _verified(self, node: Node, example: Example, stated: Sequence[Stated]) -> Example:
        passage, texts = example.passage, [answer.text for answer in stated]
        spans: Iterable[Span | None] = ()
        if stated and node.has("qid") and isinstance(node.fields.get("detected_answers"), list | dict):
            spans = [self._mrqa_span(node, passage, *detected) for detected in mrqa_spans(node)]
        elif stated and node.has(TRAIN_SPANS):
            spans = [
                locate(passage, answer.text, answer.start) for answer in stated_answers(node, passage, TRAIN_SPANS)
            ]
        elif stated:
            texts, spans = zip(*(self._placed(node, passage, answer) for answer in stated), strict=True)  # type: ignore[assignment]
        return replace(example, answers=tuple(dict.fromkeys(texts)), spans=tuple(dict.fromkeys(filter(None, spans))))

    def _placed(self, node: Node, passage: str, answer: Stated) -> tuple[str, Span | None]:
        text, span, flaw = place(passage, *answer)
        if flaw and span:
            around = passage[max(0, span.start - 15) : span.end + 15]
            self._note(flaw, node, answer.text, f" in {around!r:.90}")
        return text, span

    def _mrqa_span(self, node: Node, passage: str, text: str, first: int, last: int) -> Span | None:
        if 0 <= first <= last < len(passage):
            span = trimmed(passage, Span(first, last + 1))
            # MRQA matched its answers by token, so a true span may differ from the text in case and spacing.
            if span.start < span.end and _squeezed(span.of(passage)) == _squeezed(text):
                return span
        if found := locate(passage, text, first):
            self._note("repaired", node, text)
        return found

    def _note(self, kind: str, node: Node, text: str, more: str = "") -> None:
        flaw = self._flaws[kind]
        flaw.count += 1
        if len(flaw.examples) < _EXAMPLES_OF_A_FLAW:
            flaw.examples.append(f"{node.place}: {text!r:.60}{more}")


def _squeezed(text: str) -> str:
    return normalize(text).replace(" ", "") or text.lower().strip()
