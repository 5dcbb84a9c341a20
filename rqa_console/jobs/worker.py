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

from engine.checksums import updating_weights, verify, verify_checkpoint
from engine.errors import Diverged, InputError, RqaError, Stopped
from engine.events import Ended, Event, Queued, Started
from engine.files import discard, disk_full_cause
from engine.gc_pause import gc_paused
from engine.monitor import Monitor
from engine.run_files import CHECKPOINT, WEIGHTS, read_checkpoint_info
from rqa_console.event_log import Narrator
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.jobs.notifications import start_sender, waiting_notifications
from rqa_console.jobs.slurm.fate import NEAR_TIME_LIMIT, STOPPED_BY_SLURM
from rqa_console.reports.resolved import resolved_lines
from rqa_console.workspace import journal
from rqa_console.workspace.inputs import data_files_of, locate, needed_inputs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import using_pinned
from rqa_console.workspace.record import PLUGIN
from rqa_console.workspace.run_folder import RESERVE, RunFolder

# Held back, so that a run on a full disk can still write why it failed.
_RESERVED_BYTES = 1 << 16


class Worker:
    """One attempt at a run. It holds the run's claim, turns signals into a clean stop, and writes the journal."""

    def __init__(self, workspace: Workspace, run: RunFolder, job: str | None = None) -> None:
        self._workspace, self._run, self._job = workspace, RunFolder(run.id, _by_descriptor(run.path)), job
        self._root = _by_descriptor(workspace.root)
        self._claim = self._run.lease()
        self._narrator = Narrator()
        self._signal: signal.Signals | None = None
        self.monitor = Monitor(self._emit, lambda: self._signal is not None or self._run.cancel_requested)

    def work(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2):
            signal.signal(number, lambda received, _: setattr(self, "_signal", signal.Signals(received)))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        # Others take the claim for a moment, to see whether it is free.
        if not self._run.path.is_dir() or not self._claim.acquire(wait_seconds=3):
            return
        try:
            if self._run.status() == "queued":
                ending = self._attempt()
                self._claim.beat()
                (self._run.path / RESERVE).unlink(missing_ok=True)
                if isinstance(ending, Ended) and ending.error:
                    ending = replace(
                        ending, error=ending.error.replace(str(self._run.path), str(self._run.path.resolve()))
                    )
                self._log(ending)
                self._run.end(ending) if isinstance(ending, Ended) else journal.append(self._run.journal, ending)
        finally:
            self._claim.release()
        if not self._job:  # On a node, it would be killed with the job.
            self._hand_over()

    def _hand_over(self) -> None:
        """See to it that the next run starts, and that this one's notification is sent."""
        root = self._root.resolve()
        if root == self._workspace.root:
            ensure_dispatcher(self._workspace)
            return
        # The workspace has been renamed. Its dispatcher knows only the old path, and its queued runs wait for a resume.
        with suppress(OSError):  # Otherwise the next command sends it.
            if waiting_notifications(Workspace(root)):
                start_sender(Workspace(root))

    def _attempt(self) -> Ended | Queued:
        try:
            self._claim.start_heartbeat(os.environ.get("CUDA_VISIBLE_DEVICES") or None)
            (self._run.path / RESERVE).write_bytes(os.urandom(_RESERVED_BYTES))
            self._execute()
        except Stopped:
            if self._run.cancel_requested or not self._signal:
                return Ended("cancelled")
            if self._job:  # Whether the job is requeued or has been cancelled, only Slurm can say.
                return Queued(NEAR_TIME_LIMIT if self._signal == signal.SIGUSR2 else STOPPED_BY_SLURM, self._job)
            return Ended("interrupted", f"Its worker was told to stop ({self._signal.name}).")
        except RqaError as error:
            return Ended("failed", str(error), isinstance(error, Diverged))
        except BaseException as error:  # A panic in a Rust library is not an Exception.
            with suppress(OSError):
                traceback.print_exc()
            return Ended("failed", self._explain(error))
        return Ended("done")

    def _execute(self) -> None:
        workspace, record, folder = self._workspace, self._run.record, self._run.path
        self._narrator.spec = record.spec
        if checkpoint := read_checkpoint_info(folder):
            verify_checkpoint(folder / CHECKPOINT)
            verify(folder / WEIGHTS, except_suffix=".safetensors")  # The checkpoint has those tensors too.
        else:
            _discard_if_damaged(folder / WEIGHTS)
        self._emit(Started(checkpoint.step if checkpoint else 0, socket.gethostname(), os.getpid(), self._job))
        for line in resolved_lines(record.spec, record.resolved):
            self._write_log(line)
        data = data_files_of(workspace, record)
        if record.spec["recipe"] == "score":
            self._score_predictions(data)
        else:
            self._run_reader(data)

    def _score_predictions(self, data: dict[str, dict[str, Path]]) -> None:
        from engine.spec import ScoreSpec
        from engine.spec.score import PREDICTIONS
        from engine.systems.scoring_run import load_system, score_system

        spec = ScoreSpec.model_validate(self._run.record.spec)
        (source,) = needed_inputs(self._workspace, self._run)[PREDICTIONS]
        system, splits = load_system(spec, locate(self._workspace, source), data, self._workspace.cache, self.monitor)
        score_system(system, splits, spec.language, self.monitor)

    def _run_reader(self, data: dict[str, dict[str, Path]]) -> None:
        workspace, record, folder = self._workspace, self._run.record, self._run.path
        self.monitor.task("loading torch")
        with gc_paused():
            from engine.run import Inputs, execute
            from engine.spec import parse_reader_spec, stored_fields
            from rqa_console.machine.torch_check import require_given_card
            from rqa_console.workspace.ancestry import inherited_exposure

            gc.freeze()

        require_given_card(os.environ.get("CUDA_VISIBLE_DEVICES"), in_slurm_job=bool(self._job))
        needed = needed_inputs(workspace, self._run)
        with using_pinned(workspace, needed.pop(PLUGIN, ())):
            by_role = {role: [locate(workspace, source) for source in sources] for role, sources in needed.items()}
            spec = parse_reader_spec(stored_fields(record.spec), len(record.parents))
            exposure = inherited_exposure(workspace, self._run)
            with updating_weights(folder):
                execute(spec, Inputs(by_role, data, workspace.cache, exposure), folder, self.monitor)

    def _explain(self, error: BaseException) -> str:
        if cause := disk_full_cause(error):
            return f"The disk is full ({cause}). Free some space, with `rqa gc --weights` for one, then resume the run."
        if isinstance(error, PermissionError):
            return f"{error.filename} is not open to you. Ask its owner to run chmod g+rw on it, and resume the run."
        summary = (str(error).strip().splitlines() or [""])[0]
        return f"{type(error).__name__}: {summary} (`rqa logs {self._run.id}` has the traceback)"

    def _emit(self, event: Event) -> None:
        self._claim.beat()
        journal.append(self._run.journal, event)
        self._log(event)

    def _log(self, event: Event) -> None:
        for line in filter(None, [self._narrator.tell(event), *self._narrator.new_warnings(event)]):
            self._write_log(line)

    def _write_log(self, line: str) -> None:
        with suppress(OSError):
            os.write(1, f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n".encode(errors="replace"))


def _discard_if_damaged(weights: Path) -> None:
    """A run that starts over rewrites only the tensors in an earlier attempt's folder, and would keep other damage."""
    try:
        verify(weights)
    except InputError:
        discard(weights)


def _by_descriptor(folder: Path) -> Path:
    """A path that stays true if the workspace is renamed, where the system has such paths."""
    with suppress(OSError):
        if (held := Path(f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}")).is_dir():
            return held
    return folder


if __name__ == "__main__":
    root, run_id, folder_name, *in_job = sys.argv[1:]
    here = Workspace(Path(root))
    Worker(here, RunFolder(int(run_id), here.runs / folder_name), *in_job).work()
    sys.stdout.flush()
    os._exit(0)  # Unloading torch takes a second, during which the card would still be held.
