"""Fields as a user types them, in flags or in the form: reading them, and writing them back as a command."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import InputError
from engine.spec import SPLITS, Spec, auto_of, flag_of, is_free_text, stored_spec
from engine.spec.neutral import preset_values
from rqa_console.workspace.inputs import reading_settings
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.views import Run

Typed = Mapping[str, str | Sequence[str]]
"""Text for each field, in which commas sweep, and a list of entries for each split."""


def parse_fields(flags: Mapping[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """One value for each field, from the flags that were given and from each `--set FIELD=VALUE`."""
    fields = {field: value for field, value in flags.items() if value is not None}
    for field, value in _parse_assignments(assignments):
        if fields.setdefault(field, value) != value:
            raise InputError(f"{field} is given twice, as {fields[field]!r} and as {value!r}. Keep one.")
    return fields


def parse_axes(flags: Sequence[tuple[str, Any]], assignments: Sequence[str]) -> dict[str, list[Any]]:
    """The values to sweep for each field, from the flags that were given and from each `--set FIELD=VALUE`."""
    axes: dict[str, list[Any]] = {}
    for field, value in [*flags, *_parse_assignments(assignments)]:
        if field in SPLITS:  # Repeats add up, and a comma may be part of a path.
            axes.setdefault(field, [[]])[0].extend(filter(None, [value] if isinstance(value, str) else value))
        elif field == "recipe":
            raise InputError("The recipe cannot be set: it is the word after `rqa run`, or a key of a study's stage.")
        elif field in axes:
            how = "list its values in a study file" if is_free_text(field) else "put commas between its values"
            raise InputError(f"{field} is given twice. To sweep it, {how}.")
        else:
            axes[field] = swept_values(field, value)
    return axes


def swept_values(field: str, text: str) -> list[str]:
    """The values between a text's commas. Free text, such as a prompt, is one value."""
    if is_free_text(field):
        return [text]
    return [part.strip() for part in text.strip(", ").split(",")]


def _parse_assignments(assignments: Sequence[str]) -> list[tuple[str, str]]:
    if wrong := [text for text in assignments if "=" not in text]:
        raise InputError(f"--set takes FIELD=VALUE, such as --set keep=last, not {wrong[0]!r}.")
    pairs = (text.split("=", 1) for text in assignments)
    return [(field.strip().replace("-", "_"), value) for field, value in pairs]


def as_typed(value: Any) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def default_as_typed(kind: type[Spec], field: str) -> str:
    default = kind.model_fields[field].default
    return ", ".join(default) if field in SPLITS else "" if default is None else as_typed(default)


def fields_to_repeat(run: Run) -> dict[str, Any]:
    """The fields that must be given to repeat a run, apart from its model. What rqa chose, it would choose again."""
    spec = stored_spec(run.spec)
    kind = type(spec)
    values = dict(vars(spec))
    if values.get("no_answer") == "auto" and run.record.data:
        values["no_answer"] = reading_settings(RunFolder(run.id, run.folder))["no_answer"]
    by_preset = preset_values(kind, str(spec.preset))
    dependent = kind.dependent_defaults(values)
    fields = {}
    for name, field in kind.model_fields.items():
        value = values[name]
        if name in ("recipe", "model", *kind.unused_fields) or name in run.resolved:
            continue
        if name in SPLITS:
            is_needed = bool(value or field.default)
        elif name == "holdout":
            # `none` matters only where a hold-out would else be made, or taken from a parent.
            is_needed = bool(value) or (not spec.folds and (bool(run.record.parents) or "val" in run.resolved))
        elif name in by_preset:
            is_needed = value != by_preset[name]
        elif auto_of(kind, name):
            is_needed = spec.uses(name) and value != "auto"
        else:
            is_needed = value != field.default or name == "seed" or name in dependent
        if is_needed:
            fields[name] = value
    return fields


def typed_fields(run: Run) -> dict[str, str | Sequence[str]]:
    """What must be typed to repeat a run."""
    typed: dict[str, str | Sequence[str]] = {}
    if model := run.record.model:
        typed["model"] = model.name if model.is_folder else f"{model.name}@{model.revision}"
    for name, value in fields_to_repeat(run).items():
        typed[name] = value if name in SPLITS else as_typed(value)
    return typed


def run_command(kind: type[Spec], typed: Typed, parents: Sequence[str] = (), name: str = "", backend: str = "") -> str:
    words = [
        "rqa",
        "run",
        kind.model_fields["recipe"].default,
        *(word for parent in parents for word in ("--from", parent)),
    ]
    for field, value in typed.items():
        has_flag = flag_of(kind, field) and value
        for entry in [value] if isinstance(value, str) else value or [""]:
            words += [f"--{field.replace('_', '-')}", entry] if has_flag else ["--set", f"{field}={entry}"]
    return shlex.join([*words, *(["--name", name] if name else []), *(["--backend", backend] if backend else [])])
