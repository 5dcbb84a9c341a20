"""The process that executes one run. It writes the run's folder and nothing else."""

import gc
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import FrameType

from engine.checksums import updating_weights, verify, verify_checkpoint
from engine.errors import Diverged, InputError, RqaError, Stopped
from engine.events import Ended, Event, Queued, Started
from engine.files import delete_safely, disk_full_cause
from engine.gc_pause import gc_paused
from engine.monitor import Monitor
from engine.run_files import CHECKPOINT, WEIGHTS, read_checkpoint_info
from rqa_console.event_log import EventDescriber
from rqa_console.jobs.fork_server import FORK_SERVER_FLAG, serve_forks
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.jobs.notifications import start_sender, waiting_notifications
from rqa_console.jobs.slurm.job_state import NEAR_TIME_LIMIT, STOPPED_BY_SLURM
from rqa_console.reports.resolved import describe_chosen_settings
from rqa_console.workspace import journal
from rqa_console.workspace.endpoints import require_own_endpoint
from rqa_console.workspace.inputs import data_files_of, locate, needed_inputs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import using_recorded_plugins
from rqa_console.workspace.record import PLUGIN
from rqa_console.workspace.run_folder import RESERVE, RunFolder

# Disk space that is held back, so that a run on a full disk can still write why it failed.
_RESERVED_BYTES = 64 * 1024
# In a Slurm job, SIGUSR2 says that the time limit is near.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)
_STDOUT = 1

_DataFiles = dict[str, dict[str, Path]]
"""A run's data files, by split and then by the name of the data set."""


