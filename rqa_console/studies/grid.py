"""Every combination of some fields' values, and a name for each."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from rqa_console.workspace.record import MAX_NAME_LENGTH

MAX_RUNS = 10_000
_PARTS_OF_AN_AMBIGUOUS_PATH = 3


def expand(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def cell_name(base: str, values: Mapping[str, Any], ambiguous_names: Collection[str]) -> str:
    """`finetune-rd-alpha0.3`: a word says what it is, and a number needs its field.

    A path or a Hub model is cut to its last part, unless that is one of the `ambiguous_names`.
    """
    parts = [_part(field, value, ambiguous_names) for field, value in values.items()]
    return "-".join([base, *parts])[:MAX_NAME_LENGTH]


def shared_last_parts(values: Iterable[Any]) -> set[str]:
    """The last parts that several of these paths have, such as `bert` for `a/bert` and `b/bert`."""
    paths: set[str] = set()
    for value in values:
        entries = value if isinstance(value, tuple | list) else [value]
        paths.update(entry for entry in entries if isinstance(entry, str))
    counts = Counter(map(_last_part, paths))
    return {part for part, count in counts.items() if count > 1}


def _last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _part(field: str, value: Any, ambiguous_names: Collection[str]) -> str:
    if isinstance(value, tuple):
        return "+".join(_part(field, entry, ambiguous_names) for entry in value)
    if value == "?":
        return f"{field}?"
    if isinstance(value, str):
        if _last_part(value) in ambiguous_names:
            return "_".join(value.strip("/").split("/")[-_PARTS_OF_AN_AMBIGUOUS_PATH:])
        return _last_part(value)
    if value is None or isinstance(value, bool):
        return f"{field}={value}".lower()
    return f"{field}{value:g}" if isinstance(value, float) else f"{field}{value}"
