"""Signatures, by which rqa tells that this user queued a run or started a study, in this very workspace.

A run names an interpreter and plug-ins, and anyone can write a workspace's files. So the key is kept outside, in the
user's configuration folder, and nothing without a signature by that key is started.
"""

import hmac
import json
import os
from contextlib import suppress
from pathlib import Path

from engine.errors import InputError
from engine.files import replacing
from rqa_console.workspace.paths import Workspace


def key_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "rqa" / "key"


def signature_of(workspace: Workspace, content: object) -> bytes:
    return _signature(_key() or _new_key(), workspace, content)


def sign(workspace: Workspace, content: object, file: Path) -> None:
    with replacing(file) as partial:
        partial.write_bytes(signature_of(workspace, content))


def is_signed(workspace: Workspace, content: object, file: Path) -> bool:
    with suppress(OSError):
        if (key := _key()) and file.is_file():
            return hmac.compare_digest(file.read_bytes(), _signature(key, workspace, content))
    return False


def _signature(key: bytes, workspace: Workspace, content: object) -> bytes:
    """It covers the workspace's path, since the content has paths that are relative to that."""
    return (
        hmac.new(key, json.dumps([os.getuid(), str(workspace.root), content], sort_keys=True).encode(), "sha256")
        .hexdigest()
        .encode()
    )


def _key() -> bytes | None:
    with suppress(OSError):
        return key_path().read_bytes()
    return None


def _new_key() -> bytes:
    from filelock import FileLock

    path = key_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # Two first commands must agree on one key.
            if not path.exists() or not path.read_bytes():
                with replacing(path) as partial:
                    partial.touch(mode=0o600)
                    partial.write_text(os.urandom(32).hex())
        return path.read_bytes()
    except OSError as error:
        cause = f"rqa signs what you queue with a key in {path}, which cannot be made ({error.strerror})."
        raise InputError(cause, "Set XDG_CONFIG_HOME to a folder of your own.") from None
