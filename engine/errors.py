"""Errors whose message is meant for the user: it names the cause and the mend."""


class RqaError(Exception):
    """Shown as one plain message, with no traceback. `doctor` shows a `mend` on a line of its own."""

    def __init__(self, cause: str, mend: str = "") -> None:
        super().__init__(f"{cause} {mend}" if mend else cause)
        self.cause, self.mend = cause, mend


class InputError(RqaError):
    """A file, a model or a setting that the user can mend."""


class FieldError(InputError):
    """A wrong value for a field of a spec."""

    field = ""


class RunError(RqaError):
    """A run cannot go on."""


class Diverged(RunError):
    """The loss or the weights are no longer numbers."""


class Stopped(Exception):
    """Unwinds a run that was asked to stop."""
