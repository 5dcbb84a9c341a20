"""Saying which settings rqa chose for a run, and why."""

from collections.abc import Mapping
from typing import Any

from rqa_console.reports.render.text import one_line

_DATA_FIELDS = ("val", "test", "holdout", "folds", "fold", "group", "keep")


def resolved_lines(spec: Mapping[str, Any], resolved: Mapping[str, str]) -> list[str]:
    """A line on what the run is scored on, and one on how it reads. `resolved` has each chosen field's reason."""
    reading_fields = [name for name in resolved if name not in _DATA_FIELDS]
    lines = []
    for names in (_DATA_FIELDS, reading_fields):
        by_reason: dict[str, list[str]] = {}
        for name in names:
            if resolved.get(name):
                by_reason.setdefault(resolved[name], []).append(f"{name}={_as_text(spec.get(name))}")
        parts = [f"{', '.join(settings)} ({reason})" for reason, settings in by_reason.items()]
        if parts:
            lines.append(one_line(f"Using {'; '.join(parts)}."))
    return lines


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(value) or "none"
    return "none" if value is None else str(value)
