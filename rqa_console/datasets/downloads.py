"""Downloading a file: resumed where it broke off, tried again, and kept only if its checksum is right."""

import hashlib
import time
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from engine.data.io.limits import MAX_FILE_BYTES
from engine.errors import InputError
from engine.events import OnProgress

PAUSES_SECONDS = (0.5, 2.0, 5.0)
_TIMEOUT_SECONDS = 30
_BYTES_PER_READ = 1 << 16
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Unreachable(InputError):
    """The server gives nothing, so asking it for other files is no use."""


def download(url: str, path: Path, md5: str, progress: OnProgress = lambda done, total: None) -> None:
    if path.exists() and _md5_of(path) == md5:
        return
    partial = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        try:
            resumed = _transfer(url, partial, progress)
        except InputError:
            if partial.exists() and not partial.stat().st_size:
                partial.unlink()
            raise
        if (found := _md5_of(partial)) == md5:
            partial.replace(path)
            return
        partial.unlink()
        if not resumed:  # Else the fault may lie in what an earlier command left.
            raise InputError(f"{url} has the wrong checksum: its MD5 is {found}, not {md5}. Try another --mirror.")


def _transfer(url: str, partial: Path, progress: OnProgress) -> bool:
    """Returns whether it built on bytes that were there before."""
    partial.touch()
    furthest = earlier = partial.stat().st_size
    pauses = iter(PAUSES_SECONDS)
    while (fault := _attempt(url, partial, progress)) is not None:
        if (size := partial.stat().st_size) > furthest:
            furthest, pauses = size, iter(PAUSES_SECONDS)
        if (pause := next(pauses, None)) is None:
            raise (InputError if size or isinstance(fault, HTTPError) else Unreachable)(
                f"{url} could not be downloaded ({getattr(fault, 'reason', fault)}). "
                "The same command goes on from here, and --mirror names another source."
            )
        time.sleep(pause)
    return earlier > 0


def _attempt(url: str, partial: Path, progress: OnProgress) -> Exception | None:
    """Returns a fault that another attempt may get past. One of the local disk is raised."""
    done = partial.stat().st_size
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={done}-"} if done else {}), timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # All of it is here already.
            return None
        if error.code < HTTPStatus.INTERNAL_SERVER_ERROR and error.code not in _WORTH_RETRYING:
            raise InputError(f"{url} could not be downloaded ({error.code} {error.reason}).") from None
        return error
    except (OSError, HTTPException) as error:
        if url.startswith("file:"):
            raise InputError(f"{url} could not be read ({getattr(error, 'reason', error)}).") from None
        return error
    done = done if response.status == HTTPStatus.PARTIAL_CONTENT else 0
    total = done + int(length) if (length := response.headers.get("Content-Length", "")).isdigit() else 0
    with response, partial.open("ab" if done else "wb") as file:
        while max(done, total) <= MAX_FILE_BYTES:
            progress(done, total)
            try:
                chunk = response.read(_BYTES_PER_READ)
            except (OSError, HTTPException) as error:
                return error
            if not chunk:
                return ConnectionError("the connection was cut") if done < total else None
            done += file.write(chunk)
    partial.unlink()
    raise InputError(f"{url} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB, so it is not the file asked for.")


def _md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
