"""Telling MLflow's errors that may pass from those that trying again cannot fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from engine.errors import InputError, RqaError
from rqa_console.reports.render.text import one_line
from rqa_console.trackers import TrackerDown

_PASSING_CODES = (
    "ABORTED",
    "DEADLINE_EXCEEDED",
    "INTERNAL_ERROR",
    "REQUEST_LIMIT_EXCEEDED",
    "RESOURCE_EXHAUSTED",
    "TEMPORARILY_UNAVAILABLE",
)
# MLflow gives INTERNAL_ERROR to a dead server, but also to these: a wrong address, or a server that is not MLflow.
_LASTING_INTERNAL_ERRORS = re.compile(r"Invalid url|CERTIFICATE_VERIFY_FAILED|valid JSON format|error code 4(?!08|29)")
_PASSING_SQLITE_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR")
_LONGEST_MESSAGE = 700


@contextmanager
def explaining_errors(uri: str) -> Iterator[None]:
    """Raises TrackerDown for an error that may pass, and an InputError for any other. Neither shows a password."""
    try:
        yield
    except RqaError:
        raise
    except Exception as error:  # MLflow lets the errors of its HTTP and database libraries through.
        cause = _without_credentials(f"MLflow at {uri} cannot be used: {one_line(str(error))}", uri)
        if _may_pass(error):
            hint = "Nothing is lost: the same command sends what is missing."
            raise TrackerDown(cause[:_LONGEST_MESSAGE], hint) from None
        raise InputError(cause[:_LONGEST_MESSAGE]) from None


def _without_credentials(message: str, uri: str) -> str:
    """Remove the URI's `user:password@` wherever the message has it. Some versions of MLflow quote it by itself."""
    credentials = re.search(r"(?<=//).*@", uri)
    if credentials:
        message = message.replace(credentials[0], "").replace(unquote(credentials[0]), "")
    return re.sub(r"//[^/@\s]*@", "//", message)


def _may_pass(error: Exception) -> bool:
    origin: BaseException = error
    while origin.__cause__:
        origin = origin.__cause__
    if sqlite_error := getattr(origin, "sqlite_errorname", ""):
        return sqlite_error.startswith(_PASSING_SQLITE_ERRORS)
    # Every database driver has a class of this name, for a server that is down among other things.
    if any(kind.__name__ == "OperationalError" for kind in type(origin).__mro__):
        return True
    return getattr(error, "error_code", None) in _PASSING_CODES and not _LASTING_INTERNAL_ERRORS.search(str(error))
