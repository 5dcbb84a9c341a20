"""The process that executes one run. It writes the run's folder and nothing else."""

import errno
import gc
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from engine.errors import RqaError, RunError, Stopped
from engine.events import Ended, Event, Queued, Started
from engine.files import sha256_of
from engine.gc_pause import gc_paused
from engine.monitor import Monitor
from engine.run_files import read_checkpoint_info
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.jobs.slurm.fate import NEAR_TIME_LIMIT, STOPPED_BY_SLURM
from rqa_console.reports.narration import Narrator
from rqa_console.workspace import journal
from rqa_console.workspace.inputs import first_model_of, members_of, starts_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import DataFile
from rqa_console.workspace.run_folder import RESERVE, RunFolder

# Held back, so that a run on a full disk can still write why it failed.
_RESERVED_BYTES = 1 << 16
_DISK_FULL = [os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), os.strerror(errno.EFBIG)]


class Worker:
    def __init__(self, workspace: Workspace, run: RunFolder, job: str | None = None) -> None:
        self._workspace, self._run, self._job = workspace, run, job
        self._claim = run.claim()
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
                self._log(ending)
                self._run.end(ending) if isinstance(ending, Ended) else journal.append(self._run.journal, ending)
        finally:
            self._claim.release()
        if not self._job:  # On a node, it would be killed with the job.
            ensure_dispatcher(self._workspace)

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
            return Ended("failed", str(error))
        except BaseException as error:  # A panic in a Rust library is not an Exception.
            with suppress(OSError):
                traceback.print_exc()
            return Ended("failed", self._explain(error))
        return Ended("done")

    def _execute(self) -> None:
        record, folder = self._run.record, self._run.path
        position = read_checkpoint_info(folder)
        self._emit(Started(position.step if position else 0, socket.gethostname(), os.getpid(), self._job))
        data = {split: {file.name: self._verified(file) for file in files} for split, files in record.data.items()}
        self.monitor.task("loading torch")
        with gc_paused():
            from engine.run import Inputs, execute
            from engine.spec import parse_spec
            from rqa_console.machine.torch_check import require_given_card

            gc.freeze()

        require_given_card(os.environ.get("CUDA_VISIBLE_DEVICES"), in_slurm_job=bool(self._job))
        spec = parse_spec(record.spec, len(record.parents))
        workspace, run = self._workspace, self._run
        inputs = Inputs(
            lambda: starts_of(workspace, run)[0],
            data,
            workspace.cache,
            members=lambda: members_of(workspace, run),
            first_model=lambda: first_model_of(workspace, run),
        )
        execute(spec, inputs, folder, self.monitor)

    def _verified(self, file: DataFile) -> Path:
        path = self._workspace.root / file.path
        if not path.is_file() or sha256_of(path) != file.sha256:
            raise RunError(
                f"{path} {'has changed' if path.is_file() else 'has gone'} since the run was submitted. "
                "Put it back and resume the run, or start a new one."
            )
        return path

    def _explain(self, error: BaseException) -> str:
        # safetensors and tokenizers raise their own types, so the system's words are all there is to go by.
        if cause := next((words for words in _DISK_FULL if words in str(error)), None):
            return f"The disk is full ({cause}). Free some space, with `rqa gc` for one, then resume the run."
        summary = (str(error).strip().splitlines() or [""])[0]
        return f"{type(error).__name__}: {summary} (`rqa logs {self._run.id}` has the traceback)"

    def _emit(self, event: Event) -> None:
        self._claim.beat()
        journal.append(self._run.journal, event)
        self._log(event)

    def _log(self, event: Event) -> None:
        if line := self._narrator.tell(event):
            with suppress(OSError):
                os.write(1, f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n".encode(errors="replace"))


if __name__ == "__main__":
    root, run_id, folder_name, *in_job = sys.argv[1:]
    here = Workspace(Path(root))
    Worker(here, RunFolder(int(run_id), here.runs / folder_name), *in_job).work()
    sys.stdout.flush()
    os._exit(0)  # Unloading torch takes a second, during which the card would still be held.
