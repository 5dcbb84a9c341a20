"""Starting, carrying on and stopping a study."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pydantic_core import to_jsonable_python

from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import discard
from engine.plugins import active_plugins
from engine.run_files import WEIGHTS
from engine.spec import plugins_of
from rqa_console.jobs.launch import cancel_runs, ensure_dispatcher
from rqa_console.jobs.submit.backend_choice import choose_backend
from rqa_console.jobs.submit.enqueue import enqueue_all, new_record, requeue
from rqa_console.jobs.submit.study_snapshot import StudySnapshot, pin
from rqa_console.machine.environment import current_environment
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.studies.planning import STOPPED, Known, Plan
from rqa_console.studies.stored_plan import StoredPlan, plan_path
from rqa_console.studies.val_score import val_score
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import needed_runs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import pin_plugin
from rqa_console.workspace.record import KEEP_TAG, Input, RunRecord, StudyPlacement
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import StudyProgress, read_progress, started_studies, write_progress


class StudyRunner:
    """Applies a study's plan to the workspace: queues the runs that are ready, and drops weights if it says so."""

    def __init__(self, workspace: Workspace, scan: FolderScan | None = None) -> None:
        self._workspace, self._scan = workspace, scan or FolderScan(workspace)
        self._scores: dict[tuple[str, str], float] = {}
        self._warnings_by_uuid: dict[str, set[str]] = {}

    def plan(self, study: Study, catalog: Catalog, abandoned: list[int], stored: StoredPlan | None = None) -> Plan:
        self._scan.refresh()
        return Plan(study, catalog, self._known(study.name, abandoned), stored)

    def start(self, study: Study, backend: str | None, on_task: Callable[[str], None]) -> list[int]:
        """Returns the runs that it queued, new or resumed."""
        workspace = self._workspace
        setting = current_environment(workspace, choose_backend(workspace, backend))
        catalog, problems = pin(workspace, study, on_task)
        if problems:
            raise InputError(problems[0])
        overrides = to_jsonable_python(study.overrides)
        used = dict.fromkeys(plugin for cell in Expansion(study, catalog).cells for plugin in plugins_of(cell.spec))
        for plugin in active_plugins():  # The dispatcher ranks the runs, and so needs their metrics too.
            if not study.ranking_metrics.isdisjoint(plugin.tables["METRICS"]):
                used[plugin] = None
        plugins = [pin_plugin(workspace, plugin) for plugin in used]
        snapshot = StudySnapshot(study.name, study.source, study.text, overrides, catalog, setting, plugins=plugins)
        with workspace.locked():
            earlier = StudySnapshot.read(workspace, study.name) if read_progress(workspace, study.name).active else None
            if earlier and not _same_runs(earlier, snapshot):
                raise InputError(
                    f"The study {study.name} is under way with another definition, flags, data or plug-in. "
                    f"`rqa watch` follows it, and `rqa study cancel {study.name}` stops it."
                )
            resumable, abandoned = self._sort_stopped(study, catalog)
            plan_path(workspace, study.name).unlink(missing_ok=True)
            replace(snapshot, abandoned=abandoned).write(workspace)
            write_progress(workspace, study.name, StudyProgress(active=True))
            resumed = [run.id for run in resumable if requeue(workspace, run, setting.backend)]
            queued = resumed + self.advance(study.name)
        if read_progress(workspace, study.name).active:
            ensure_dispatcher(workspace)
        return queued

    def advance(self, name: str) -> list[int]:
        """Drop the weights that have lost, queue the runs whose turn has come, and note when nothing is left."""
        workspace = self._workspace
        with workspace.locked():
            progress = read_progress(workspace, name)
            if not progress.active:
                return []
            try:
                if (snapshot := StudySnapshot.read(workspace, name)) is None:
                    raise InputError("Its stored definition is gone.")
                if not snapshot.is_signed(workspace):
                    return []
                with snapshot.using_its_plugins(workspace):
                    plan = self.plan(snapshot.study, snapshot.catalog, snapshot.abandoned)
                    self._drop_weights(plan)  # Before anything is written, since the disk may be full.
                    StoredPlan.of(plan.layout).write(workspace, name)
                    records = [self._record(snapshot, plan, planned.cell) for planned in plan.having("ready")]
                    queued = [run.id for run in enqueue_all(workspace, records)]
            except InputError as error:
                write_progress(workspace, name, replace(progress, active=False, error=str(error)))
                return []
            existing = {run for planned in plan.cells.values() for run in (planned.run, planned.result) if run}
            outside = {start.run for cell in plan.cells for start in cell.existing_parents if start.run}
            kept = sorted(plan.run_ids(plan.weights_to_keep()) | outside)
            progress = StudyProgress(
                plan.can_go_on,
                sorted([*existing, *queued]),
                kept,
                len(plan.having("waiting")),
                complete=plan.is_complete,
                stopped_runs=[planned.run for planned in plan.having(*STOPPED) if planned.run],
                blocked=len(plan.having("blocked")),
            )
            write_progress(workspace, name, progress)
        return queued

    def cancel(self, name: str) -> list[int]:
        with self._workspace.locked():
            progress = read_progress(self._workspace, name)
            # The user has given it up, so it no longer counts as failed.
            progress = replace(progress, active=False, error=None, damaged=False, stopped_runs=[], blocked=0)
            write_progress(self._workspace, name, progress)
            self._scan.refresh()
            own = [run for run in self._scan.having(*ACTIVE) if _belongs(run, name)]
            cancel_runs(self._workspace, own)
        return [run.id for run in own]

    def _known(self, name: str, abandoned: list[int]) -> Iterator[Known]:
        """Any finished or active run can serve. A stopped one blocks only the study that queued it."""
        for run_id, run in self._scan.runs.items():
            status = self._scan.statuses[run_id]
            if status == "done":
                yield Known(
                    run_id,
                    run.record.fingerprint,
                    status,
                    run.has_weights,
                    partial(self._score, run),
                    partial(self._warnings, run),
                )
            elif status in ACTIVE or (_belongs(run, name) and run_id not in abandoned):
                diverged = status == "failed" and getattr(run.last_event(), "diverged", False)
                yield Known(run_id, run.record.fingerprint, status, diverged=diverged)

    def _score(self, run: RunFolder, metric: str) -> float:
        if (run.record.uuid, metric) not in self._scores:
            self._scores[run.record.uuid, metric] = val_score(run, metric)
        return self._scores[run.record.uuid, metric]

    def _warnings(self, run: RunFolder) -> set[str]:
        if run.record.uuid not in self._warnings_by_uuid:
            self._warnings_by_uuid[run.record.uuid] = {warning["kind"] for warning in run.warnings()}
        return self._warnings_by_uuid[run.record.uuid]

    def _sort_stopped(self, study: Study, catalog: Catalog) -> tuple[list[RunFolder], list[int]]:
        """A stopped run is resumed, unless its inputs or its files are no longer where it left them."""
        plan, runs = self.plan(study, catalog, []), self._scan.runs
        queued = (runs[planned.run or 0] for planned in plan.having("queued"))
        resumable, abandoned = [run for run in queued if _belongs(run, study.name)], []  # They may be stranded.
        for planned in plan.having(*STOPPED):
            run, spec = runs[planned.run or 0], planned.cell.spec
            inputs_ready = all(i in runs and runs[i].has_weights for i in needed_runs(self._workspace, [run]))
            if inputs_ready and (run.record.data, run.record.model) == (catalog.data_of(spec), catalog.model_of(spec)):
                resumable.append(run)
            else:
                twins = plan.run_ids([planned.cell.fingerprint])
                abandoned += [twin for twin in twins if self._scan.statuses[twin] in STOPPED]
        return resumable, abandoned

    def _record(self, snapshot: StudySnapshot, plan: Plan, cell: PlannedRun) -> RunRecord:
        runs = self._scan.runs
        ids = [(plan.cells[start] if isinstance(start, PlannedRun) else start).run or 0 for start in cell.starts]
        for gone in set(ids) - runs.keys():
            raise InputError(f"Run {gone}, which it starts from, has been deleted.")
        parents = [runs[run_id] for run_id in ids]
        winners = [runs[run_id].record.uuid for run_id in plan.winners_behind(cell)]
        place = StudyPlacement(snapshot.name, cell.stage, to_jsonable_python(cell.labels), winners, cell.trial)
        read = {key: runs[plan.cells[source].run or 0] for key, source in cell.reads.items()}
        named = {
            Catalog.key([cell.spec.named_inputs[key].kind, str(run.id)]): Input(
                "run", run.record.uuid, run.record.fingerprint, run.id
            )
            for key, run in read.items()
        }
        spec = cell.spec.model_copy(update={key: str(run.id) for key, run in read.items()})
        catalog = replace(snapshot.catalog, named=snapshot.catalog.named | named)
        return new_record(self._workspace, cell.name, spec, cell.resolved, parents, catalog, snapshot.launch_env, place)

    def _drop_weights(self, plan: Plan) -> None:
        scan, name = self._scan, plan.study.name
        spared = set(needed_runs(self._workspace, scan.having(*ACTIVE, *STOPPED)))
        for other, progress in started_studies(self._workspace).items():
            spared.update(progress.keeps_weights_of if other != name else ())
        for run_id in plan.run_ids(plan.weights_to_drop()) - spared:
            run = scan.runs[run_id]
            lost = scan.statuses[run_id] == "done" and _belongs(run, name) and run.has_weights
            if lost and KEEP_TAG not in RunRecord.read(run.path).tags:  # Read again, since tags can change.
                discard(run.path / WEIGHTS)


def _belongs(run: RunFolder, study: str) -> bool:
    return run.record.study is not None and run.record.study.study == study


def _same_runs(one: StudySnapshot, other: StudySnapshot) -> bool:
    pinned = [
        (s.catalog.files, s.catalog.models, s.catalog.named, [plugin.revision for plugin in s.plugins])
        for s in (one, other)
    ]
    return pinned[0] == pinned[1] and one.study.asks_for_same_runs(other.study)
