"""Downloading a file: resumed where it broke off, tried again, and kept only if its checksum is right."""

import hashlib
import time
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from engine.data.io.limits import MAX_FILE_BYTES
from engine.errors import InputError
from engine.events import OnProgress

PAUSES_SECONDS = (0.5, 2.0, 5.0)
"""The pause before each retry. The sequence starts again whenever an attempt gets further than those before it."""
_TIMEOUT_SECONDS = 30
_BYTES_PER_READ = 1 << 16
_RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class ServerUnreachable(InputError):
    """The server gives no response at all, so asking it for other files is no use."""


def download(url: str, path: Path, md5: str, progress: OnProgress = lambda done, total: None) -> None:
    """Download a file to `path`, unless it is there with the right MD5. An unfinished download is resumed."""
    if path.exists() and _compute_md5(path) == md5:
        return
    partial = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        partial.touch()
        is_resumed = partial.stat().st_size > 0
        try:
            _download_with_retries(url, partial, progress)
        except InputError:
            if partial.exists() and partial.stat().st_size == 0:
                partial.unlink()
            raise
        actual_md5 = _compute_md5(partial)
        if actual_md5 == md5:
            partial.replace(path)
            return
        partial.unlink()
        # After resuming, the damage may lie in what an earlier command left, so the loop starts once more from nothing.
        if not is_resumed:
            raise InputError(f"{url} has the wrong checksum: its MD5 is {actual_md5}, not {md5}. Try another --mirror.")


def _download_with_retries(url: str, partial: Path, progress: OnProgress) -> None:
    """Complete the file `partial`. Give up once several attempts in a row have got no further."""
    largest_size = partial.stat().st_size
    retries = 0
    while True:
        error = _attempt_download(url, partial, progress)
        if error is None:
            return
        size = partial.stat().st_size
        if size > largest_size:
            largest_size = size
            retries = 0
        if retries == len(PAUSES_SECONDS):
            message = (
                f"{url} could not be downloaded ({getattr(error, 'reason', error)}). "
                "Run the same command to resume, or name another source with --mirror."
            )
            server_responded = size > 0 or isinstance(error, HTTPError)
            if server_responded:
                raise InputError(message)
            raise ServerUnreachable(message)
        time.sleep(PAUSES_SECONDS[retries])
        retries += 1


def _attempt_download(url: str, partial: Path, progress: OnProgress) -> Exception | None:
    """Request the bytes that `partial` lacks, once.

    Returns None on success, and the error if another attempt may get past it. Any other error is raised.
    """
    existing_bytes = partial.stat().st_size
    request = Request(url)
    if existing_bytes:
        request.add_header("Range", f"bytes={existing_bytes}-")
    try:
        response = urlopen(request, timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # The whole file is here already.
            return None
        if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in _RETRYABLE_CLIENT_ERRORS:
            return error
        raise InputError(f"{url} could not be downloaded ({error.code} {error.reason}).") from None
    except (OSError, HTTPException) as error:
        if url.startswith("file:"):
            raise InputError(f"{url} could not be read ({getattr(error, 'reason', error)}).") from None
        return error

    if response.status != HTTPStatus.PARTIAL_CONTENT:  # The server sends the file from its beginning.
        existing_bytes = 0
    with response:
        return _save_response(response, url, partial, existing_bytes, progress)


def _save_response(
    response: HTTPResponse, url: str, partial: Path, existing_bytes: int, progress: OnProgress
) -> Exception | None:
    """Write a response's body to `partial`, after the `existing_bytes` to keep.

    Returns None on success, and the error if the connection fails. An error of the local disk is raised.
    """
    done = existing_bytes
    content_length = response.headers.get("Content-Length", "")
    total = 0  # Unknown.
    if content_length.isdigit():
        total = done + int(content_length)

    with partial.open("ab" if existing_bytes else "wb") as file:
        while max(done, total) <= MAX_FILE_BYTES:
            progress(done, total)
            try:
                chunk = response.read(_BYTES_PER_READ)
            except (OSError, HTTPException) as error:
                return error
            if chunk:
                done += file.write(chunk)
            elif done < total:
                return ConnectionError("the connection was cut")
            else:
                return None
    partial.unlink()
    raise InputError(f"{url} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB, so it is not the file asked for.")


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
