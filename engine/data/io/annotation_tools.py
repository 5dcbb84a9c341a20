"""The exports of Label Studio and Prodigy as flat rows. Both may hold tasks that nobody has labelled."""

from typing import Any

from engine.data.io.nodes import Node

_ANSWERS_COLUMN = "labelled answers"
_NO_ANSWER_COLUMN = "labelled as unanswerable"
LABEL_COLUMNS = (("answer", _ANSWERS_COLUMN), ("answer_start", ""), ("is_impossible", _NO_ANSWER_COLUMN))
"""The columns in which the rows made here have their labels. An answer that a task was prefilled with is no label."""


def is_label_studio_task(node: Node) -> bool:
    return isinstance(node.optional("data"), dict) and (node.has("annotations") or node.has("completions"))


def label_studio_row(task: Node) -> Node:
    """A Label Studio task as a flat row."""
    data = {"id": task.optional("id")} | task.get("data")
    return _labelled_row(task, data, _label_studio_answers(task))


def _label_studio_answers(task: Node) -> list[Any] | None:
    """A task's answers: an empty list if it was labelled as unanswerable, and None if it has no label.

    Answers that were marked in the passage are preferred to typed or chosen ones.
    """
    # Before its version 1.0, Label Studio said "completions" and "skipped".
    annotations_key = "annotations" if task.has("annotations") else "completions"
    is_submitted = False
    results: list[Node] = []
    for annotation in task.children(annotations_key):
        if not annotation.boolean("was_cancelled") and not annotation.boolean("skipped"):
            is_submitted = True
            results += annotation.children("result")
    if is_submitted and not results:
        return []

    values = [result.get("value") for result in results if isinstance(result.optional("value"), dict)]
    marked_answers = [value for value in values if "start" in value]
    if marked_answers:
        return marked_answers
    typed_answers = []
    for value in values:
        typed_answers += [{"text": value[key]} for key in ("text", "choices", "number") if key in value]
    return typed_answers or None


def is_prodigy_task(node: Node) -> bool:
    has_decision = node.optional("answer") in ("accept", "reject", "ignore")
    return has_decision and (isinstance(node.optional("spans"), list) or node.has("_task_hash"))


def prodigy_row(task: Node) -> Node:
    """A Prodigy task as a flat row. Its `answer` is the annotator's decision, and only an accepted task has a label."""
    data = {key: value for key, value in task.fields.items() if key != "answer"}
    answers = None
    if task.get("answer") == "accept":
        answers = task.fields.get("spans", [])
    return _labelled_row(task, data, answers)


def _labelled_row(task: Node, data: dict[str, Any], answers: list[Any] | None) -> Node:
    """A row of `data` with its `answers` added. An empty list means unanswerable, and None that there is no label."""
    if answers is not None:
        data = data | {_ANSWERS_COLUMN: answers, _NO_ANSWER_COLUMN: not answers}
    return Node(data, task.path, task.location)
