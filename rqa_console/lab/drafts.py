"""A run that is still being typed into the console's form: its texts, which fields apply, and what they mean."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.data.io.sources import names_the_benchmark
from engine.spec import SPLITS, auto_rule_of, prerequisite_of, spec_class
from engine.spec.neutral import preset_values
from rqa_console.workspace.field_parsing import (
    Typed,
    as_typed,
    default_as_typed,
    parse_axes,
    run_command,
    swept_values,
    typed_fields,
)
from rqa_console.workspace.run import Run

FROM = "from"
NAME = "name"
BACKEND = "backend"
LAUNCH_FIELDS = (FROM, NAME, BACKEND)
"""The form's boxes that are not fields of a spec."""
NO_DATA = "none"
"""The text for a split with no data. An empty box would mean the default data."""
_SCORED_SPLITS = ("val", "test")


def split_list(text: str) -> list[str]:
    """Split a box's text at its commas. An entry that holds a comma is in double quotes, as in CSV."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    entries = [entry.strip() for row in rows for entry in row]
    return [entry for entry in entries if entry]


def join_list(entries: Sequence[str]) -> str:
    """Join entries with commas, quoted where needed so that `split_list` gives them back."""
    return ", ".join(_quote_if_needed(entry) for entry in entries)


def _quote_if_needed(entry: str) -> str:
    """Quote an entry as CSV does, if it holds a comma or a double quote."""
    if "," not in entry and '"' not in entry:
        return entry
    escaped = entry.replace('"', '""')
    return f'"{escaped}"'


@dataclass(frozen=True)
class Draft:
    """The text in each box of the form."""

    recipe: str
    texts: Mapping[str, str] = field(default_factory=dict)
    """By field, `LAUNCH_FIELDS` among them. An empty text leaves the default."""

    @classmethod
    def like(cls, run: Run) -> "Draft":
        """A draft (the form for a new run) that repeats `run`. Its data and seed stay empty if at their defaults."""
        spec_type = spec_class(run.recipe)
        all_texts = {}  # The text for each field's box in the form.
        for name, value in typed_fields(run).items():
            if isinstance(value, str):
                all_texts[name] = value
            else:
                all_texts[name] = join_list(value) or NO_DATA

        at_default = {
            name
            for name in (*SPLITS, "seed")
            if name in all_texts and all_texts[name] == default_as_typed(spec_type, name)
        }
        # With the user's own training data, an empty val means a held-out part of that data, so val must be filled in.
        if "train" not in at_default:
            at_default.discard("val")
        texts = {name: text for name, text in all_texts.items() if name not in at_default}
        # Some fields change another's default: with `folds`, val defaults to the training data. Fill those in too.
        for name in spec_type.dependent_defaults(run.spec):
            if name in all_texts:
                texts[name] = all_texts[name]

        texts[FROM] = join_list([str(parent.id or parent.uuid) for parent in run.record.parents])
        if run.job:  # Only a run on Slurm has a job id.
            texts[BACKEND] = "slurm"
        return cls(run.recipe, texts)

    @classmethod
    def after(cls, parent: Run) -> "Draft":
        """A draft that fine-tunes a run's model further.

        It uses the run's own data or, if that is all from the MRQA benchmark, the default: the out-of-domain data.
        """
        spec = parent.spec
        texts = {FROM: str(parent.id)}
        entries = [entry for split in SPLITS for entry in spec.get(split, ())]
        if not all(names_the_benchmark(entry) for entry in entries):
            texts |= {split: join_list(spec[split]) for split in SPLITS if spec.get(split)}
        if spec.get("leave_out"):  # The data set that the parent kept out of training, to be tested on.
            texts["leave_out"] = spec["leave_out"]
        if not spec.get("train") and "val" in texts:  # The parent was only scored, so its data can be trained on.
            texts["train"] = texts.pop("val")
        return cls("finetune", texts)

    @classmethod
    def on(cls, entries: Sequence[str]) -> "Draft":
        """A draft (the form for a new run) that fine-tunes on the files and folders in `entries`.

        Those named val or test fill these splits, and the rest is trained on. If there is no rest, all are trained on.
        """
        train_entries = [entry for entry in entries if Path(entry).name not in _SCORED_SPLITS]
        if not train_entries:
            return cls("finetune", {"train": join_list(entries)})
        texts = {}
        for split in _SCORED_SPLITS:
            texts[split] = join_list([entry for entry in entries if Path(entry).name == split])
        texts["train"] = join_list(train_entries)
        return cls("finetune", texts)

    def placeholder(self, name: str) -> str:
        """What a field's empty box shows: its default, given the other boxes, or `auto` if that is chosen at launch."""
        spec_type = spec_class(self.recipe)
        # The defaults that other fields change: with `folds`, val defaults to the training data.
        dependent_defaults = spec_type.dependent_defaults(self.typed)
        # A preset, such as "paper", is a named set of other defaults.
        preset = preset_values(spec_type, self.text("preset"))
        if name in SPLITS and name in dependent_defaults:
            return ", ".join(dependent_defaults[name])
        if name in dependent_defaults:
            return as_typed(dependent_defaults[name])
        if name in preset:
            return as_typed(preset[name])
        if name == "val":
            has_own_data = not all(names_the_benchmark(entry) for entry in split_list(self.text("train")))
            if has_own_data and spec_type.is_scored:
                return "a held-out part of train"
            if self.parents and "train" not in spec_type.model_fields:  # It takes its parent's val data.
                return "auto"
        if auto_rule_of(spec_type, name):  # rqa has a rule for choosing this field's value.
            return "auto"
        return default_as_typed(spec_type, name)

    def text(self, name: str) -> str:
        return self.texts.get(name, "").strip()

    @property
    def parents(self) -> list[str]:
        """The ids or names of the runs to start from."""
        return split_list(self.text(FROM))

    @property
    def lacks_a_model(self) -> bool:
        """Whether the run needs a model, and has none: no typed one, no default and no parent run."""
        # The model field does not apply if the recipe uses no model, or takes a parent run's.
        if not self.applies("model") or self.text("model"):
            return False
        return not default_as_typed(spec_class(self.recipe), "model")

    def applies(self, name: str) -> bool:
        """Whether the form's field `name` has an effect, given the recipe and what is typed in the other fields."""
        spec_type = spec_class(self.recipe)
        # `FROM` names the parent runs, whose weights only a recipe that has weights can start from.
        if name in spec_type.unused_fields or (name == FROM and not spec_type.keeps_weights):
            return False
        if name not in spec_type.model_fields:
            return name in LAUNCH_FIELDS  # The parents, the name and the back end, which are not part of a spec.
        if name == "model":  # The model comes from the parents if there are any, or if the recipe combines runs.
            return not self.parents and not spec_type.joins_parents

        prerequisite = prerequisite_of(spec_type, name)  # The other field that switches this one on, if any.
        if prerequisite is None:
            return True
        if auto_rule_of(spec_type, prerequisite.field) and not self.text(prerequisite.field):
            # rqa may yet switch it on at launch, as by choosing keep=best.
            return True
        values = split_list(self.text(prerequisite.field) or default_as_typed(spec_type, prerequisite.field))
        if prerequisite.values:  # Only these values switch it on. If none are listed, any value but "none" does.
            return any(value in prerequisite.values for value in values)
        return any(value != "none" for value in values)

    @property
    def typed(self) -> Typed:
        """The form's settings, as they would be typed on the command line.

        It leaves out fields that are empty or have no effect, and the `LAUNCH_FIELDS`: parents, name and back end.
        """
        fields: dict[str, str | list[str]] = {}
        for name in self.texts:
            text = self.text(name)
            if not text or name in LAUNCH_FIELDS or not self.applies(name):
                continue
            if name in SPLITS:
                fields[name] = [entry for entry in split_list(text) if entry != NO_DATA]
            else:
                fields[name] = ",".join(swept_values(name, text))
        return fields

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The list of values for each filled field. More than one value makes a sweep."""
        return parse_axes(list(self.typed.items()), [])

    @property
    def command(self) -> str:
        """The `rqa run` command that queues the same runs."""
        return run_command(spec_class(self.recipe), self.typed, self.parents, self.text(NAME), self.text(BACKEND))


@dataclass(frozen=True)
class Review:
    """The result of checking a draft."""

    errors: Mapping[str, str]
    """By field. An error that belongs to no single field is under the empty name."""
    runs: int = 0
    """How many runs the draft would queue, which is 0 if it has errors."""
