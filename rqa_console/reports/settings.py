"""Runs' settings, and which of them differ."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from engine.errors import InputError
from engine.spec import SPLITS, fields_in_order, stored_spec
from engine.validation import did_you_mean
from rqa_console.workspace.record import PLUGIN
from rqa_console.workspace.views import Run

Settings = dict[str, Any]
_PARENT = "parent."


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(shown, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def settings_of(run: Run, ancestors: Mapping[int, Run]) -> Settings:
    """The fields that have an effect, its data and model by content, and the same for its parent under `parent.`."""
    spec = stored_spec(run.spec)
    found = {name: _hashable(getattr(spec, name)) for name in type(spec).model_fields if spec.uses(name)}
    for name in ("checkpoint_seconds", "preset"):
        found.pop(name, None)
    record = run.record
    for split in found.keys() & SPLITS:
        if files := record.data.get(split):
            found[f"{split} content"] = tuple(file.sha256[:8] for file in files)
    if record.model:
        found["model revision"] = record.model.revision[:8]
    else:
        del found["model"]
    inputs = record.inputs or {}
    for name, mark in spec.named_inputs.items():
        found[f"{name} revision"] = tuple(source.revision[:8] for source in inputs.get(mark.role, ()))
    if plugins := inputs.get(PLUGIN):
        found[PLUGIN] = tuple(PurePath(source.name).name for source in plugins)
        found[f"{PLUGIN} revision"] = tuple(source.revision[:8] for source in plugins)
    found["from"] = tuple(parent.id or parent.uuid for parent in record.parents)
    if len(run.parents) == 1 and (parent := ancestors.get(run.parents[0])):
        found |= {_PARENT + name: value for name, value in settings_of(parent, ancestors).items()}
    return found


def _hashable(value: Any) -> Any:
    """A plug-in's field may hold a list or a table."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else str(value) if isinstance(value, dict) else value


def unseeded(settings: Settings) -> Settings:
    """A parent is then known by its own settings, since each seed may have its own."""

    def is_seed(name: str) -> bool:
        prefix, _, field = name.rpartition(".")
        return field in ("seed", "fold") or (field == "from" and f"{prefix}.{_PARENT}recipe".lstrip(".") in settings)

    return {name: value for name, value in settings.items() if not is_seed(name)}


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
