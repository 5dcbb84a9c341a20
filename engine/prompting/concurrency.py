"""Doing many slow requests at once, in a way that a failure or a stop ends promptly."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

_SECONDS_BETWEEN_STOP_CHECKS = 0.1
_SECONDS_TO_FINISH_IN_FLIGHT = 10.0


def run_concurrently(work: Callable[[int], None], count: int, threads: int, check_stop: Callable[[], None]) -> None:
    """Call `work` with each index below `count`, in up to `threads` threads.

    If `work` or `check_stop` raises, no more calls begin. Those under way get a few seconds to finish, since they are
    paid for, and then the error is raised. `ThreadPoolExecutor` would instead wait out their timeouts and retries.
    """
    indices: SimpleQueue[int] = SimpleQueue()
    for index in range(count):
        indices.put(index)
    errors: list[BaseException] = []

    def work_through_indices() -> None:
        while not errors:
            try:
                work(indices.get_nowait())
            except Empty:
                return
            except BaseException as error:
                errors.append(error)

    workers = [threading.Thread(target=work_through_indices, daemon=True) for _ in range(min(threads, count))]
    for worker in workers:
        worker.start()
    try:
        for worker in workers:
            while worker.is_alive() and not errors:
                check_stop()
                worker.join(_SECONDS_BETWEEN_STOP_CHECKS)
    except BaseException as stop:  # Ctrl-C too.
        errors.append(stop)

    if errors:
        deadline = time.monotonic() + _SECONDS_TO_FINISH_IN_FLIGHT
        for worker in workers:
            worker.join(max(0.0, deadline - time.monotonic()))
        raise errors[0]
