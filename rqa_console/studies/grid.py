"""Every combination of some fields' values, and a name for each."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from rqa_console.workspace.record import MAX_NAME_LENGTH

MAX_RUNS = 10_000


def expand(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def cell_name(base: str, values: Mapping[str, Any]) -> str:
    """`finetune-rd-alpha0.3`: a word says what it is, and a number needs its field."""
    return "-".join([base, *(_part(field, value) for field, value in values.items())])[:MAX_NAME_LENGTH]


def _part(field: str, value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(_part(field, entry) for entry in value)
    if isinstance(value, str):
        return f"{field}?" if value == "?" else value.rstrip("/").rpartition("/")[2]
    if value is None or isinstance(value, bool):
        return f"{field}={value}".lower()
    return f"{field}{value:g}" if isinstance(value, float) else f"{field}{value}"
