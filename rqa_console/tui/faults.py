"""The log of the console's own errors."""

import time
import traceback
from contextlib import suppress
from pathlib import Path

from rqa_console.workspace.paths import Workspace


def log_fault(workspace: Workspace, error: BaseException) -> Path | None:
    """Where it was written, if the workspace can be written."""
    entry = f"{time.strftime('%Y-%m-%d %H:%M:%S')}\n{''.join(traceback.format_exception(error))}\n"
    with suppress(OSError):
        workspace.internal.mkdir(exist_ok=True)
        with (path := workspace.internal / "console.log").open("a", errors="backslashreplace") as log:
            log.write(entry)
        return path
    return None
