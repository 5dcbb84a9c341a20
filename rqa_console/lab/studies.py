"""Planning, running and reporting studies. `overrides` gives fields their values, as `--set` does."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.queue import Queue
from rqa_console.lab.reports import Reports
from rqa_console.workspace.study_progress import StudyProgress, read_progress, started_studies
from rqa_console.workspace.views import Graded, Run

if TYPE_CHECKING:
    from rqa_console.jobs.submit.study_snapshot import StudySnapshot
    from rqa_console.studies.definition import Study
    from rqa_console.studies.planning import Plan
    from rqa_console.studies.report import Report

Overrides = Mapping[str, Any] | None


class Studies(Queue, Reports):
    def studies(self) -> dict[str, StudyProgress]:
        """Those that have been started here."""
        return started_studies(self.workspace)

    def known_studies(self) -> dict[str, str]:
        """By name, what to type for each study that is bundled, in a file here, or was started here."""
        from rqa_console.studies.sources import BUNDLED, bundled_names, name_of, study_files

        known = {name: name for name in bundled_names()}
        known |= {name_of(path): str(path) for path in study_files(self.workspace.root)}
        for name in self.studies():
            if (fixed := self._fixed(name)) and Path(fixed.source).parts[-3:-1] != BUNDLED.parts[-2:]:
                known[name] = fixed.source
        return known

    def plan_study(self, study: str | Path, overrides: Overrides = None) -> "Plan":
        """What `run_study` would do. For a study under way, with no overrides, what it is doing."""
        from rqa_console.jobs.study_runner import StudyRunner
        from rqa_console.jobs.submit.study_snapshot import pin

        if not overrides and (fixed := self._fixed(study)) and read_progress(self.workspace, fixed.name).active:
            return self.started_plan(study)
        read = self._read(study, overrides)
        catalog, problems = pin(self.workspace, read, self._on_task)
        if problems:
            self._warn("\n".join(["It cannot run yet.", *problems]))
        return StudyRunner(self.workspace).plan(read, catalog, [])

    def started_plan(self, study: str | Path) -> "Plan":
        """The study as it was last started. Its tables follow its file, for as long as its runs do."""
        from rqa_console.jobs.study_runner import StudyRunner

        if (fixed := self._fixed(study)) is None:
            raise InputError(f"No study {str(study)!r} has been started in {self.workspace.root}.")
        started = fixed.study
        with suppress(InputError):
            if (current := self._read(fixed.source, fixed.overrides)).asks_for_same_runs(started):
                started = current
            else:
                self._warn(f"{fixed.source} has changed since the study started. This is the study as it was then.")
        return StudyRunner(self.workspace).plan(started, fixed.catalog, fixed.abandoned)

    def run_study(self, study: str | Path, overrides: Overrides = None, backend: str | None = None) -> list[Run]:
        """Queue what is missing and resume what has stopped. Returns those runs; the dispatcher adds later ones."""
        from rqa_console.jobs.study_runner import StudyRunner
        from rqa_console.studies.demo_data import write_demo_data
        from rqa_console.studies.sources import BUNDLED

        self.runs(ids=[0])  # Refuses a database from a newer version before anything is written.
        read = self._read(study, overrides)
        if Path(read.source) == (BUNDLED / "demo.toml").resolve():
            write_demo_data(self.workspace.bundled_data)
        return self.find(StudyRunner(self.workspace).start(read, backend, self._on_task))

    def wait_for_study(self, study: str | Path) -> "Plan":
        for _ in self.follow([], studies=[self.started_plan(study).study.name]):
            pass
        return self.started_plan(study)

    def cancel_study(self, study: str | Path) -> list[Run]:
        """Stop the study and ask its runs to stop. `run_study` goes on with it."""
        from rqa_console.jobs.study_runner import StudyRunner
        from rqa_console.studies.sources import name_of

        if (name := name_of(study)) not in self.studies():
            raise InputError(f"No study {name!r} has been started in {self.workspace.root}.")
        return self.find(StudyRunner(self.workspace).cancel(name))

    def report_study(self, study: str | Path, overrides: Overrides = None) -> "Report":
        """From whatever has finished. With no overrides, it takes those that the study was last started with."""
        return self.report(self.current_plan(study, overrides))

    def current_plan(self, study: str | Path, overrides: Overrides = None) -> "Plan":
        """As it was last started, if it was, and with these overrides."""
        fixed = self._fixed(study)
        as_started = fixed and (not overrides or _as_axes(overrides) == fixed.overrides)
        return self.started_plan(study) if as_started else self.plan_study(study, overrides)

    def report(self, plan: "Plan") -> "Report":
        from rqa_console.studies.report import report

        everything = self._by_id()

        def grade(ids: Sequence[int], decoder: str | None, winners: Mapping[int, Sequence[int]]) -> list[Graded]:
            return self._graded([everything.get(i) or self.run(i) for i in ids], everything, None, decoder, winners)

        seconds = {run.id: run.ended - run.started for run in everything.values() if run.ended and run.started}
        return report(plan, grade, seconds)

    def _fixed(self, study: str | Path) -> "StudySnapshot | None":
        """None also if the name was last started from another file, which is then another study."""
        from rqa_console.jobs.submit.study_snapshot import StudySnapshot
        from rqa_console.studies.sources import find_study, name_of

        fixed = StudySnapshot.read(self.workspace, name_of(study)) if name_of(study) in self.studies() else None
        if fixed and str(study) != fixed.name and (path := find_study(str(study), self.workspace.root)):
            other_file = str(path) != fixed.source and Path(fixed.source).exists()
            return None if other_file else replace(fixed, source=str(path))
        return fixed

    def _read(self, study: str | Path, overrides: Overrides) -> "Study":
        from rqa_console.studies.sources import read_study

        return read_study(str(study), self.workspace.root, _as_axes(overrides))


def _as_axes(overrides: Overrides) -> dict[str, list[Any]]:
    from pydantic_core import to_jsonable_python

    from rqa_console.studies.definition import as_axes

    return as_axes(to_jsonable_python(overrides or {}))
