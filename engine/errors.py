"""Errors whose message is meant for the user: it names the cause and the mend."""


class RqaError(Exception):
    """Shown as one plain message, with no traceback."""


class InputError(RqaError):
    """A file, a model or a setting that the user can mend."""


class RunError(RqaError):
    """A run cannot go on."""


class Stopped(Exception):
    """Unwinds a run that was asked to stop."""
