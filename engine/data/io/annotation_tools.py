"""The exports of Label Studio and Prodigy as flat rows. Both hold tasks that nobody has labelled."""

from typing import Any

from engine.data.io.nodes import Node

_LABELS, _NO_ANSWER = "labelled answers", "labelled as unanswerable"
LABEL_COLUMNS = (("answer", _LABELS), ("answer_start", ""), ("is_impossible", _NO_ANSWER))
"""Where these rows have their labels. An answer that a task was prefilled with is just another column."""


def is_label_studio_task(node: Node) -> bool:
    return isinstance(node.fields.get("data"), dict) and (node.has("annotations") or node.has("completions"))


def label_studio_row(task: Node) -> Node:
    """A Label Studio task as a flat row. Answers marked in the passage are preferred to typed or chosen ones."""
    data = {"id": task.fields.get("id")} | task.get("data")
    # Before its version 1.0, Label Studio said "completions" and "skipped".
    annotations = task.children("annotations" if task.has("annotations") else "completions")
    submitted = [made for made in annotations if not made.truth("was_cancelled") and not made.truth("skipped")]
    results = [result for made in submitted for result in made.children("result")]
    values = [value for result in results if isinstance(value := result.fields.get("value"), dict)]
    marked = [value for value in values if "start" in value]
    typed = [{"text": value[key]} for value in values for key in ("text", "choices", "number") if key in value]
    return _labelled(task, data, marked or typed or ([] if submitted and not results else None))


def is_prodigy_row(row: Node) -> bool:
    has_verdict = row.fields.get("answer") in ("accept", "reject", "ignore")
    return has_verdict and (isinstance(row.fields.get("spans"), list) or row.has("_task_hash"))


def prodigy_row(task: Node) -> Node:
    data = {key: value for key, value in task.fields.items() if key != "answer"}
    return _labelled(task, data, task.fields.get("spans", []) if task.get("answer") == "accept" else None)


def _labelled(task: Node, data: dict[str, Any], answers: list[Any] | None) -> Node:
    """With None for `answers`, it has no label."""
    labels = {} if answers is None else {_LABELS: answers, _NO_ANSWER: not answers}
    return Node(data | labels, task.path, task.place)
