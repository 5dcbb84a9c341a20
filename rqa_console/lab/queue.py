"""Queueing, following, stopping and resuming runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from engine.events import ACTIVE, Event
from engine.gc_pause import gc_paused
from rqa_console.jobs import launch, notifications, restart, tailing
from rqa_console.lab.reading import RunRef, folders_of
from rqa_console.store import forecasting, queries
from rqa_console.workspace.damage import damaged_state
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.pace import Forecast
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies
from rqa_console.workspace.views import Run, RunState

if TYPE_CHECKING:
    from rqa_console.lab import Lab


def submit(
    lab: "Lab",
    recipe: str,
    *,
    parents: Sequence[RunRef] = (),
    name: str | None = None,
    backend: str | None = None,
    notify: str | None = None,
    **fields: Any,
) -> Run:
    """Check a run and queue it. `fields` are those of the recipe's spec."""
    axes = {field: [value] for field, value in fields.items()}
    return lab.sweep(recipe, axes, parents=parents, name=name, backend=backend, notify=notify)[0]


@gc_paused()
def sweep(
    lab: "Lab",
    recipe: str,
    axes: Mapping[str, Sequence[Any]],
    *,
    parents: Sequence[RunRef] = (),
    name: str | None = None,
    backend: str | None = None,
    notify: str | None = None,
) -> list[Run]:
    """Queue a run for every combination of the fields' values, or none if any of them is wrong.

    `notify` is a shell command, which gets each run's JSON when the run ends.
    """
    from rqa_console.jobs.submit.sweeps import submit_sweep

    lab.index.check_version()
    notifications.check_command(notify)
    queued = submit_sweep(lab.workspace, recipe, axes, folders_of(lab, parents), name, backend, lab.on_task, lab.warn)
    if notify:
        for run in queued:
            notifications.Notification.for_run(lab.workspace, run.id, run.record).ask(notify)
        launch.ensure_dispatcher(lab.workspace)
    return lab.runs(ids=[run.id for run in queued])


def forecast(lab: "Lab") -> Forecast:
    """The steps and time of each queued run, and the time until the queue is empty."""
    return lab.index.read(lambda store: forecasting.forecast(store, lab.workspace)) if lab.index.exists else Forecast()


def send_notifications(
    lab: "Lab", about_run: Callable[["Lab", int], dict[str, Any]], about_study: Callable[["Lab", str], dict[str, Any]]
) -> None:
    """Run the commands of the runs and studies that have ended."""
    for notification in notifications.due_notifications(lab.workspace, FolderScan(lab.workspace)):
        with suppress(InputError):  # The run has just been deleted.
            content = about_study(lab, notification.study) if notification.study else about_run(lab, notification.run)
            if content["status"] not in ACTIVE and (asked := notification.take()):
                if notification.study or content["status"] == "done":  # Another run may be resumed, and end again.
                    notification.forget()
                notifications.deliver(lab.workspace, asked, content)


def follow(
    lab: "Lab", runs: Sequence[Run], from_start: bool = False, studies: Sequence[str] = ()
) -> Iterator[tuple[int, Event]]:
    """Ids and events, from where each of `runs` stood, until all have ended, with those that `studies` add."""
    offsets = {RunFolder(run.id, run.folder): 0 if from_start else run.journal_offset for run in runs}
    return tailing.follow(lab.workspace, offsets, studies, tailing.polls(lab.restart_queue))


def wait(lab: "Lab", *refs: RunRef) -> list[Run]:
    runs = lab.find(refs)
    take_in(lab, lab.follow(runs))
    return lab.find(runs)


def take_in(lab: "Lab", events: Iterator[tuple[int, Event]]) -> None:
    """Go through events until they end, with bars if the lab shows progress."""
    from rqa_console.lab.progress import shown_as_bars

    for _ in shown_as_bars(events, lab.run) if lab.progress else events:
        pass


def wait_for_queue(lab: "Lab") -> list[Run]:
    """Wait until no run or study is active. Returns the runs that were active or were queued meanwhile.

    A study can fail with none of those, so `unfinished_studies` completes the picture.
    """
    last_id_before = max((run_id for run_id, _ in lab.workspace.folder_names()), default=0)
    waited_for: set[int] = set()
    for stranded in tailing.polls(lab.restart_queue):
        studies = active_studies(lab.workspace).keys() - stranded.studies
        if active := [run for run in lab.runs(status=ACTIVE) if run.id not in stranded.runs]:
            waited_for.update(run.id for run in lab.wait(*active))
        elif not studies:
            waited_for.update(stranded.runs)
            break
    # A run may have come and gone while another was being waited for.
    waited_for.update(run_id for run_id, _ in lab.workspace.folder_names() if run_id > last_id_before)
    return list(lab.runs(ids=sorted(waited_for)))


def log(lab: "Lab", ref: RunRef, follow: bool = False) -> Iterator[str]:
    return tailing.read_log(folders_of(lab, [ref])[0], tailing.polls(lab.restart_queue) if follow else None)


def log_tail(lab: "Lab", run: Run, max_bytes: int = 20_000) -> tuple[str, bool]:
    return tailing.log_tail(RunFolder(run.id, run.folder), max_bytes)


def cancel(lab: "Lab", *refs: RunRef, force: bool = False) -> list[Run]:
    """Ask runs to stop; `wait` says when they have. A running one writes a checkpoint first, unless forced."""
    launch.cancel_runs(lab.workspace, folders_of(lab, refs), force)
    return lab.find(refs)


def resume(lab: "Lab", *refs: RunRef, backend: str | None = None) -> list[Run]:
    """Queue stopped or stranded runs again, to go on from their last checkpoints. Others are left as they are."""
    from rqa_console.jobs.submit.backend_choice import choose_backend
    from rqa_console.jobs.submit.enqueue import requeue

    runs, moved_to = lab.find(refs), choose_backend(lab.workspace, backend) if backend else None
    with lab.workspace.locked():
        for run in folders_of(lab, sorted(runs, key=lambda run: run.id)):
            requeue(lab.workspace, run, moved_to)
    launch.ensure_dispatcher(lab.workspace)
    return lab.find(runs)


def restart_queue(lab: "Lab") -> restart.Stranded:
    """Start a dispatcher if this user's runs wait for one, as after a reboot. It warns of others' runs."""
    rows = lab.index.read(queries.active_runs) if lab.index.exists else []
    active = (RunFolder(row["id"], lab.workspace.runs / row["folder"]) for row in rows)
    for problem in damaged_state(lab.workspace):
        lab.index.warn_once(problem)
    stranded = restart.restart_queue(lab.workspace, active, lab.warn)
    commands = [f"`rqa resume {' '.join(map(str, stranded.runs))}`"] * bool(stranded.runs)
    if commands := commands + [f"`rqa study run {name}`" for name in stranded.studies]:
        lab.index.warn_once(
            "rqa cannot tell that you queued what waits here, so it starts none of it. That happens after a move "
            f"or an upgrade, too. To run it with your own Python: {', '.join(commands)}."
        )
    return stranded


def is_stranded(lab: "Lab", run: RunState) -> bool:
    """Whether it is queued, but not by this user in this workspace. `resume` starts it."""
    with suppress(InputError):
        return run.status == "queued" and folders_of(lab, [run])[0].is_stranded(lab.workspace)
    return False
