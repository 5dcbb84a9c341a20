"""Errors whose message is meant for the user: it names the cause, and says how to fix it."""

from importlib.util import find_spec


class RqaError(Exception):
    """An error that is shown as one plain message, with no traceback.

    `cause` says what went wrong, and `hint` what to do about it. `rqa doctor` shows the hint on a line of its own.
    """

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(f"{cause} {hint}" if hint else cause)
        self.cause = cause
        self.hint = hint


class InputError(RqaError):
    """A problem with a file, a model or a setting, which the user can fix."""


class FieldError(InputError):
    """A field of a spec has a wrong value."""

    field = ""
    """The name of the field, or "" if the problem lies between several fields."""


class RunError(RqaError):
    """A run cannot continue."""


class Diverged(RunError):
    """The loss or the weights have become NaN or infinite."""


class Stopped(Exception):
    """Raised inside a run that was asked to stop, so that it can save its state and exit."""


def require_extra(purpose: str, extra: str, *modules: str) -> None:
    """Raise an InputError if one of the modules is missing. It says that `purpose` needs `rqa[extra]` installed."""
    for module in modules:
        if not find_spec(module):
            raise InputError(f"{purpose} needs {module}.", f"Install it with: pip install 'rqa[{extra}]'")
