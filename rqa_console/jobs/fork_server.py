"""The process that imports torch and transformers once, and then forks a worker for each run that it is sent.

It keeps nothing that matters: if it dies, its workers go on, and later ones start as new processes. It talks to the
dispatcher that started it over its standard input, which is a socket, and ends when that is closed.
"""

import gc
import json
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from engine.files import modification_stamp
from engine.gc_pause import gc_paused
from rqa_console.machine.cuda_probe import is_driver_initialized

FORK_SERVER_FLAG = "--fork-server"
READY = "ready"
_SECONDS_BETWEEN_EXIT_CHECKS = 0.1
_STDIN, _STDOUT, _STDERR = 0, 1, 2


class ForkRequest(NamedTuple):
    """What sets one worker apart from the others of its server."""

    run_id: int
    folder_name: str
    log: str
    working_folder: str
    visible_devices: str


def send(connection: Connection, message: object) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> Any:
    return json.loads(connection.recv_bytes())


def serve_forks() -> ForkRequest:
    """Fork a worker for each request. This returns only in a worker, with its request. The server itself exits.

    The server first sends `READY`, and later `[run id, exit status]` for each worker that ends.
    """
    connection = Connection(os.dup(_STDIN))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), _STDIN)
    _import_engine()
    if is_driver_initialized():
        sys.exit("A library started CUDA while it was imported, so a forked worker could not use a GPU.")

    request = None
    with suppress(EOFError, ConnectionError):  # The dispatcher has gone.
        request = _fork_on_request(connection)
    if request is None:
        os._exit(0)  # Unloading torch would take a second.
    connection.close()
    _become_worker(request)
    return request


def _import_engine() -> None:
    with gc_paused():
        from engine.run import import_ahead

        import_ahead()
        gc.freeze()  # A worker's garbage collector would otherwise write to these objects, and so copy their memory.


def _fork_on_request(connection: Connection) -> ForkRequest | None:
    """The server's loop. It returns a request in each forked process, and None in the server if it is out of date."""
    module_files = [vars(module).get("__file__") for module in list(sys.modules.values()) if module]
    stamps = {file: modification_stamp(file) for file in module_files if file}
    run_ids: dict[int, int] = {}  # By process id.
    send(connection, READY)
    while True:
        _report_exits(connection, run_ids)
        if not connection.poll(_SECONDS_BETWEEN_EXIT_CHECKS):
            continue
        request = ForkRequest(*receive(connection))
        if any(modification_stamp(file) != stamp for file, stamp in stamps.items()):
            return None  # After an upgrade, a worker would mix old modules with new ones.
        pid = os.fork()
        if pid == 0:
            return request
        run_ids[pid] = request.run_id


def _report_exits(connection: Connection, run_ids: dict[int, int]) -> None:
    """Send the exit status of each worker that has ended, and remove it from `run_ids`, which is by process id."""
    for pid in list(run_ids):
        ended_pid, wait_status = os.waitpid(pid, os.WNOHANG)
        if ended_pid:
            send(connection, [run_ids.pop(pid), os.waitstatus_to_exitcode(wait_status)])


def _become_worker(request: ForkRequest) -> None:
    """Give a forked process the session, log, folder and GPU that a newly started worker would have."""
    os.setsid()
    with Path(request.log).open("ab") as log:
        os.dup2(log.fileno(), _STDOUT)
        os.dup2(log.fileno(), _STDERR)
    os.chdir(request.working_folder)
    os.environ["CUDA_VISIBLE_DEVICES"] = request.visible_devices
