"""Starting this machine's workers: by a fork where a server is ready for that, and otherwise as new processes."""

import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from signal import SIGKILL
from typing import Protocol

from rqa_console.jobs import launch
from rqa_console.jobs.fork_server import FORK_SERVER_FLAG, READY, ForkRequest, receive, send
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder

IDLE_SECONDS = 10.0
"""How long the servers outlast the last worker. A study takes a moment to queue its next runs."""
_MAX_SERVERS = 3
"""Each takes memory. Small runs, other runs on the CPU, and runs on GPUs each have an environment of their own."""


class WorkerProcess(Protocol):
    def poll(self) -> int | None:
        """The worker's exit status, which is negative after a signal, or None while it runs."""


class _ForkServerClient:
    """Starts a fork server, and asks it for workers."""

    def __init__(self, workspace: Workspace, python: launch.PythonLaunch) -> None:
        self.python = python
        self.was_ready = False
        self.exit_statuses: dict[int, int | None] = {}
        """By run id, for the workers that this server was asked for. None while a worker runs."""
        self.connection, servers_end = Pipe()
        with servers_end:
            arguments = [launch.WORKER_MODULE, str(workspace.root), FORK_SERVER_FLAG]
            log = workspace.internal / "fork-server.log"
            self._process = python.start(arguments, log, stdin=servers_end.fileno())

    @property
    def has_ended(self) -> bool:
        return self.connection.closed

    def read_messages(self) -> None:
        """Take note of all that the server has sent, and of its end."""
        try:
            while not self.has_ended and self.connection.poll():
                message = receive(self.connection)
                if message == READY:
                    self.was_ready = True
                else:
                    run_id, exit_status = message
                    self.exit_statuses[run_id] = exit_status
        except (EOFError, OSError):
            self.close()

    def fork(self, run: RunFolder, gpu: str | None) -> WorkerProcess:
        """Ask for a worker. If the server has just died, the worker will seem to have been killed."""
        request = ForkRequest(run.id, run.path.name, str(run.path / LOG), str(self.python.folder), gpu or "")
        self.exit_statuses[run.id] = None
        with suppress(OSError):
            send(self.connection, request)
        return _ForkedWorker(self, run.id)

    def close(self) -> None:
        """End the server. Its workers go on."""
        self.connection.close()
        self._process.kill()
        self._process.wait()
        # They are reported as killed, which fails no run: a run that still has no worker is started again.
        for run_id, exit_status in self.exit_statuses.items():
            if exit_status is None:
                self.exit_statuses[run_id] = -SIGKILL


class _ForkedWorker:
    def __init__(self, server: _ForkServerClient, run_id: int) -> None:
        self._server = server
        self._run_id = run_id

    def poll(self) -> int | None:
        self._server.read_messages()
        return self._server.exit_statuses[self._run_id]


class WorkerStarter:
    """Starts workers, and keeps a fork server for the runs that wait. No run ever waits for a server."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._servers: list[_ForkServerClient] = []
        self._last_busy_time = time.monotonic()

    def start(self, run: RunFolder, gpu: str | None) -> WorkerProcess:
        """Start a run's worker. It sees only the GPU with this UUID, or no GPU if `gpu` is None."""
        server = self._find_server(launch.worker_launch(self._workspace, run, uses_gpu=gpu is not None))
        if server and server.was_ready:
            return server.fork(run, gpu)
        return launch.start_worker(self._workspace, run, gpu)

    def prepare_for(self, run: RunFolder, uses_gpu: bool) -> None:
        """Have a server import the libraries for a run that will start later, in that run's Python and environment."""
        python = launch.worker_launch(self._workspace, run, uses_gpu)
        if self._find_server(python):
            return
        if len(self._servers) >= _MAX_SERVERS:
            return
        with suppress(OSError):
            self._servers.append(_ForkServerClient(self._workspace, python))

    def sleep(self, seconds: float) -> None:
        """Wait for that long, or until a server has news, such as that a worker has ended."""
        wait([server.connection for server in self._servers if not server.has_ended], seconds)
        self._refresh()

    def close_if_idle(self, has_workers: bool) -> None:
        """End the servers once this machine has had no worker for a while."""
        if has_workers:
            self._last_busy_time = time.monotonic()
        elif time.monotonic() - self._last_busy_time >= IDLE_SECONDS:
            self.close()

    def close(self) -> None:
        for server in self._servers:
            server.close()
        self._servers = []

    def _find_server(self, python: launch.PythonLaunch) -> _ForkServerClient | None:
        """The server for this Python and environment, by the latest news, if there is one."""
        self._refresh()
        return next((server for server in self._servers if server.python == python), None)

    def _refresh(self) -> None:
        """Read the servers' messages, and drop those that have died. One that never started stays, to bar a retry."""
        for server in self._servers:
            server.read_messages()
        self._servers = [server for server in self._servers if not (server.was_ready and server.has_ended)]
