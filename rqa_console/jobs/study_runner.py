"""Starting, advancing and cancelling a study."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pydantic_core import to_jsonable_python

from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import delete_safely
from engine.plugins import active_plugins
from engine.prompting.api_key import KEY_VARIABLE
from engine.run_files import WEIGHTS
from engine.spec import plugins_of
from rqa_console.jobs.launch import cancel_runs, ensure_dispatcher
from rqa_console.jobs.restart import is_foreign_study
from rqa_console.jobs.submit.backend_choice import choose_backend
from rqa_console.jobs.submit.enqueue import enqueue_all, new_record, requeue
from rqa_console.jobs.submit.study_checks import check_study
from rqa_console.jobs.submit.study_snapshot import StudySnapshot
from rqa_console.machine.environment import current_environment
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.studies.planning import STOPPED, Known, Plan
from rqa_console.studies.stored_plan import StoredPlan, plan_path
from rqa_console.studies.val_score import val_score
from rqa_console.workspace.endpoints import describe_sending, endpoint_host
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import needed_runs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import pin_plugin
from rqa_console.workspace.record import KEEP_TAG, Input, RunRecord, StudyPlacement
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import StudyProgress, read_progress, started_studies, write_progress


class StudyRunner:
    """Applies a study's plan to the workspace: queues the runs that are ready, and deletes the weights of losers."""

    def __init__(self, workspace: Workspace, scan: FolderScan | None = None) -> None:
        self._workspace = workspace
        self._scan = scan or FolderScan(workspace)
        # Both come from finished runs' journals, which never change. The keys are run UUIDs and metric names.
        self._score_cache: dict[tuple[str, str], float] = {}
        self._warning_cache: dict[str, set[str]] = {}

    def plan(self, study: Study, catalog: Catalog, abandoned: list[int], stored: StoredPlan | None = None) -> Plan:
        """Match the study's runs with those that exist.

        `abandoned` has the ids of stopped runs to ignore, so that new ones replace them. With `stored`, the study's
        runs are taken from that earlier plan instead of being worked out again.
        """
        self._scan.refresh()
        return Plan(study, catalog, self._known_runs(study.name, abandoned), stored)

    def start(
        self, study: Study, backend: str | None, on_task: Callable[[str], None], warn: Callable[[str], None]
    ) -> list[int]:
        """Check the study, store a snapshot of its definition and inputs, and queue its first runs.

        `warn` is told beforehand of any data that goes to an endpoint. Returns the ids of the new and resumed runs.
        """
        workspace = self._workspace
        launch_env = current_environment(workspace, choose_backend(workspace, backend))
        catalog, problems = check_study(workspace, study, on_task)
        if problems:
            raise InputError(problems[0])
        calls_endpoint = self._announce_endpoints(study, catalog, warn)
        overrides = to_jsonable_python(study.overrides)
        plugins = self._pin_plugins(study, catalog)
        snapshot = StudySnapshot(study.name, study.source, study.text, overrides, catalog, launch_env, plugins=plugins)

        # `advance` takes this lock too, so the dispatcher never sees a study that is half started.
        with workspace.locked():
            self._refuse_if_active_with_other_runs(snapshot)
            resumable, abandoned = self._split_stopped_runs(study, catalog)
            # In this order, a crash leaves neither an old plan beside a new snapshot nor an active study without one.
            plan_path(workspace, study.name).unlink(missing_ok=True)
            replace(snapshot, abandoned=abandoned).write(workspace)
            write_progress(workspace, study.name, StudyProgress(active=True))
            resumed = []
            for run in resumable:
                if requeue(workspace, run, launch_env.backend):
                    resumed.append(run.id)
            queued = self.advance(study.name)
        if read_progress(workspace, study.name).active:
            ensure_dispatcher(workspace, with_own_key=calls_endpoint)
        return resumed + queued

    def _announce_endpoints(self, study: Study, catalog: Catalog, warn: Callable[[str], None]) -> bool:
        """Say which hosts the study sends data to, and return whether there are any.

        rqa itself suggests running a study that came with a workspace. Its endpoints must then be typed by the user.
        """
        specs = [planned.spec for planned in Expansion(study, catalog).planned_runs if planned.spec.remote_host]
        if not specs:
            return False
        if is_foreign_study(self._workspace, study.name) and "endpoint" not in study.overrides:
            raise InputError(
                f"The study {study.name} sends data and your {KEY_VARIABLE} to {specs[0].remote_host}, but rqa cannot "
                "tell that you started it here.",
                "If you trust that host, name it yourself with --set endpoint=URL, or rename the study's file.",
            )
        for sentence in describe_sending((vars(spec), catalog.workload(spec, "", [])) for spec in specs):
            warn(sentence)
        return True

    def advance(self, name: str) -> list[int]:
        """Queue an active study's ready runs and update its progress file. Returns the new runs' ids.

        An InputError stops the study, and is stored in its progress file.
        """
        workspace = self._workspace
        with workspace.locked():
            progress = read_progress(workspace, name)
            if not progress.active:
                return []
            try:
                snapshot = StudySnapshot.read(workspace, name)
                if snapshot is None:
                    raise InputError("Its stored definition is gone.")
                if not snapshot.is_signed(workspace):  # This user did not start it here, so its code must not run.
                    return []
                with snapshot.using_its_plugins(workspace):
                    plan = self.plan(snapshot.study, snapshot.catalog, snapshot.abandoned)
                    self._delete_unneeded_weights(plan)  # Before anything is written, since the disk may be full.
                    StoredPlan.of(plan.layout).write(workspace, name)
                    records = [self._make_record(snapshot, plan, ready.planned_run) for ready in plan.having("ready")]
                    queued = [run.id for run in enqueue_all(workspace, records)]
            except InputError as error:
                write_progress(workspace, name, replace(progress, active=False, error=str(error)))
                return []
            write_progress(workspace, name, _summarize_progress(plan, queued))
        return queued

    def cancel(self, name: str) -> list[int]:
        """Stop the study and ask its active runs to stop. Returns their ids."""
        with self._workspace.locked():
            progress = read_progress(self._workspace, name)
            # The user has given the study up, so clear the fields by which it is reported as failed or stuck.
            progress = replace(progress, active=False, error=None, damaged=False, stopped_runs=[], blocked=0)
            write_progress(self._workspace, name, progress)
            self._scan.refresh()
            active_runs = [run for run in self._scan.having(*ACTIVE) if _was_queued_by(run, name)]
            cancel_runs(self._workspace, active_runs)
        return [run.id for run in active_runs]

    def _pin_plugins(self, study: Study, catalog: Catalog) -> list[Input]:
        """Record the plug-ins that the study's runs use or are ranked by, each with its hash. Files are copied too."""
        needed = []
        for planned_run in Expansion(study, catalog).planned_runs:
            needed.extend(plugins_of(planned_run.spec))
        for plugin in active_plugins():
            metrics_of_plugin = plugin.tables["METRICS"]
            if study.ranking_metrics.intersection(metrics_of_plugin):
                needed.append(plugin)
        return [pin_plugin(self._workspace, plugin) for plugin in dict.fromkeys(needed)]

    def _refuse_if_active_with_other_runs(self, snapshot: StudySnapshot) -> None:
        """Raise an InputError if a study of this name is under way, and asks for other runs than `snapshot` does."""
        name = snapshot.name
        if not read_progress(self._workspace, name).active:
            return
        active_snapshot = StudySnapshot.read(self._workspace, name)
        if active_snapshot and not active_snapshot.gives_same_runs(snapshot):
            raise InputError(
                f"The study {name} is under way with another definition, or with other flags, data or plug-ins. "
                f"`rqa watch` follows it, and `rqa study cancel {name}` stops it."
            )

    def _known_runs(self, study_name: str, abandoned: list[int]) -> Iterator[Known]:
        """The existing runs that planning takes into account.

        Any finished or active run can be reused. A failed, cancelled or interrupted run holds up the runs that need it,
        but only in the study that queued it, and not if its id is in `abandoned`.
        """
        for run_id, run in self._scan.runs.items():
            status = self._scan.statuses[run_id]
            if status == "done":
                # The planner gets functions, so that a run's event log is read only if these are needed.
                read_score = partial(self._val_score, run)
                read_warnings = partial(self._warning_kinds, run)
                yield Known(run_id, run.record.fingerprint, status, run.has_weights, read_score, read_warnings)
            elif status in ACTIVE or (_was_queued_by(run, study_name) and run_id not in abandoned):
                diverged = status == "failed" and getattr(run.last_event(), "diverged", False)
                yield Known(run_id, run.record.fingerprint, status, diverged=diverged)

    def _val_score(self, run: RunFolder, metric: str) -> float:
        """A finished run's score on the val data, read once."""
        key = (run.record.uuid, metric)
        if key not in self._score_cache:
            self._score_cache[key] = val_score(run, metric)
        return self._score_cache[key]

    def _warning_kinds(self, run: RunFolder) -> set[str]:
        """The kinds of a finished run's warnings, read once."""
        uuid = run.record.uuid
        if uuid not in self._warning_cache:
            self._warning_cache[uuid] = {warning["kind"] for warning in run.warnings()}
        return self._warning_cache[uuid]

    def _split_stopped_runs(self, study: Study, catalog: Catalog) -> tuple[list[RunFolder], list[int]]:
        """The study's runs to resume, and the ids of the stopped runs to abandon so that new ones replace them."""
        plan = self.plan(study, catalog, abandoned=[])
        runs = self._scan.runs
        # Queued runs are listed too, since one that another user queued, or that was copied here, starts only if it
        # is resumed. `planned.run` is the real run's id, which every queued or stopped one has.
        queued = [runs[planned.run or 0] for planned in plan.having("queued")]
        resumable = [run for run in queued if _was_queued_by(run, study.name)]
        abandoned = []
        for planned in plan.having(*STOPPED):
            run = runs[planned.run or 0]
            if self._can_resume(run, planned.planned_run, catalog):
                resumable.append(run)
            else:
                ids_of_identical_runs = plan.run_ids([planned.planned_run.fingerprint])
                abandoned += [run_id for run_id in ids_of_identical_runs if self._scan.statuses[run_id] in STOPPED]
        return resumable, abandoned

    def _can_resume(self, run: RunFolder, planned_run: PlannedRun, catalog: Catalog) -> bool:
        """Whether a stopped run's parents still have weights, and its data and model are those in `catalog`."""
        runs = self._scan.runs
        for parent_id in needed_runs(self._workspace, [run]):
            if parent_id not in runs or not runs[parent_id].has_weights:
                return False
        if endpoint_host(run.record.spec) and not run.is_signed(self._workspace):  # A new run replaces it.
            return False
        spec = planned_run.spec
        return run.record.data == catalog.data_of(spec) and run.record.model == catalog.model_of(spec)

    def _make_record(self, snapshot: StudySnapshot, plan: Plan, planned_run: PlannedRun) -> RunRecord:
        """Build the record (`run.json`) of a planned run whose inputs have all finished.

        Where the planned run refers to other planned runs, the record names the real runs that were made for them.
        """
        runs = self._scan.runs
        parents = self._find_parents(plan, planned_run)
        # The winners are the runs whose val scores picked this run's settings or its parent.
        winner_uuids = [runs[run_id].record.uuid for run_id in plan.winners_behind(planned_run)]
        labels = to_jsonable_python(planned_run.labels)  # The values that set it apart within its stage.
        placement = StudyPlacement(snapshot.name, planned_run.stage, labels, winner_uuids, planned_run.trial)

        # `reads` has the planned runs that fields such as `teacher` name. Each field gets the real run's id, and the
        # catalog gets an entry that resolves this id, under the kind of input that the field takes.
        run_id_by_field = {}
        named_inputs = dict(snapshot.catalog.named)
        for field, source in planned_run.reads.items():
            run = runs[plan.statuses[source].run or 0]
            run_id_by_field[field] = str(run.id)
            key = Catalog.key([planned_run.spec.named_inputs[field].kind, str(run.id)])
            named_inputs[key] = Input("run", run.record.uuid, run.record.fingerprint, run.id)

        return new_record(
            self._workspace,
            name=planned_run.name,
            spec=planned_run.spec.model_copy(update=run_id_by_field),
            resolved=planned_run.resolved,
            parents=parents,
            catalog=replace(snapshot.catalog, named=named_inputs),
            launch_env=snapshot.launch_env,
            study=placement,
        )

    def _find_parents(self, plan: Plan, planned_run: PlannedRun) -> list[RunFolder]:
        """The existing runs that a planned run starts from, whether the study made them or only names them."""
        parents = []
        for start in planned_run.starts:
            run_id = plan.statuses[start].run if isinstance(start, PlannedRun) else start.run
            if run_id not in self._scan.runs:
                raise InputError(f"Run {run_id}, which the study starts from, has been deleted.")
            parents.append(self._scan.runs[run_id])
        return parents

    def _delete_unneeded_weights(self, plan: Plan) -> None:
        """Delete the weights that the plan no longer needs, unless a run, another study or a `keep` tag needs them."""
        study_name = plan.study.name
        still_needed = set(needed_runs(self._workspace, self._scan.having(*ACTIVE, *STOPPED)))
        for name, progress in started_studies(self._workspace).items():
            if name != study_name:
                still_needed.update(progress.keeps_weights_of)
        for run_id in plan.run_ids(plan.weights_to_drop()) - still_needed:
            run = self._scan.runs[run_id]
            can_delete = self._scan.statuses[run_id] == "done" and _was_queued_by(run, study_name) and run.has_weights
            if can_delete and KEEP_TAG not in RunRecord.read(run.path).tags:  # Read again, since tags can change.
                delete_safely(run.path / WEIGHTS)


def _was_queued_by(run: RunFolder, study_name: str) -> bool:
    return run.record.study is not None and run.record.study.study == study_name


def _summarize_progress(plan: Plan, newly_queued: list[int]) -> StudyProgress:
    """The content of a study's progress file, given its plan and the ids of the runs queued since it was planned."""
    existing_runs: set[int] = set()
    for planned in plan.statuses.values():
        # Both are run ids. `result` is the run whose scores count. If its weights were deleted and are needed again,
        # `run` is the repeat that makes them. Otherwise they are the same.
        existing_runs.update(run_id for run_id in (planned.run, planned.result) if run_id)
    parents_outside_study: set[int] = set()
    for planned_run in plan.statuses:
        parents_outside_study.update(parent.run for parent in planned_run.existing_parents if parent.run)
    return StudyProgress(
        active=plan.can_go_on,
        runs=sorted([*existing_runs, *newly_queued]),
        keeps_weights_of=sorted(plan.run_ids(plan.weights_to_keep()) | parents_outside_study),
        not_queued=len(plan.having("waiting")),
        complete=plan.is_complete,
        stopped_runs=[planned.run for planned in plan.having(*STOPPED) if planned.run],
        blocked=len(plan.having("blocked")),
    )
