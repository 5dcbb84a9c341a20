"""Signatures, by which rqa tells that this user queued a run or started a study, in this very workspace.

A run names an interpreter and plug-ins, and anyone can write a workspace's files. So the key is kept outside, in the
user's configuration folder, and nothing without a signature by that key is started.
"""

import hmac
import json
import os
from pathlib import Path

from engine.errors import InputError
from engine.files import atomic_write
from rqa_console.workspace.paths import Workspace


def key_path() -> Path:
    """Where this user's signing key is kept."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config_home) / "rqa" / "key"


def signature_of(workspace: Workspace, content: object) -> bytes:
    """This user's signature of `content`, which must be serializable as JSON. Creates the key on first use."""
    key = _read_key() or _create_key()
    return _hmac(key, workspace, content)


def sign(workspace: Workspace, content: object, file: Path) -> None:
    """Write the signature of `content` to `file`."""
    with atomic_write(file) as partial:
        partial.write_bytes(signature_of(workspace, content))


def is_signed(workspace: Workspace, content: object, file: Path) -> bool:
    """Whether `file` holds this user's signature of `content` in this workspace."""
    key = _read_key()
    try:
        if not key or not file.is_file():
            return False
        return hmac.compare_digest(file.read_bytes(), _hmac(key, workspace, content))
    except OSError:
        return False


def _hmac(key: bytes, workspace: Workspace, content: object) -> bytes:
    """The HMAC of the content, the user's id and the workspace's path, which the content's paths are relative to."""
    message = json.dumps([os.getuid(), str(workspace.root), content], sort_keys=True)
    return hmac.new(key, message.encode(), "sha256").hexdigest().encode()


def _read_key() -> bytes | None:
    try:
        return key_path().read_bytes()
    except OSError:
        return None


def _create_key() -> bytes:
    """Write a random key that only this user can read, unless another process just has, and return the key."""
    from filelock import FileLock

    path = key_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # Two first commands must agree on one key.
            if not path.exists() or not path.read_bytes():
                with atomic_write(path) as partial:
                    partial.touch(mode=0o600)
                    partial.write_text(os.urandom(32).hex())
        return path.read_bytes()
    except OSError as error:
        cause = f"rqa signs what you queue with a key in {path}, which cannot be created ({error.strerror})."
        raise InputError(cause, "Set XDG_CONFIG_HOME to a folder of your own.") from None
