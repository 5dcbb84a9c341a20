"""A study as it was when it started, with its data and models pinned. Later edits to its file change nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from engine.errors import InputError
from engine.files import replacing
from rqa_console.jobs.submit.checks import Checker
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.cells import Cell
from rqa_console.studies.definition import Study, parse_study
from rqa_console.studies.expansion import Expansion
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import LaunchEnvironment


@dataclass(frozen=True)
class StudySnapshot:
    name: str
    source: str
    text: str
    overrides: dict[str, list[Any]]
    catalog: Catalog
    setting: LaunchEnvironment
    abandoned: list[int] = field(default_factory=list)
    """Stopped runs that cannot be resumed, so that new ones take their place."""

    @property
    def study(self) -> Study:
        return parse_study(self.name, self.text, self.source, self.overrides)

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> Self | None:
        path = _path(workspace, name)
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError:
            raise InputError(f"{path} is damaged. Delete it and run the study again: its runs are kept.") from None

    def write(self, workspace: Workspace) -> None:
        workspace.studies.mkdir(parents=True, exist_ok=True)
        with replacing(_path(workspace, self.name)) as partial:
            partial.write_bytes(TypeAdapter(StudySnapshot).dump_json(self, indent=2))


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.studies / f"{name}.definition.json"


def pin(workspace: Workspace, study: Study, on_task: Callable[[str], None]) -> tuple[Catalog, list[str]]:
    """Checks every run of the study. Returns what could be pinned, and what stands in the way of running it."""
    checker = Checker(workspace, on_task)
    problems: dict[str, None] = {}
    for cell in Expansion(study, Catalog()).cells:
        problems |= dict.fromkeys(checker.problems(cell.spec, inherited_model=_root(cell).spec.model))
    return checker.catalog, list(problems)


def _root(cell: Cell) -> Cell:
    return _root(cell.parents[0]) if cell.parents else cell
