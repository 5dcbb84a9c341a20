"""Formatting runs' settings, and finding those that differ between runs."""

from collections.abc import Sequence
from typing import Any

from engine.errors import InputError
from engine.spec import fields_in_order, stored_spec
from engine.validation import did_you_mean
from rqa_console.analysis.lineage import Settings
from rqa_console.workspace.run import Run


def format_setting(value: Any) -> str:
    """A setting's value as a user would type it. None is the empty string."""
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return "+".join(map(format_setting, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value)


def differing_settings(settings_by_run: Sequence[Settings]) -> list[str]:
    """The names of the settings whose values differ among the runs that have them."""
    names = dict.fromkeys(name for settings in settings_by_run for name in settings)
    return [name for name in names if _values_differ(name, settings_by_run)]


def _values_differ(name: str, settings_by_run: Sequence[Settings]) -> bool:
    """Whether the runs that have this setting disagree on it.

    A setting such as "train content" or "model revision" is a hash of what the field `train` or `model` names. It
    counts only where one name has two hashes, since different names are already reported under the field itself.
    """
    with_setting = [settings for settings in settings_by_run if name in settings]
    field = name.removesuffix(" content").removesuffix(" revision")
    field_values = {settings[field] for settings in with_setting}
    if field == name:
        return len(field_values) > 1
    values_with_hashes = {(settings[field], settings[name]) for settings in with_setting}
    return len(values_with_hashes) > len(field_values)


def field_among(typed: str, settings_by_run: Sequence[Settings]) -> str:
    """The name of the setting that a user typed, such as `max_length` for "Max-Length". Raises if no run has it."""
    name = typed.strip().lower().replace("-", "_")
    known_names = {known for settings in settings_by_run for known in settings}
    if name in known_names:
        return name
    hint = did_you_mean(name, known_names)
    if not hint:
        hint = f"They differ in: {', '.join(differing_settings(settings_by_run)) or 'nothing'}."
    raise InputError(f"None of these runs has a setting {typed!r}. {hint}")


def spec_rows(run: Run) -> list[tuple[str, str]]:
    """The name and value of each field that affects a run.

    Fields that rqa chose or that differ from the recipe's default come first, followed by the reason or the default.
    """
    spec = stored_spec(run.spec)
    spec_type = type(spec)
    changed_rows = []
    default_rows = []
    for name in fields_in_order(spec_type):
        if not spec.uses(name):
            continue
        value = format_setting(getattr(spec, name))
        default = format_setting(spec_type.model_fields[name].default)
        reason = run.resolved.get(name)  # Why rqa chose the value, if it did.
        if reason:
            changed_rows.append((name, f"{value or 'none'}  ({reason})"))
        elif not value and (not default or name == "model"):
            continue  # The field is unset. A run that starts from a parent has no model of its own.
        elif value == default:
            default_rows.append((name, value))
        elif default:
            changed_rows.append((name, f"{value or 'none'}  (default {default})"))
        else:
            changed_rows.append((name, value))
    return changed_rows + default_rows
