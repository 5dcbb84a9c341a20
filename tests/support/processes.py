"""Real `rqa` processes."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from rqa_console.machine.environment import with_rqa_importable

RQA = str(Path(sys.executable).with_name("rqa"))
QUICK_WORKER = str(Path(__file__).with_name("quick_worker"))
"""For PYTHONPATH. Its runs need `max_steps`."""


def spawn(*arguments, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    options["env"] = with_rqa_importable(options.get("env", os.environ))
    return subprocess.Popen([sys.executable, "-m", "rqa_console", *map(str, arguments)], text=True, **options)


def processes_of(root, role):
    """The live workers or dispatchers of the workspace at `root`. A fork server counts as a worker."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[3:5] == [f"rqa_console.jobs.{role}", str(root)]:
                found.append(process)
    return found


def kill_all(root):
    while found := processes_of(root, "dispatcher") + processes_of(root, "worker"):
        for process in found:
            with suppress(psutil.Error):
                process.kill()
