"""Fields as a user types them, in flags or in the form: reading them, and writing them back as a command."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import InputError
from engine.spec import SPLITS, Spec, auto_rule_of, flag_of, is_free_text, is_switch, stored_spec
from engine.spec.neutral import preset_values
from rqa_console.workspace.inputs import inference_settings_of
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder

Typed = Mapping[str, str | Sequence[str]]
"""Fields as typed: a text for each field, in which commas separate the values of a sweep, or a list for a split."""


def parse_fields(flags: Mapping[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """One value for each field, from the flags that were given and from each `--set FIELD=VALUE`."""
    fields = {field: value for field, value in flags.items() if value is not None}
    for field, value in _parse_assignments(assignments):
        if field not in fields:
            fields[field] = value
        elif fields[field] != value:
            raise InputError(f"{field} is given twice, as {fields[field]!r} and as {value!r}. Keep one.")
    return fields


def parse_axes(flags: Sequence[tuple[str, Any]], assignments: Sequence[str]) -> dict[str, list[Any]]:
    """The values to sweep for each field, from the flags that were given and from each `--set FIELD=VALUE`."""
    axes: dict[str, list[Any]] = {}
    for field, value in [*flags, *_parse_assignments(assignments)]:
        if field in SPLITS:
            # Data is not swept: repeated flags add up to one list, and a comma may be part of a path.
            # So the field has a single value to sweep, which is that list.
            (split_entries,) = axes.setdefault(field, [[]])
            new_entries = [value] if isinstance(value, str) else value
            split_entries.extend(entry for entry in new_entries if entry)
        elif field == "recipe":
            raise InputError("The recipe cannot be set: it is the word after `rqa run`, or a key of a study's stage.")
        elif field in axes:
            how = "list its values in a study file" if is_free_text(field) else "put commas between its values"
            raise InputError(f"{field} is given twice. To sweep it, {how}.")
        else:
            axes[field] = swept_values(field, value)
    return axes


def swept_values(field: str, text: str) -> list[str]:
    """Split a field's text at its commas. Free text, such as a prompt, stays one value."""
    if is_free_text(field):
        return [text]
    return [part.strip() for part in text.strip(", ").split(",")]


def _parse_assignments(assignments: Sequence[str]) -> list[tuple[str, str]]:
    """Split each FIELD=VALUE into a pair. Hyphens in a field's name become underscores."""
    pairs = []
    for text in assignments:
        if "=" not in text:
            raise InputError(f"--set takes FIELD=VALUE, such as --set keep=last, not {text!r}.")
        field, value = text.split("=", 1)
        pairs.append((field.strip().replace("-", "_"), value))
    return pairs


def as_typed(value: Any) -> str:
    """A value as a user would type it, with `true`, `false` and `none` in lower case."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)


def default_as_typed(kind: type[Spec], field: str) -> str:
    """A field's default as a user would type it, or "" if the default is None."""
    default = kind.model_fields[field].default
    if field in SPLITS:
        return ", ".join(default)
    if default is None:
        return ""
    return as_typed(default)


def fields_to_repeat(run: Run) -> dict[str, Any]:
    """The fields that must be given to repeat a run, apart from its model.

    Fields that rqa chose are left out, since it would choose the same values again.
    """
    spec = stored_spec(run.spec)
    spec_type = type(spec)
    values = dict(vars(spec))
    if values.get("no_answer") == "auto" and run.record.data:  # Old runs stored `auto`, and not what it came to.
        values["no_answer"] = inference_settings_of(RunFolder(run.id, run.folder))["no_answer"]
    set_by_preset = preset_values(spec_type, str(spec.preset))
    dependent_defaults = spec_type.dependent_defaults(values)  # Defaults that follow from other fields.
    chosen_by_rqa = run.resolved
    skipped = {"recipe", "model", *spec_type.unused_fields, *chosen_by_rqa}

    fields = {}
    for name, field in spec_type.model_fields.items():
        if name in skipped:
            continue
        value = values[name]
        if name in SPLITS:
            is_needed = bool(value or field.default)  # Even no data must be given, if the default is to have some.
        elif name == "holdout":
            # `holdout` is the part of the training data to validate on. Without one, `none` must be given only if rqa
            # would otherwise make one, or take over a parent's.
            would_hold_out = not spec.folds and (bool(run.record.parents) or "val" in chosen_by_rqa)
            is_needed = bool(value) or would_hold_out
        elif name in set_by_preset:
            is_needed = value != set_by_preset[name]
        elif auto_rule_of(spec_type, name):  # The field has no fixed default: rqa would choose a value.
            is_needed = spec.uses(name) and value != "auto"
        else:  # The seed is always given, and so is a field whose real default depends on other fields.
            is_needed = value != field.default or name == "seed" or name in dependent_defaults
        if is_needed:
            fields[name] = value
    return fields


def typed_fields(run: Run) -> dict[str, str | Sequence[str]]:
    """The model and the fields that repeat a run, as a user would type them."""
    typed: dict[str, str | Sequence[str]] = {}
    model = run.record.model
    if model:
        typed["model"] = model.pinned_name
    for name, value in fields_to_repeat(run).items():
        typed[name] = value if name in SPLITS else as_typed(value)
    return typed


def run_command(kind: type[Spec], typed: Typed, parents: Sequence[str] = (), name: str = "", backend: str = "") -> str:
    """The `rqa run` command line that queues a run of the spec class `kind` with these fields."""
    words = ["rqa", "run", kind.model_fields["recipe"].default]
    for parent in parents:
        words += ["--from", parent]
    for field, value in typed.items():
        entries = [value] if isinstance(value, str) else value
        if not value:  # A flag cannot say "empty".
            words += ["--set", f"{field}="]
            continue
        for entry in entries:
            flag = f"--{field.replace('_', '-')}"
            if is_switch(kind, field) and entry == "true":
                words.append(flag)
            elif flag_of(kind, field) and not is_switch(kind, field):
                words += [flag, entry]
            else:
                words += ["--set", f"{field}={entry}"]
    if name:
        words += ["--name", name]
    if backend:
        words += ["--backend", backend]
    return shlex.join(words)
