"""A study as it was when it started, with its data and models pinned. Later edits to its file change nothing."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, astuple, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

from engine.errors import InputError
from engine.evaluation.metric_registry import metric_named
from engine.files import ready_for_writing, replacing
from engine.plugins import active_plugins
from engine.validation import read_stored
from rqa_console.jobs.submit.checks import Checker
from rqa_console.jobs.submit.enqueue import lineage_for
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Definition, Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.leaving_out import check_unseen, influences_on
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.inputs import lineage_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import using_pinned
from rqa_console.workspace.record import READ_STORED_KEYS, Input, LaunchEnvironment, stored_key
from rqa_console.workspace.signature import is_signed, sign

_FORMAT = 3


@dataclass(frozen=True)
class StudySnapshot:
    """The content of a started study's definition file, from which the dispatcher queues its later runs."""

    __pydantic_config__: ClassVar = READ_STORED_KEYS

    name: str
    source: str
    text: str
    overrides: dict[str, list[Any]]
    catalog: Catalog
    launch_env: LaunchEnvironment
    abandoned: list[int] = field(default_factory=list)
    """Stopped runs that cannot be resumed, so that new ones take their place."""
    plugins: list[Input] = field(default_factory=list)
    format: int = 1
    """2 since rqa 0.3, which changed the defaults. 3 since searches stopped repeating trials."""

    @property
    def study(self) -> Study:
        return parse_study(self.name, self.text, self.source, self.overrides)

    @property
    def reported_metrics(self) -> set[str]:
        """Unlike `study`, this needs no plug-in."""
        return Definition.model_validate(parse_toml(self.text, self.source)).reported_metrics

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> Self | None:
        path = _path(workspace, name)
        try:
            snapshot = read_stored(cls, path.read_bytes(), path) if path.exists() else None
        except InputError:
            raise InputError(f"{path} is damaged. Delete it and run the study again: its runs are kept.") from None
        if snapshot and snapshot.format == 1:
            snapshot.catalog.has_previous_defaults = True
        if snapshot and snapshot.format <= 2:
            snapshot.catalog.repeats_trials = True
        return snapshot

    def write(self, workspace: Workspace) -> None:
        """Store it, signed as this user's."""
        path = _path(workspace, self.name)
        with replacing(ready_for_writing(path)) as partial:
            partial.write_text(
                json.dumps(
                    {stored_key(name): value for name, value in asdict(self).items()} | {"format": _FORMAT}, indent=2
                )
            )
        sign(workspace, self._executed, path.with_suffix(".signature"))

    def is_signed(self, workspace: Workspace) -> bool:
        return is_signed(workspace, self._executed, _path(workspace, self.name).with_suffix(".signature"))

    def using_its_plugins(self, workspace: Workspace) -> AbstractContextManager[None]:
        """Another user's study, or a copied one, can have only the plug-ins that this user has chosen."""
        if self.is_signed(workspace):
            return using_pinned(workspace, self.plugins)
        for source in self.plugins:
            if source.revision not in [plugin.sha256 for plugin in active_plugins()]:
                copy = f" Its copy is {workspace.plugins / source.revision}.py." if source.kind == "file" else ""
                raise InputError(
                    f"The study {self.name} needs the plug-in {source.name} as it was when the study started.{copy}",
                    "If you trust it, install it or list it in RQA_PLUGINS.",
                )
        return nullcontext()

    @property
    def _executed(self) -> list[object]:
        return [self.name, self.text, self.overrides, astuple(self.launch_env), list(map(astuple, self.plugins))]


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.studies / f"{name}.definition.json"


def pin(workspace: Workspace, study: Study, on_task: Callable[[str], None]) -> tuple[Catalog, list[str]]:
    """Checks every run of the study. Returns what could be pinned, and what stands in the way of running it."""
    checker = Checker(workspace, on_task)
    catalog, problems = checker.catalog, dict[str, None]()
    _keep_earlier_rules(workspace, study, catalog)

    for metric in sorted(study.ranking_metrics | study.definition.reported_metrics):
        metric_named(metric)
    for name in {one.run for stage in study.definition.stages.values() for one in stage.parents if one.run}:
        checker.pin_run(name)

    def start_behind(cell: PlannedRun | Input) -> Input:
        """A cell has no weights yet, so the model or the existing run that its line begins with stands in."""
        if isinstance(cell, Input):
            return cell
        return (
            start_behind(cell.starts[0]) if cell.starts else lineage_for(workspace, cell.spec, [], catalog).first_model
        )

    for cell in _cells_to_check(study, catalog):
        problems |= dict.fromkeys(checker.problems(cell.spec, cell.reads))
    if problems:
        return catalog, list(problems)

    # Now that the data and the models are known, so are the settings that follow from them.
    cells = _cells_to_check(study, catalog)
    for cell in cells:
        try:
            lineage = cell.lineage(start_behind, start_behind)
            if cell.root.existing_parents:
                real = lineage_of(workspace, cell.root.existing_parents)
                lineage = real if cell.root is cell else lineage._replace(first_model=real.first_model)
            checker.check_inputs(
                cell.spec, lineage, {one.fingerprint: start_behind(one) for one in cell.reads.values()}
            )
            for key, source in cell.reads.items():
                cell.spec.check_source(cell.spec.named_inputs[key].role, source.spec)
            for parent in cell.parents:
                cell.spec.check_parent(parent.spec)
        except InputError as error:
            problems[str(error)] = None
    for cell in cells if not problems and any(c.spec.leave_out for c in cells) else ():
        existing = [run for one in (cell, *cell.ancestors) for run in one.existing_parents]
        try:
            check_unseen(cell.spec, catalog, chain(influences_on(cell, catalog), checker.influences_of(existing)))
        except InputError as error:
            problems[f"In the stage {cell.stage}, {error}"] = None
    return catalog, list(problems)


def _cells_to_check(study: Study, catalog: Catalog) -> list[PlannedRun]:
    expansion = Expansion(study, catalog)
    return [*expansion.cells, *expansion.extreme_trials]


def _keep_earlier_rules(workspace: Workspace, study: Study, catalog: Catalog) -> None:
    """If an earlier rqa started this very study here, plan it as that did. Its later runs must fit its earlier ones."""
    with suppress(InputError):
        earlier = StudySnapshot.read(workspace, study.name)
        if earlier and earlier.study.asks_for_same_runs(study):
            catalog.has_previous_defaults = earlier.catalog.has_previous_defaults
            catalog.repeats_trials = earlier.catalog.repeats_trials