class Worker:
    """One attempt at a run. It holds the run's lease, turns signals into a clean stop, and writes the journal."""

    def __init__(self, workspace: Workspace, run: RunFolder, slurm_job: str | None = None) -> None:
        self._workspace = workspace
        self._run = RunFolder(run.id, _rename_proof_path(run.path))
        self._rename_proof_root = _rename_proof_path(workspace.root)
        self._slurm_job = slurm_job  # The id of the Slurm job that this worker runs in, if any.
        self._run_lock = self._run.lease()
        self._log_formatter = EventDescriber()
        self._stop_signal: signal.Signals | None = None
        self.monitor = Monitor(self._emit, self._should_stop)  # The engine's events and stop checks go through it.

    def work(self) -> None:
        """Take the lock that makes this the run's only worker. If it is still queued, run it and record the end."""
        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, self._note_signal)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        # The wait is for other processes, which take the lock for a moment to see whether it is free.
        if not self._run.path.is_dir() or not self._run_lock.acquire(wait_seconds=3):
            return
        try:
            if self._run.status() == "queued":
                self._record_outcome(self._attempt())
        finally:
            self._run_lock.release()
        if not self._slurm_job:  # On a cluster's node, a new dispatcher would be killed with the job.
            self._keep_queue_going()

    def _note_signal(self, signal_number: int, frame: FrameType | None) -> None:
        """The signal handler. The engine stops at its next `_should_stop`, after it has written a checkpoint."""
        self._stop_signal = signal.Signals(signal_number)

    def _should_stop(self) -> bool:
        return self._stop_signal is not None or self._run.cancel_requested

    def _attempt(self) -> Ended | Queued:
        """Execute the run, and turn its success, stop or error into the attempt's last event."""
        try:
            # The heartbeat tells other processes that this worker is alive, and which GPU it uses.
            self._run_lock.start_heartbeat(gpu=os.environ.get("CUDA_VISIBLE_DEVICES") or None)
            # Set disk space aside for recording a failure on a full disk. Random bytes cannot be compressed away.
            (self._run.path / RESERVE).write_bytes(os.urandom(_RESERVED_BYTES))
            self._execute()
        except Stopped:
            return self._outcome_of_stop()
        except RqaError as error:
            return Ended("failed", str(error), diverged=isinstance(error, Diverged))
        except BaseException as error:  # A panic in a Rust library is not an Exception.
            with suppress(OSError):
                traceback.print_exc()
            return Ended("failed", self._describe_unexpected_error(error))
        return Ended("done")

    def _outcome_of_stop(self) -> Ended | Queued:
        """The last event of an attempt that stopped cleanly, on a request to cancel or on a signal."""
        if self._run.cancel_requested or not self._stop_signal:
            return Ended("cancelled")
        if self._slurm_job:  # Only Slurm can say whether the job is requeued or cancelled, so the run stays queued.
            # Slurm sends SIGUSR2 shortly before the job's time limit.
            reason = NEAR_TIME_LIMIT if self._stop_signal == signal.SIGUSR2 else STOPPED_BY_SLURM
            return Queued(reason, self._slurm_job)
        return Ended("interrupted", f"The run's worker was told to stop ({self._stop_signal.name}).")

    def _record_outcome(self, outcome: Ended | Queued) -> None:
        """Write the attempt's last event to the run's text log and to its journal (its log of events)."""
        self._run_lock.beat()  # This exits the process if another worker has taken the run over.
        (self._run.path / RESERVE).unlink(missing_ok=True)  # Frees the space that was set aside for a full disk.
        if isinstance(outcome, Ended) and outcome.error:
            # The error may quote the run's folder as /proc/PID/fd/N, which means nothing to the user.
            error = outcome.error.replace(str(self._run.path), str(self._run.path.resolve()))
            outcome = replace(outcome, error=error)
        self._log_event(outcome)  # First, since `rqa logs` stops reading once the journal says that the run ended.
        if isinstance(outcome, Ended):
            self._run.end(outcome)
        else:
            journal.append(self._run.journal, outcome)

    def _keep_queue_going(self) -> None:
        """Make sure that the next run starts, and that this run's notification is sent."""
        current_root = self._rename_proof_root.resolve()  # Where the workspace is now, even after a rename.
        if current_root == self._workspace.root:
            ensure_dispatcher(self._workspace)
            return
        # The workspace has been renamed, so its queued runs wait for `rqa resume`. The dispatcher knows only the old
        # path, so the notification is sent from here.
        renamed = Workspace(current_root)
        with suppress(OSError):  # Then the user's next command sends the notification.
            if waiting_notifications(renamed):
                start_sender(renamed)

    def _execute(self) -> None:
        """Check what earlier attempts left for damage, announce the start, and run the recipe."""
        record = self._run.record
        folder = self._run.path
        self._log_formatter.spec = record.spec
        checkpoint = read_checkpoint_info(folder)
        if checkpoint:
            verify_checkpoint(folder / CHECKPOINT)
            # The tensors may be damaged without harm, since the checkpoint has them too.
            verify(folder / WEIGHTS, except_suffix=".safetensors")
            first_step = checkpoint.step
        else:
            _discard_if_damaged(folder / WEIGHTS)
            first_step = 0
        self._emit(Started(first_step, socket.gethostname(), os.getpid(), self._slurm_job))
        for line in describe_chosen_settings(record.spec, record.resolved):  # The settings that rqa chose, and why.
            _write_log_line(line)
        data = data_files_of(self._workspace, record)
        if record.spec["recipe"] == "score":
            self._score_predictions(data)
        elif record.spec["recipe"] == "prompt":
            self._prompt_model(data)
        else:
            self._run_model(data)

    def _score_predictions(self, data: _DataFiles) -> None:
        """Execute a `score` run, which grades a file of predictions and needs no torch."""
        from engine.spec import ScoreSpec
        from engine.spec.score import PREDICTIONS
        from engine.systems.scoring_run import load_system, score_system

        spec = ScoreSpec.model_validate(self._run.record.spec)
        (source,) = needed_inputs(self._workspace, self._run)[PREDICTIONS]
        predictions_file = locate(self._workspace, source)
        # The "system" answers each question by looking it up in the file.
        system, splits = load_system(spec, predictions_file, data, self._workspace.cache, self.monitor)
        score_system(system, splits, spec.language, self.monitor)

    def _prompt_model(self, data: _DataFiles) -> None:
        """Execute a `prompt` run, which needs torch only if its model is on this machine."""
        from engine.spec import PromptSpec
        from engine.systems.prompt_run import execute_prompt
        from rqa_console.machine.torch_check import require_assigned_gpu

        workspace = self._workspace
        # The record may have been changed since the dispatcher checked its signature.
        require_own_endpoint(workspace, self._run, self._run.record.spec)
        require_assigned_gpu(os.environ.get("CUDA_VISIBLE_DEVICES"), in_slurm_job=bool(self._slurm_job))
        sources_by_role = needed_inputs(workspace, self._run)
        with using_recorded_plugins(workspace, sources_by_role.get(PLUGIN, ())):  # A probe may be a plug-in's.
            spec = PromptSpec.model_validate(self._run.record.spec)
            model_folder = None if spec.endpoint else locate(workspace, self._run.record.starts[0])
            execute_prompt(
                spec,
                model_folder,
                data,
                cache=workspace.cache,
                replies_folder=workspace.replies,
                folder=self._run.path,
                monitor=self.monitor,
            )

    def _run_model(self, data: _DataFiles) -> None:
        """Execute a run that trains or evaluates a model: load torch, locate the run's inputs, and call the engine."""
        workspace = self._workspace
        record = self._run.record
        folder = self._run.path
        self.monitor.task("loading torch")
        # These imports create many objects that live for good, which the garbage collector would scan in vain.
        with gc_paused():
            from engine.run import Inputs, execute
            from engine.spec import parse_reader_spec, stored_fields
            from rqa_console.machine.torch_check import require_assigned_gpu
            from rqa_console.workspace.config import logit_cache_of
            from rqa_console.workspace.inherited_exposure import inherited_exposure

            gc.freeze()

        require_assigned_gpu(os.environ.get("CUDA_VISIBLE_DEVICES"), in_slurm_job=bool(self._slurm_job))
        sources_by_role = needed_inputs(workspace, self._run)
        plugins = sources_by_role.pop(PLUGIN, ())
        with using_recorded_plugins(workspace, plugins):  # The plug-ins as they were when the run was queued.
            paths_by_role = {}
            for role, sources in sources_by_role.items():
                paths_by_role[role] = [locate(workspace, source) for source in sources]
            spec = parse_reader_spec(stored_fields(record.spec), len(record.parents))
            # The data that earlier runs were trained or selected on, so that optimistic scores can be flagged.
            exposure = inherited_exposure(workspace, self._run)
            inputs = Inputs(paths_by_role, data, workspace.cache, exposure, logit_cache_of(workspace))
            with updating_weights(folder):  # Afterwards, this stores the new weights' checksums.
                execute(spec, inputs, folder, self.monitor)

    def _describe_unexpected_error(self, error: BaseException) -> str:
        """A one-line message for the user about an exception that rqa did not raise itself."""
        cause = disk_full_cause(error)
        if cause:
            return f"The disk is full ({cause}). Free some space, as with `rqa gc --weights`, and resume the run."
        if isinstance(error, PermissionError):
            return (
                f"You have no permission to use {error.filename}. "
                "Ask its owner to run chmod g+rw on it, and resume the run."
            )
        lines = str(error).strip().splitlines()
        first_line = lines[0] if lines else ""
        return f"{type(error).__name__}: {first_line} (`rqa logs {self._run.id}` has the traceback)"

    def _emit(self, event: Event) -> None:
        """Write an event to the run's journal and log."""
        self._run_lock.beat()  # This exits the process if another worker has taken the run over.
        journal.append(self._run.journal, event)
        self._log_event(event)

    def _log_event(self, event: Event) -> None:
        """Write an event to the run's text log, with any warning that it leads to, such as that the loss diverges."""
        for line in [self._log_formatter.describe(event), *self._log_formatter.new_warnings(event)]:
            if line:
                _write_log_line(line)


