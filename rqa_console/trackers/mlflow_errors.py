"""Telling MLflow's temporary errors from those that trying again cannot fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from engine.errors import InputError, RqaError
from rqa_console.reports.render.text import one_line
from rqa_console.trackers.base import TrackerDown

_TEMPORARY_CODES = (
    "ABORTED",
    "DEADLINE_EXCEEDED",
    "INTERNAL_ERROR",
    "REQUEST_LIMIT_EXCEEDED",
    "RESOURCE_EXHAUSTED",
    "TEMPORARILY_UNAVAILABLE",
)
# MLflow gives INTERNAL_ERROR to a dead server, but also to these: a wrong address, or a server that is not MLflow.
_LASTING_INTERNAL_ERRORS = re.compile(r"Invalid url|CERTIFICATE_VERIFY_FAILED|valid JSON format|error code 4(?!08|29)")
_TEMPORARY_SQLITE_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR")
_MAX_MESSAGE_LENGTH = 700


@contextmanager
def explaining_errors(uri: str) -> Iterator[None]:
    """Turn a temporary error into TrackerDown, and any other into an InputError. Neither shows the URI's password."""
    try:
        yield
    except RqaError:
        raise
    except Exception as error:  # MLflow lets the errors of its HTTP and database libraries through.
        cause = _without_credentials(f"MLflow at {uri} cannot be used: {one_line(str(error))}", uri)
        if _is_temporary(error):
            hint = "Nothing is lost: run the same command again to send what is missing."
            raise TrackerDown(cause[:_MAX_MESSAGE_LENGTH], hint) from None
        raise InputError(cause[:_MAX_MESSAGE_LENGTH]) from None


def _without_credentials(message: str, uri: str) -> str:
    """Remove the URI's `user:password@` wherever the message has it. Some versions of MLflow quote it by itself."""
    credentials = re.search(r"(?<=//).*@", uri)
    if credentials:
        message = message.replace(credentials[0], "").replace(unquote(credentials[0]), "")
    return re.sub(r"//[^/@\s]*@", "//", message)


def _is_temporary(error: Exception) -> bool:
    """Whether an error from MLflow may go away by itself, as when its database is locked or its server is down."""
    root_cause: BaseException = error
    while root_cause.__cause__:
        root_cause = root_cause.__cause__
    sqlite_error = getattr(root_cause, "sqlite_errorname", "")
    if sqlite_error:
        return sqlite_error.startswith(_TEMPORARY_SQLITE_ERRORS)
    # Every database driver has a class of this name, for a server that is down among other things.
    if any(base.__name__ == "OperationalError" for base in type(root_cause).__mro__):
        return True
    # MLflow gives the same code to a dead server and to a wrong address, so the message must tell them apart.
    return getattr(error, "error_code", None) in _TEMPORARY_CODES and not _LASTING_INTERNAL_ERRORS.search(str(error))
