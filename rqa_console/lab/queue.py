"""Queueing, following, stopping and resuming runs. A function that takes `lab` first is a method of `Lab`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from engine.events import ACTIVE, Event
from engine.gc_pause import gc_paused
from rqa_console.jobs import launch, notifications, restart, tailing
from rqa_console.lab.reading import RunRef, as_list, flatten_refs, folders_of
from rqa_console.store import queries
from rqa_console.workspace.damage import damaged_state
from rqa_console.workspace.endpoints import describe_sending, endpoint_host, require_own_endpoint, waiting_for_key
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.forecast import Forecast
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies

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
    """Check a run's settings, queue it, and return it at once. `wait` gives the finished run.

        run = lab.submit("finetune", model="my-model", train="train.json", epochs=2)

    Args:
        recipe: What to run, such as "finetune" or "eval". `rqa run --help` lists the recipes.
        parents: The runs to start from, each as a `Run`, an id or a name. They need not have finished.
        name: What to call the run.
        backend: "local" or "slurm". By default, it is what rqa.toml says, or else "local".
        notify: A shell command to run when the run ends. It gets the run's JSON on its standard input.
        **fields: The recipe's settings, as `rqa run RECIPE --help` lists them, with `_` for `-`.

    Raises:
        InputError: If a setting or an input is wrong. Nothing is queued then.
    """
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
    """Queue a run for every combination of some settings' values, and return the runs at once.

        runs = lab.sweep("finetune", {"model": ["my-model"], "lr": [1e-5, 3e-5], "seed": [1, 2]})

    Args:
        recipe: What to run, such as "finetune" or "eval". `rqa run --help` lists the recipes.
        axes: A list of values for each setting. A setting that is not swept has a list of one.
        parents: The runs to start from, each as a `Run`, an id or a name. They need not have finished.
        name: What to call the runs.
        backend: "local" or "slurm". By default, it is what rqa.toml says, or else "local".
        notify: A shell command to run as each run ends. It gets that run's JSON on its standard input.

    Raises:
        InputError: If any combination is wrong. Nothing is queued then.
    """
    from rqa_console.jobs.submit.sweeps import submit_sweep

    lab.index.check_version()
    notifications.check_command(notify)
    parent_folders = folders_of(lab, [lab.run(parent) for parent in flatten_refs(as_list(parents))])
    queued = submit_sweep(lab.workspace, recipe, axes, parent_folders, name, backend, lab.on_task, lab.warn)
    if notify:
        # `ask` stores the command. The dispatcher, which is the queue's background process, runs it when the run ends.
        for run in queued:
            notifications.Notification.for_run(lab.workspace, run.id, run.record).ask(notify)
        launch.ensure_dispatcher(lab.workspace)
    return lab.runs(ids=[run.id for run in queued])


def forecast(lab: "Lab") -> Forecast:
    """Estimate how long the queue will take, from the runs that this workspace has timed.

    The result's `queued` maps each queued run's id to its estimated `steps` and `seconds`. Its own `seconds` is the
    time until the queue is empty. A time is None if no run of that model has been timed.
    """
    return lab.index.forecaster().forecast_queue()


def send_notifications(
    lab: "Lab",
    run_payload: Callable[["Lab", int], dict[str, Any]],
    study_payload: Callable[["Lab", str], dict[str, Any]],
) -> None:
    """Run the `notify` command of each run and study that has ended. The two callbacks build the JSON that it gets."""
    for notification in notifications.due_notifications(lab.workspace, FolderScan(lab.workspace)):
        with suppress(InputError):  # The run has just been deleted.
            if notification.study:
                payload = study_payload(lab, notification.study)
            else:
                payload = run_payload(lab, notification.run)
            if payload["status"] in ACTIVE:
                continue
            # Claim the stored command, so that it runs only once. This gives None if another process was first.
            request = notification.take()
            if not request:
                continue
            # A run that is not done keeps its command, since it may be resumed and end again.
            if notification.study or payload["status"] == "done":
                notification.forget()
            notifications.deliver(lab.workspace, request, payload)


def follow(
    lab: "Lab", runs: Sequence[Run], from_start: bool = False, studies: Sequence[str] = ()
) -> Iterator[tuple[int, Event]]:
    """Yield a run's id with each new event, until `runs` and all the runs of the named `studies` have ended.

    A `Run` is a run's state at the moment when it was read. Events begin after that moment or, with `from_start`, at
    the run's first event.
    """
    # The journal is the run's file of events, and an offset is the byte at which to start reading it.
    offsets = {RunFolder(run.id, run.folder): 0 if from_start else run.journal_offset for run in runs}
    return tailing.follow(lab.workspace, offsets, studies, ticks=_poll_with_queue_running(lab))


def _poll_with_queue_running(lab: "Lab") -> Iterator[restart.Stranded]:
    """Pace a loop that waits for runs: yield for ever, with a short sleep in between.

    If the process that starts queued runs died, the wait would never end, so it is restarted whenever it is missing.
    Each item has the `runs` and `studies` that are queued but still will not start, as in a copied workspace.
    """
    return tailing.polls(lab.restart_queue)


def wait(lab: "Lab", *refs: RunRef) -> list[Run]:
    """Wait until some runs have ended, and return them with their results, in the order given.

    Each run is given as a `Run`, an id or a name. A run that fails raises nothing, so check its `status` and `error`.
    Progress is shown, unless the lab was made with `progress=False`. Interrupting the wait does not stop the runs.
    """
    runs = lab.find(refs)
    consume_events(lab, follow(lab, runs), runs)
    return lab.find(runs)


def consume_events(lab: "Lab", events: Iterator[tuple[int, Event]], runs: Sequence[Run] = ()) -> None:
    """Consume the events from `follow` until they end, and show progress bars if `lab.progress` is set.

    `runs` are those known in advance. Any other run is looked up at its first event.
    """
    if not lab.progress:
        for _ in events:
            pass
        return

    from rqa_console.progress import RunProgress

    with RunProgress(runs, announce_lone_run_end=True) as progress:
        for run_id, event in events:
            if run_id not in progress:
                progress.add_run(lab.run(run_id))
            progress.show_event(run_id, event)


def wait_for_queue(lab: "Lab") -> list[Run]:
    """Wait until no run or study is active. Returns the runs that were active, or were queued in the meantime.

    A study can fail although none of those runs did, so also check `unfinished_studies`.
    """
    last_id_at_start = max((run_id for run_id, _ in lab.workspace.folder_names()), default=0)
    run_ids: set[int] = set()
    # This polls for ever. `stranded` has the runs and studies that are queued but will not start, as in a copied
    # workspace, so there is no use in waiting for them.
    for stranded in _poll_with_queue_running(lab):
        studies = active_studies(lab.workspace).keys() - stranded.studies
        active_runs = [run for run in lab.runs(status=ACTIVE) if run.id not in stranded.runs]
        if active_runs:
            run_ids.update(run.id for run in lab.wait(*active_runs))
        elif not studies:
            run_ids.update(stranded.runs)
            break
    # A run may have been queued and have ended while another was being waited for.
    run_ids.update(run_id for run_id, _ in lab.workspace.folder_names() if run_id > last_id_at_start)
    return list(lab.runs(ids=sorted(run_ids)))


def log(lab: "Lab", ref: RunRef, follow: bool = False) -> Iterator[str]:
    """Yield the text of a run's log in chunks, so that `"".join(lab.log(run))` is the whole log.

    The run is given as a `Run`, an id or a name. With `follow`, new text is yielded until the run ends.
    """
    folder = folders_of(lab, [ref])[0]
    if not follow:
        return tailing.read_log(folder, ticks=None)
    return tailing.read_log(folder, ticks=_poll_with_queue_running(lab))


def log_tail(lab: "Lab", run: Run, max_bytes: int = 20_000) -> tuple[str, bool]:
    """Return the last whole lines of a run's log, and whether earlier lines were left out."""
    return tailing.log_tail(RunFolder(run.id, run.folder), max_bytes)


