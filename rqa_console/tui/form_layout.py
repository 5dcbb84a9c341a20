"""Which of a recipe's fields the form shows, and under what heading."""

from collections.abc import Collection
from typing import NamedTuple

from engine.spec import SPLITS, ReaderSpec, Spec, auto_of, fields_in_order, flag_of, needs_of, spec_class
from rqa_console.lab.drafts import BACKEND, FROM, NAME, Draft

RECIPE = "recipe"
GROUPS = ("Start", "Data", "Method", "Training", "Advanced")
# Each group's fields that are open, and then its others. What no group names is a method's own, or advanced.
_PLACES = {
    "Start": ((RECIPE, NAME, FROM, "model", "predictions"), ("preset",)),
    "Data": (
        SPLITS,
        ("limit", "shots", "holdout", "folds", "fold", "group", "leave_out", "mix", "language", "drop_overlap"),
    ),
    "Method": ((), ("loss", "frozen_share", "teacher", "adversary")),
    "Training": (
        ("epochs", "lr", "seed"),
        ("max_steps", "batch_size", "eval_every", "patience", "keep", "best_by", "eval_at_start"),
    ),
    "Advanced": ((), ("warmup", "decay", "weight_decay", "clip", "checkpoint_seconds", BACKEND)),
}


class FormRow(NamedTuple):
    """A field or, with none, its group's heading."""

    group: str
    field: str = ""
    more: tuple[str, ...] = ()
    """Of a heading, the fields that are folded away."""
    is_open: bool = False

    @property
    def key(self) -> str:
        return self.field or self.group


def fields_of(draft: Draft) -> list[str]:
    """Those that apply."""
    names = [RECIPE, NAME, FROM, *fields_in_order(spec_class(draft.recipe)), BACKEND]
    return [name for name in names if name == RECIPE or draft.applies(name)]


def rows_of(draft: Draft, opened: Collection[str], shown: Collection[str]) -> list[FormRow]:
    """A field that has a value is always shown, as are those in `shown` and those of the `opened` groups."""
    kind, rows = spec_class(draft.recipe), list[FormRow]()
    places = {name: _place(kind, name) for name in fields_of(draft)}
    for group in GROUPS:
        listed = [*_PLACES[group][0], *_PLACES[group][1]]
        own = [name for name, place in places.items() if place[0] == group]
        own.sort(key=lambda name: listed.index(name) if name in listed else -1)
        seen = [n for n in own if group in opened or places[n][1] or draft.text(n) or n in shown]
        if own:
            rows.append(FormRow(group, more=tuple(name for name in own if name not in seen), is_open=group in opened))
            rows += [FormRow(group, name) for name in seen]
    return rows


def _place(kind: type[Spec], name: str) -> tuple[str, bool]:
    """Its group, and whether it is open. One that a flag's value brings into play is."""
    needs = needs_of(kind, name) if name in kind.model_fields else None
    # A field that rqa chooses may bring another into play without the user having asked for anything.
    is_called_for = bool(needs and flag_of(kind, name) and not auto_of(kind, needs.field))
    for group, (first, others) in _PLACES.items():
        if name in (*first, *others):
            return group, name in first or is_called_for
    return ("Advanced", False) if name in ReaderSpec.model_fields else ("Method", bool(flag_of(kind, name)))
