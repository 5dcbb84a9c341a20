"""Runs' settings, and which of them differ."""

from collections.abc import Sequence
from typing import Any

from engine.errors import InputError
from engine.spec import fields_in_order, stored_spec
from engine.validation import did_you_mean
from rqa_console.analysis.lineage import Settings
from rqa_console.workspace.views import Run


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(shown, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def differing(runs: Sequence[Settings]) -> list[str]:
    """A setting differs if the runs that have it disagree. Content counts only where equal names hide a change."""

    def differs(name: str) -> bool:
        typed = name.removesuffix(" content").removesuffix(" revision")
        pairs = {(run[typed], run[name]) for run in runs if name in run}
        return len(pairs) > (1 if typed == name else len({pair[0] for pair in pairs}))

    return [name for name in dict.fromkeys(name for run in runs for name in run) if differs(name)]


def field_among(typed: str, runs: Sequence[Settings]) -> str:
    name, known = typed.strip().lower().replace("-", "_"), {name for run in runs for name in run}
    if name in known:
        return name
    mend = did_you_mean(name, known) or f"They differ in: {', '.join(differing(runs)) or 'nothing'}."
    raise InputError(f"None of these runs has a setting {typed!r}. {mend}")


def spec_rows(run: Run) -> list[tuple[str, str]]:
    """Each field that has an effect. Those that differ from the recipe's default come first, and name it."""
    kind, changed, others = type(spec := stored_spec(run.spec)), [], []
    for name in filter(spec.uses, fields_in_order(kind)):
        value, default = shown(getattr(spec, name)), shown(kind.model_fields[name].default)
        if run.resolved.get(name):
            changed.append((name, f"{value or 'none'}  ({run.resolved[name]})"))
        elif value and value == default:
            others.append((name, value))
        elif value or (default and name != "model"):
            changed.append((name, (value or "none") + f"  (default {default})" * bool(default)))
    return changed + others