def cancel(lab: "Lab", *refs: RunRef, force: bool = False) -> list[Run]:
    """Ask runs to stop, and return them at once. `wait` returns when they have stopped, and `resume` continues them.

    Each run is given as a `Run`, an id or a name. A running run first writes a checkpoint. With `force` it is killed
    instead, and loses the steps since its last checkpoint.
    """
    launch.cancel_runs(lab.workspace, folders_of(lab, refs), force)
    return lab.find(refs)


def resume(lab: "Lab", *refs: RunRef, backend: str | None = None) -> list[Run]:
    """Queue cancelled, failed or interrupted runs again, to continue from their last checkpoints. Returns the runs.

    Each run is given as a `Run`, an id or a name. This also starts queued runs that rqa holds back because it cannot
    tell that you queued them. Other runs are left as they are. `backend` moves the runs to "local" or "slurm".
    """
    from rqa_console.jobs.submit.backend_choice import choose_backend
    from rqa_console.jobs.submit.enqueue import requeue

    runs = lab.find(refs)
    new_backend = choose_backend(lab.workspace, backend) if backend else None
    folders = folders_of(lab, sorted(runs, key=lambda run: run.id))
    unfinished = [run for run in runs if run.status != "done"]
    for run in unfinished:  # First, so that a refusal resumes none of the runs.
        require_own_endpoint(lab.workspace, RunFolder(run.id, run.folder), run.spec)
    for sentence in describe_sending((run.spec, run.record.workload) for run in unfinished):
        lab.warn(sentence)
    with lab.workspace.locked():
        for folder in folders:
            requeue(lab.workspace, folder, new_backend)
    # The dispatcher is the background process that starts queued runs.
    launch.ensure_dispatcher(lab.workspace, with_own_key=any(endpoint_host(run.spec) for run in runs))
    return lab.find(runs)


