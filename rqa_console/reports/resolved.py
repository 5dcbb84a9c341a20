"""Saying which settings rqa chose for a run, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

from rqa_console.reports.render.text import one_line

_DATA_FIELDS = ("val", "test", "holdout", "folds", "fold", "group", "keep")


def describe_chosen_settings(spec: Mapping[str, Any], resolved: Mapping[str, str]) -> list[str]:
    """Up to two sentences on the settings that rqa chose: one for the data that is scored, and one for the rest.

    `resolved` gives the reason for each chosen field. A field with an empty reason is left out.
    """
    other_fields = [name for name in resolved if name not in _DATA_FIELDS]
    lines = [_describe_fields(names, spec, resolved) for names in (_DATA_FIELDS, other_fields)]
    return [line for line in lines if line]


def _describe_fields(names: Sequence[str], spec: Mapping[str, Any], reasons: Mapping[str, str]) -> str:
    """A sentence of the form "Using a=1, b=2 (reason); c=3 (reason).", or "" if no field has a reason."""
    settings_by_reason: dict[str, list[str]] = {}
    for name in names:
        reason = reasons.get(name)
        if reason:
            settings_by_reason.setdefault(reason, []).append(f"{name}={_as_typed(spec.get(name))}")
    if not settings_by_reason:
        return ""
    clauses = [f"{', '.join(settings)} ({reason})" for reason, settings in settings_by_reason.items()]
    return one_line(f"Using {'; '.join(clauses)}.")


def _as_typed(value: Any) -> str:
    """A value as a user would type it on the command line."""
    if value is None:
        return "none"
    if isinstance(value, list | tuple):
        return "+".join(value) or "none"
    return str(value)
