"""Naming a planned run after the values that set it apart from the other runs of its stage."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rqa_console.workspace.record import MAX_NAME_LENGTH

UNDECIDED = "?"
"""The placeholder for a value that depends on a winner that is not known yet."""
_PARTS_OF_AN_AMBIGUOUS_PATH = 3


def planned_run_name(stage: str, labels: Mapping[str, Any], ambiguous_names: Collection[str]) -> str:
    """A name such as `finetune-rd-alpha0.3`. A text value stands alone, and a number follows its field's name.

    A path or a Hub model is cut to its last part, unless that part is one of the `ambiguous_names`.
    """
    parts = [_format_label(field, value, ambiguous_names) for field, value in labels.items()]
    return "-".join([stage, *parts])[:MAX_NAME_LENGTH]


def shared_last_parts(values: Iterable[Any]) -> set[str]:
    """The last parts that several paths among `values` share, such as `bert` for `a/bert` and `b/bert`."""
    paths: set[str] = set()
    for value in values:
        items = value if isinstance(value, tuple | list) else [value]
        paths.update(item for item in items if isinstance(item, str))
    counts = Counter(map(_last_part, paths))
    return {part for part, count in counts.items() if count > 1}


def _last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _format_label(field: str, value: Any, ambiguous_names: Collection[str]) -> str:
    """One field's part of a run's name, such as `rd`, `alpha0.3`, `clean=true` or `lr?`."""
    if isinstance(value, tuple):
        return "+".join(_format_label(field, item, ambiguous_names) for item in value)
    if value == UNDECIDED:  # The value depends on which of some unfinished runs scores best.
        return f"{field}{UNDECIDED}"
    if isinstance(value, str):
        if _last_part(value) in ambiguous_names:  # Another run's path ends the same way.
            path_parts = value.strip("/").split("/")
            return "_".join(path_parts[-_PARTS_OF_AN_AMBIGUOUS_PATH:])
        return _last_part(value)
    if value is None or isinstance(value, bool):
        return f"{field}={value}".lower()
    if isinstance(value, float):
        return f"{field}{value:g}"
    return f"{field}{value}"