def restart_queue(lab: "Lab") -> restart.Stranded:
    """Start the queue again if your runs are waiting and nothing is there to start them, as after a reboot.

    rqa signs what you queue, and starts nothing else unasked. Unsigned runs and studies, as in a copied workspace, are
    called stranded. This warns of them, and returns their ids and names as `runs` and `studies`.
    """
    rows = lab.index.read(queries.active_runs) if lab.index.exists else []
    active_folders = (RunFolder(row["id"], lab.workspace.runs / row["folder"]) for row in rows)
    for problem in damaged_state(lab.workspace):
        lab.index.warn_once(problem)
    stranded = restart.restart_queue(lab.workspace, active_folders, lab.warn)
    keyless_rows = [row for row in rows if row["activity"] == waiting_for_key(row["id"])]
    keyless_runs = [RunFolder(row["id"], lab.workspace.runs / row["folder"]) for row in keyless_rows]
    restart.offer_api_key(lab.workspace, keyless_runs)

    commands = []
    if stranded.runs:
        commands.append(f"`rqa resume {' '.join(map(str, stranded.runs))}`")
    commands += [f"`rqa study run {name}`" for name in stranded.studies]
    if commands:
        lab.index.warn_once(
            "Some queued work was not started, because rqa cannot tell that you queued it. This also happens after a "
            f"workspace is moved or rqa is upgraded. To take it over and run it in your Python environment: "
            f"{', '.join(commands)}."
        )
    return stranded


def is_stranded(lab: "Lab", run: Run) -> bool:
    """Whether a run is queued but will not start, since this user did not queue it here. `resume` starts such a run."""
    if run.status != "queued":
        return False
    try:
        return folders_of(lab, [run])[0].is_stranded(lab.workspace)
    except InputError:  # The run has just been deleted.
        return False
