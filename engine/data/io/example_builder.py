"""Turning a file's questions into examples whose answers are verified, and counting what was wrong with them."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from engine.data.answer_placement import LocatedAnswer, place_answer
from engine.data.examples import DataProblem, DataSet, Example, Span
from engine.data.io.columns import FieldColumns
from engine.data.io.limits import passage_problem
from engine.data.io.nodes import Node
from engine.data.io.stated_answers import StatedAnswer, mrqa_spans, stated_answers
from engine.data.scripts import splits_a_word
from engine.data.spans import locate, trim_span
from engine.evaluation.metrics import normalize

TRAIN_SPANS = "train_spans"
"""The key under which a SQuAD file that rqa wrote has spans to train on that are not those of its gold texts."""
ANSWERS_ARE_PARTS = "answers_are_parts"
"""The key by which a question says that its answers are parts of one answer, and not alternatives."""

_QA_KEYS = frozenset({"id", "qid", "question", "answers", "is_impossible", ANSWERS_ARE_PARTS})
# CUAD is laid out as SQuAD, and says in each question that it wants all the parts.
_CUAD_OPENING = "Highlight the parts (if any) of this contract"
_GENERATED_ID_LENGTH = 24
_CASES_PER_PROBLEM = 3
_EXCERPT_CONTEXT_CHARACTERS = 15
# QuAC and SubjQA add these words to the end of each passage, and give them as the answer where there is none.
_QUAC_MARKER = "CANNOTANSWER"
_NO_ANSWER_MARKERS = (_QUAC_MARKER, "ANSWERNOTFOUND")


class ExampleBuilder:
    """Collects one file's examples. It never invents a label: a question that the file says nothing of has none.

    `no_answer_texts` are the answer texts by which, according to the user, the file marks unanswerable questions.
    """

    def __init__(self, no_answer_texts: Sequence[str] = ()) -> None:
        """Start with no examples. `no_answer_texts` are the answers that, the user says, mean "unanswerable"."""
        self._no_answer_texts = [text.strip() for text in no_answer_texts if text.strip()]
        self._file_has_labels = False
        self._examples: list[tuple[Example, bool]] = []
        """Each example, and whether it has a label. If the whole file has no labels, that flag is ignored."""
        self._problems: dict[str, DataProblem] = defaultdict(DataProblem)
        self._interned_passages: dict[str, str] = {}
        self._seen_ids: set[str] = set()

    def add_paragraph(self, paragraph: Node, document: Mapping[str, str]) -> None:
        """Add a passage with a list of questions, as in SQuAD, MRQA and simpletransformers.

        `document` holds the title or id of the document that the passage is in. They become columns of each question.
        """
        passage = self._read_passage(paragraph, "context")
        for qa in paragraph.children("qas"):
            columns = FieldColumns(
                id="qid" if qa.has("qid") else "id",
                question="question",
                answer="answers" if "answers" in qa.keys else None,
                is_impossible="is_impossible",
            )
            extra_columns = dict(document)
            extra_columns.update(qa.extra_columns(_QA_KEYS))
            self._add_question(qa, columns, passage, tuple(extra_columns.items()))

    def add_row(self, row: Node, columns: FieldColumns) -> None:
        """Add a flat row, which has one question and its passage."""
        if columns.ambiguity:
            raise row.error(columns.ambiguity)
        passage = self._read_passage(row, columns.context or "")
        self._add_question(row, columns, passage, row.extra_columns(used_keys=(*columns, ANSWERS_ARE_PARTS)))

    def build(self, name: str) -> DataSet:
        """The data set of all questions added. If some have labels, those without one are set aside."""
        problems = dict(self._problems)
        if not self._file_has_labels:
            examples = tuple(example for example, _ in self._examples)
            # A file of questions alone is valid, so their lack of labels is no problem to warn of.
            return DataSet(name, examples, labelled=False, problems=problems).without_problem("unlabelled")
        labelled = tuple(example for example, has_label in self._examples if has_label)
        unlabelled = tuple(example for example, has_label in self._examples if not has_label)
        return DataSet(name, labelled, problems=problems, unlabelled_examples=unlabelled)

    def _read_passage(self, node: Node, key: str) -> str:
        """The passage under a key, without any "no answer" marker at its end. One that is too long is refused."""
        passage = self._strip_no_answer_marker(node.text(key))
        problem = passage_problem(passage)
        if problem:
            raise node.error(problem)
        # Flat rows repeat a passage for each question. Sharing one string saves memory.
        return self._interned_passages.setdefault(passage, passage)

    def _strip_no_answer_marker(self, text: str) -> str:
        """The text without the words for "no answer" that it ends in, if it does."""
        stripped = text.rstrip()
        for marker in (*self._no_answer_texts, *_NO_ANSWER_MARKERS):
            if not stripped.endswith(marker):
                continue
            rest = stripped.removesuffix(marker)
            # A marker in capitals counts even with no space before it, as in "endCANNOTANSWER". Any other must be a
            # word of its own: the marker "no" must not be cut off "piano".
            if splits_a_word(text, len(rest)) and not marker.isupper():
                return text
            return rest.rstrip()
        return text

    def _add_question(
        self, node: Node, columns: FieldColumns, passage: str, extra_columns: tuple[tuple[str, str], ...]
    ) -> None:
        """Make an example of the question in `node`, verify its answers, and record its problems.

        `columns` names the keys of `node` that hold the question, the answers and so on.
        """
        question = node.text(columns.question or "").strip()
        example_id = _read_or_generate_id(node, columns, question, passage)
        other_id = ""  # A second id. MRQA keeps the original data set's `id` beside its own `qid`.
        if columns.id != "id" and node.has("id"):
            other_id = str(node.get("id"))

        has_answer_column = _has_answer_column(node, columns)
        is_impossible = node.boolean(columns.is_impossible)  # None if the file does not say.
        answers = []
        if has_answer_column and not is_impossible:
            stated = stated_answers(node, passage, columns.answer, columns.answer_start, columns.answer_end)
            answers = [answer for answer in stated if answer.text.strip()]
        if answers:
            answers = self._drop_no_answer_markers(answers)
            is_impossible = not answers  # The answers may all have been words such as "CANNOTANSWER".
        has_explicit_label = bool(answers or is_impossible)
        self._file_has_labels |= has_explicit_label
        # An empty answer means "unanswerable", unless the file says that the question is answerable.
        has_label = has_explicit_label or (has_answer_column and is_impossible is None)

        texts, spans = self._verify_answers(node, passage, answers)
        are_parts = bool(node.boolean(ANSWERS_ARE_PARTS)) or question.startswith(_CUAD_OPENING)
        example = Example(
            example_id, question, passage, texts, spans, extra_columns, other_id=other_id, answers_are_parts=are_parts
        )
        self._examples.append((example, has_label))
        if example.unlocated:  # It has answers, but none was found in the passage.
            self._record_problem("unlocated", node, example.answers[0])
        if not has_label:
            self._record_problem("unlabelled", node, question)
        if example_id in self._seen_ids:
            self._record_problem("repeated_ids", node, example_id)
        self._seen_ids.add(example_id)

    def _drop_no_answer_markers(self, answers: Sequence[StatedAnswer]) -> list[StatedAnswer]:
        """The answers that do not just say "no answer". The list is empty if the question is unanswerable."""
        # QuAC's scorer takes a question as unanswerable if at least half of its annotators did.
        no_answer_votes = sum(answer.text.strip() == _QUAC_MARKER for answer in answers)
        if no_answer_votes >= len(answers) / 2:
            return []
        # The user may have named more texts that mean "no answer".
        user_markers = [text.lower() for text in self._no_answer_texts]
        real_answers = []
        for answer in answers:
            if answer.text.strip().lower() in user_markers:
                continue
            text = self._strip_no_answer_marker(answer.text)
            if text:
                real_answers.append(answer._replace(text=text))
        return real_answers

    def _verify_answers(
        self, node: Node, passage: str, answers: Sequence[StatedAnswer]
    ) -> tuple[tuple[str, ...], tuple[Span, ...]]:
        """A question's distinct gold texts, and the distinct spans that were found for it in the passage."""
        if not answers:
            return (), ()
        texts = [answer.text for answer in answers]
        is_mrqa = node.has("qid") and isinstance(node.optional("detected_answers"), list | dict)
        if is_mrqa:  # The MRQA format lists its spans apart from the gold texts.
            spans = [self._verify_mrqa_span(node, passage, *detected) for detected in mrqa_spans(node)]
        elif node.has(TRAIN_SPANS):  # rqa wrote this file, and listed the spans apart from the gold texts.
            train_answers = stated_answers(node, passage, TRAIN_SPANS)
            spans = [locate(passage, answer.text, answer.start) for answer in train_answers]
        else:
            located = [self._locate_answer(node, passage, answer) for answer in answers]
            texts = [answer.text for answer in located]
            spans = [answer.span for answer in located]
        distinct_spans = dict.fromkeys(span for span in spans if span is not None)
        return tuple(dict.fromkeys(texts)), tuple(distinct_spans)

    def _locate_answer(self, node: Node, passage: str, answer: StatedAnswer) -> LocatedAnswer:
        """Find an answer in its passage. One that is found at another offset or spelling is recorded as a problem."""
        located = place_answer(passage, answer.text, answer.start, answer.end)
        if located.problem and located.span:
            start = max(0, located.span.start - _EXCERPT_CONTEXT_CHARACTERS)
            excerpt = passage[start : located.span.end + _EXCERPT_CONTEXT_CHARACTERS]
            self._record_problem(located.problem, node, answer.text, detail=f" in {excerpt!r:.90}")
        return located

    def _verify_mrqa_span(self, node: Node, passage: str, text: str, first: int, last: int) -> Span | None:
        """The span from character `first` to `last` inclusive if it holds `text`, or else the nearest that does."""
        if 0 <= first <= last < len(passage):
            span = trim_span(passage, Span(first, last + 1))
            # MRQA matched its answers by token, so a true span may differ from the text in case and spacing.
            if span.start < span.end and _loose_form(span.of(passage)) == _loose_form(text):
                return span
        repaired_span = locate(passage, text, first)
        if repaired_span is not None:
            self._record_problem("repaired", node, text)
        return repaired_span

    def _record_problem(self, kind: str, node: Node, text: str, detail: str = "") -> None:
        """Count one of the `DATA_PROBLEMS`. For the first few cases, keep the location and the offending `text`."""
        problem = self._problems[kind]
        problem.count += 1
        if len(problem.examples) < _CASES_PER_PROBLEM:
            problem.examples.append(f"{node.location}: {text!r:.60}{detail}")


def _read_or_generate_id(node: Node, columns: FieldColumns, question: str, passage: str) -> str:
    """The question's id in its file, or else a hash of the question and the passage."""
    if columns.id and node.has(columns.id):
        return node.text(columns.id)
    # Made from the content, an id is the same however the file is saved, and clashes with no other file's.
    return hashlib.sha256(f"{question}\0{passage}".encode()).hexdigest()[:_GENERATED_ID_LENGTH]


def _has_answer_column(node: Node, columns: FieldColumns) -> bool:
    """Whether the row has a place for answers, even an empty one: a column of texts, or of start and end offsets."""
    if columns.answer or columns.answer_end:
        return True
    return isinstance(node.optional(columns.answer_start), tuple | list)  # The start column may hold (start, end).


def _loose_form(text: str) -> str:
    """The text as the metrics normalize it, without spaces. If nothing is left of it, the text in lower case."""
    return normalize(text).replace(" ", "") or text.lower().strip()
