"""How a command that the console started reports its progress to it, and asks it questions.

A message is a line of JSON on standard error, after the control character `MESSAGE_MARK`. Users' text is printed
without control characters, so it is never taken for a message.
"""

import json
import os
import sys
from typing import Any

WIDTH_VARIABLE = "RQA_CONSOLE_WIDTH"
MESSAGE_MARK = "\x1e"

# The variable is removed, so that the runs and other processes that this command starts do not inherit it.
_width_text = os.environ.pop(WIDTH_VARIABLE, "")
CONSOLE_WIDTH = int(_width_text) if _width_text.isdecimal() else None
"""The width at which the console shows this command's output. None if the console did not start this command."""


def tell_console(**message: Any) -> None:
    """Send `task` with `fraction` done, or a `question` of yes or no. Does nothing unless the console is listening."""
    if CONSOLE_WIDTH:
        print(MESSAGE_MARK + json.dumps(message), file=sys.stderr, flush=True)
