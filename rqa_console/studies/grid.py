"""Every combination of some fields' values. Comma sweeps and studies both expand through here."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from engine.errors import InputError

MAX_RUNS = 10_000


def expand(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    size = math.prod(map(len, axes.values()))
    if size > MAX_RUNS:
        raise InputError(f"This grid has {size:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values.")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def cell_name(base: str, values: Mapping[str, Any]) -> str:
    """`finetune-rd-alpha0.3`: a word says what it is, and a number needs its field."""
    parts = [
        value.rstrip("/").rpartition("/")[2] if isinstance(value, str) else f"{field}{_short(value)}"
        for field, value in values.items()
    ]
    return "-".join([base, *parts])


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value) if type(value) is int else f"={value}".lower()
