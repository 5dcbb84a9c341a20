"""A run that is still being typed: which fields apply, what is wrong with each, and what it would queue."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from engine.data.io.sources import holds_data, names_the_benchmark
from engine.errors import InputError
from engine.model.source import is_folder
from engine.spec import SPLITS, auto_of, field_problem, needs_of, spec_class
from engine.spec.neutral import preset_values
from rqa_console.datasets.files import data_paths
from rqa_console.jobs.submit.backend_choice import backend_named, choose_backend
from rqa_console.jobs.submit.checks import Checker
from rqa_console.jobs.submit.sweeps import pinned_sweep_cells, sweep_cells
from rqa_console.reports.render.text import rough_duration
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.field_parsing import (
    Typed,
    as_typed,
    default_as_typed,
    parse_axes,
    run_command,
    swept_values,
    typed_fields,
)
from rqa_console.workspace.inputs import first_model_of
from rqa_console.workspace.pace import Paces, total_seconds
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input, checked_name
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.views import ListedRun, Run

FROM, NAME, BACKEND = LAUNCH_FIELDS = "from", "name", "backend"
NO_DATA = "none"
_DEEPEST_DATA_FOLDER = 3
_MAX_CHOICES = 2000
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".json.gz", ".jsonl.gz", ".csv.gz")


def split_list(text: str) -> list[str]:
    """An entry that holds a comma is in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [entry.strip() for row in rows for entry in row if entry.strip()]


def join_list(entries: Sequence[str]) -> str:
    return ", ".join('"{}"'.format(entry.replace('"', '""')) if {",", '"'} & set(entry) else entry for entry in entries)


@dataclass(frozen=True)
class Draft:
    """The text in each box of the form."""

    recipe: str
    texts: Mapping[str, str] = field(default_factory=dict)
    """By field, `LAUNCH_FIELDS` among them. An empty text leaves the default."""

    @classmethod
    def like(cls, run: Run) -> "Draft":
        kind = spec_class(run.recipe)
        texts = {
            name: value if isinstance(value, str) else join_list(value) or NO_DATA
            for name, value in typed_fields(run).items()
        }
        needless = [name for name in (*SPLITS, "seed") if name in texts and texts[name] == default_as_typed(kind, name)]
        if "train" not in needless:  # Beside one's own training data, an empty val would mean a hold-out.
            needless = [name for name in needless if name != "val"]
        changed = {name: text for name, text in texts.items() if name not in needless}
        changed |= {name: texts[name] for name in kind.dependent_defaults(run.spec) if name in texts}
        parents = join_list([str(parent.id or parent.uuid) for parent in run.record.parents])
        return cls(run.recipe, changed | {FROM: parents} | ({BACKEND: "slurm"} if run.job else {}))

    @classmethod
    def after(cls, parent: ListedRun) -> "Draft":
        """Fine-tuning it. On the benchmark that means the out-of-domain data, and elsewhere the parent's own."""
        spec = parent.spec
        texts = {FROM: str(parent.id)}
        if not all(names_the_benchmark(entry) for split in SPLITS for entry in spec.get(split, ())):
            texts |= {split: join_list(spec[split]) for split in SPLITS if spec.get(split)}
        if spec.get("leave_out"):
            texts["leave_out"] = spec["leave_out"]
        if not spec.get("train") and "val" in texts:  # It was only scored on that data, so part of it can be learned.
            texts["train"] = texts.pop("val")
        return cls("finetune", texts)

    @classmethod
    def on(cls, entries: Sequence[str]) -> "Draft":
        """Training on some data. Folders named val and test are used so; without val, part of it is held out."""
        train = [entry for entry in entries if Path(entry).name not in SPLITS[1:]]
        if not train:
            return cls("finetune", {"train": join_list(entries)})
        texts = {split: join_list([entry for entry in entries if Path(entry).name == split]) for split in SPLITS[1:]}
        return cls("finetune", texts | {"train": join_list(train)})

    def placeholder(self, name: str) -> str:
        """What an empty box shows: the field's default, or `auto` if that is chosen at the launch."""
        kind = spec_class(self.recipe)
        dependent = kind.dependent_defaults(self.typed)
        preset = preset_values(kind, self.text("preset"))
        if name in SPLITS and name in dependent:
            return ", ".join(dependent[name])
        if name in preset:
            return as_typed(preset[name])
        has_own_data = not all(map(names_the_benchmark, split_list(self.text("train"))))
        if name == "val" and has_own_data and kind.is_scored:
            return "a held-out part of train"
        if auto_of(kind, name) or (name == "val" and self.parents and "train" not in kind.model_fields):
            return "auto"
        return default_as_typed(kind, name)

    def text(self, name: str) -> str:
        return self.texts.get(name, "").strip()

    @property
    def parents(self) -> list[str]:
        return split_list(self.text(FROM))

    @property
    def lacks_a_start(self) -> bool:
        return self.applies("model") and not (self.text("model") or default_as_typed(spec_class(self.recipe), "model"))

    def applies(self, name: str) -> bool:
        kind = spec_class(self.recipe)
        if name in kind.unused_fields or (name == FROM and "model" in kind.unused_fields):
            return False
        if name not in kind.model_fields:
            return name in LAUNCH_FIELDS
        if name == "model":
            return not self.parents and not kind.joins_parents
        if (needs := needs_of(kind, name)) is None:
            return True
        values = set(split_list(self.text(needs.field) or default_as_typed(kind, needs.field)))
        if needs.field == "keep" and not self.text("keep"):  # It is chosen at the launch, and may be `best`.
            return True
        return bool(values & set(needs.values) if needs.values else values - {"none"})

    @property
    def typed(self) -> Typed:
        names = [name for name in self.texts if self.text(name) and self.applies(name) and name not in LAUNCH_FIELDS]
        return {
            name: [entry for entry in split_list(self.text(name)) if entry != NO_DATA]
            if name in SPLITS
            else ",".join(swept_values(name, self.text(name)))
            for name in names
        }

    @property
    def axes(self) -> dict[str, list[Any]]:
        return parse_axes(list(self.typed.items()), [])

    @property
    def command(self) -> str:
        return run_command(spec_class(self.recipe), self.typed, self.parents, self.text(NAME), self.text(BACKEND))