def _write_log_line(line: str) -> None:
    """Write a timestamped line to standard output, which is the run's log. A failed write never stops the run."""
    with suppress(OSError):
        os.write(_STDOUT, f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n".encode(errors="replace"))


def _discard_if_damaged(weights: Path) -> None:
    """Delete an earlier attempt's model folder if it fails its checksums.

    A run that starts over rewrites only the tensors in that folder, so damage to its other files would stay.
    """
    try:
        verify(weights)
    except InputError:
        delete_safely(weights)


def _rename_proof_path(folder: Path) -> Path:
    """A path to the folder that stays valid if the workspace is renamed. Without /proc, it is the folder's own path."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)  # It stays open for the life of the process.
        path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        if path.is_dir():
            return path
    return folder


def main() -> None:
    """Run a worker. The arguments are WORKSPACE RUN_ID FOLDER_NAME, and in a Slurm job also the job's id.

    With the arguments WORKSPACE --fork-server, the process is a server whose forks become workers.
    """
    root, *arguments = sys.argv[1:]
    if arguments == [FORK_SERVER_FLAG]:
        request = serve_forks()
        arguments = [str(request.run_id), request.folder_name]
    run_id, folder_name, *slurm_job = arguments
    workspace = Workspace(Path(root))
    run = RunFolder(int(run_id), workspace.runs / folder_name)
    Worker(workspace, run, *slurm_job).work()
    sys.stdout.flush()
    os._exit(0)  # Unloading torch takes a second, during which the GPU would still be held.


if __name__ == "__main__":
    main()
