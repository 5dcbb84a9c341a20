"""The folder that a run's model is exported to, and the hidden staging folder in which it is put together."""

import glob
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from engine.checksums import EXPORT_CHECKSUMS, seal_export
from engine.errors import InputError
from engine.files import check_folder_name, copy_folder, explaining_full_disk, flush_with_permissions, refuse_links
from engine.model.inference_config import write_inference_config
from engine.run_files import QUESTIONS

_LOCK = "export.lock"
_STAGING_ID_PATTERN = "[0-9a-f]" * 8


@contextmanager
def staged_export(
    find_weights: Callable[[], Path], settings: dict[str, object], folder: Path, lock: AbstractContextManager[None]
) -> Iterator[Path]:
    """Copy a run's model to a staging folder, yield the copy for the caller to add to, and then move it to `folder`.

    `folder` appears whole or not at all, and never in place of a user's files. `settings` are the inference settings
    to store with the model. `lock` keeps `rqa gc` from deleting the weights while they are found and copied.
    """
    check_folder_name(folder)
    _require_empty(folder)
    folder = folder.resolve()
    hint = "Nothing was written. Free some space, or name a folder on another disk."
    with explaining_full_disk(folder, hint), ExitStack() as stack:
        with lock:
            weights = find_weights()
            if folder.is_relative_to(weights.resolve()):
                raise InputError(f"{folder} is inside the run's own weights. Name a folder elsewhere.")
            refuse_links(weights)
            for abandoned in abandoned_exports(folder.parent, glob.escape(folder.name)):
                shutil.rmtree(abandoned, ignore_errors=True)
            staging = stack.enter_context(_staging_folder(folder))
            copy = staging / "model"
            # Generated questions hold the user's passages, and an exported model may be published.
            copy_folder(weights, copy, leave_out=QUESTIONS)
        write_inference_config(copy, settings)
        yield copy
        seal_export(copy)  # Lists the weights' checksums.
        flush_with_permissions(copy)
        _move_into_place(copy, folder)


def abandoned_exports(parent: Path, name_pattern: str = "*") -> list[Path]:
    """The staging folders in `parent` whose export was killed. A running export holds its folder's lock."""
    staging_folders = parent.glob(f".{name_pattern}.{_STAGING_ID_PATTERN}.partial")
    return [folder for folder in staging_folders if folder.is_dir() and not _is_locked(folder)]


@contextmanager
def _staging_folder(folder: Path) -> Iterator[Path]:
    """A new hidden folder beside `folder`. It is locked while it is in use, and then deleted."""
    import fcntl

    staging = folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.partial")
    staging.mkdir(parents=True)
    try:
        with (staging / _LOCK).open("wb") as file:
            with suppress(OSError):  # A disk that has no locks can still take an export.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _is_locked(staging: Path) -> bool:
    """Whether a running export holds the lock of this staging folder."""
    import fcntl

    try:
        with (staging / _LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Name a new or an empty folder.")


def _move_into_place(copy: Path, folder: Path) -> None:
    """Move the finished `copy` to `folder`, which must be absent or empty."""
    _require_empty(folder)  # Another export may have finished meanwhile.
    if not folder.exists():
        copy.rename(folder)
        return
    # The empty folder may be someone's working directory, so it is filled and not replaced.
    # The checksums move first: if the process is killed before the weights follow, verification reports them missing.
    for entry in sorted(copy.iterdir(), key=lambda entry: entry.name != EXPORT_CHECKSUMS):
        entry.rename(folder / entry.name)