@dataclass(frozen=True)
class Review:
    errors: Mapping[str, str]
    """By field. One that belongs to no single field is under the empty name."""
    runs: int = 0


def review(workspace: Workspace, draft: Draft, find_runs: Callable[[Sequence[str]], Sequence[RunFolder]]) -> Review:
    """The quick checks. Reading the data and fetching the model wait for the launch."""
    kind, axes, errors = spec_class(draft.recipe), draft.axes, {}

    def check(name: str, attempt: Callable[[], object]) -> None:
        try:
            attempt()
        except InputError as error:
            errors[name] = str(error)

    for name, values in axes.items():
        if problem := next(filter(None, (field_problem(kind, name, value) for value in values)), None):
            errors[name] = problem
    if draft.lacks_a_start:
        errors["model"] = f"Choose a model, or a run in {FROM}. Enter lists some."
    checker = Checker(workspace, lambda task: None)
    parents: list[Input] = []
    check(FROM, lambda: parents.extend(map(checker.pin_parent, find_runs(draft.parents))))
    check(NAME, lambda: checked_name(draft.text(NAME) or draft.recipe))
    check(BACKEND, lambda: choose_backend(workspace, draft.text(BACKEND)))
    cells: list[PlannedRun] = []
    if not errors:
        check("", lambda: cells.extend(sweep_cells(draft.recipe, axes, checker.catalog, parents, None)))
    for split in kind.model_fields.keys() & SPLITS:
        entries = cells[0].spec.data[split] if cells else axes.get(split, [()])[0]
        check(split, partial(data_paths, workspace, entries))
    return Review(errors, 0 if errors else len(cells))


def cost(workspace: Workspace, draft: Draft, parents: Sequence[RunFolder], paces: Paces) -> str:
    checker = Checker(workspace, lambda task: None)
    cells = pinned_sweep_cells(checker, draft.recipe, draft.axes, parents, with_models=False)
    backend, estimates = backend_named(workspace, draft.text(BACKEND)), []
    for cell in cells:
        model = first_model_of(workspace, parents[0]) if parents else (cell.spec.model or "").partition("@")[0]
        model = workspace.portable(Path(model).expanduser()) if not parents and is_folder(model) else model
        encoders = [parent.record.encoders for parent in parents]
        if not (work := checker.catalog.workload(cell.spec, model, encoders)):
            return ""
        estimates.append(paces.estimate(work, backend))
    steps, seconds = sum(estimate.steps for estimate in estimates), total_seconds(estimates)
    parts = [f"{steps:,} steps" * bool(steps), rough_duration(seconds) if seconds else ""]
    said = [f"About {' and '.join(filter(None, parts))}{' in all' * (len(cells) > 1)}."] * any(parts)
    said += ["This model has not been timed here."] * (seconds is None)
    said += ["Most of it is evaluating: raise eval_every."] * bool(steps and estimates[0].evaluating > 0.5)
    return " ".join(said)


def data_choices(workspace: Workspace) -> list[str]:
    """The workspace's folders of data files, each followed by its files."""

    def under(folder: Path, depth: int) -> Iterator[Path]:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        files = [entry for entry in entries if entry.is_file() and holds_data(entry)]
        yield from [folder, *files] if files and depth else files
        for inner in entries if depth < _DEEPEST_DATA_FOLDER else ():
            yield from under(inner, depth + 1) if inner.is_dir() else ()

    found = (str(path.relative_to(root)) for root in workspace.data_roots if root.is_dir() for path in under(root, 0))
    return list(islice(chain(_beside_the_runs(workspace, workspace.root, 0), found), _MAX_CHOICES))


def _beside_the_runs(workspace: Workspace, folder: Path, depth: int) -> Iterator[str]:
    """A workspace is often a project's or a home folder, so it goes by suffixes, and not deep down."""
    with suppress(OSError):
        entries = sorted(entry for entry in islice(folder.iterdir(), _MAX_CHOICES) if not entry.name.startswith("."))
        files = [entry for entry in entries if entry.name.lower().endswith(_DATA_SUFFIXES) and holds_data(entry)]
        if "config.json" not in (file.name for file in files):  # That is a model.
            yield from (str(path.relative_to(workspace.root)) for path in [*[folder] * bool(files and depth), *files])
        for inner in entries if depth < 2 else ():
            if inner.is_dir() and inner not in (workspace.runs, workspace.datasets):
                yield from _beside_the_runs(workspace, inner, depth + 1)
