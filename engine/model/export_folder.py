"""The folder that a run's model is exported to, and the hidden staging folder in which it is put together."""

import glob
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from engine.checksums import EXPORT_CHECKSUMS, seal_export
from engine.errors import InputError
from engine.files import check_folder_name, copy_folder, explaining_full_disk, refuse_links, settle_on_disk
from engine.model.inference_config import write_inference_config
from engine.run_files import QUESTIONS

_LOCK = "export.lock"


@contextmanager
def exported(
    find_weights: Callable[[], Path], settings: dict[str, object], folder: Path, lock: AbstractContextManager[None]
) -> Iterator[Path]:
    """Gives a copy to work on. The folder appears whole or not at all, and never in place of a user's files.

    `lock` keeps `gc` away while the weights are found and copied.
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
            for left in abandoned_exports(folder.parent, glob.escape(folder.name)):
                shutil.rmtree(left, ignore_errors=True)
            copy = stack.enter_context(_staging_for(folder)) / "model"
            # Generated questions hold the user's passages, and an exported model may be published.
            copy_folder(weights, copy, leave_out=QUESTIONS)
        write_inference_config(copy, settings)
        yield copy
        seal_export(copy)
        settle_on_disk(copy)
        _move_into_place(copy, folder)


def abandoned_exports(parent: Path, name_pattern: str = "*") -> list[Path]:
    """The staging folders in `parent` whose export was killed. One that is still under way holds its lock."""
    staged = parent.glob(f".{name_pattern}.{'[0-9a-f]' * 8}.partial")
    return [folder for folder in staged if folder.is_dir() and not _is_locked(folder)]


@contextmanager
def _staging_for(folder: Path) -> Iterator[Path]:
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
    _require_empty(folder)  # Another export may have finished meanwhile.
    if not folder.exists():
        copy.rename(folder)
        return
    # It may be someone's working folder, so it is filled and not replaced.
    # The checksums go first, so that they show it if a kill keeps the weights from following.
    for entry in sorted(copy.iterdir(), key=lambda entry: entry.name != EXPORT_CHECKSUMS):
        entry.rename(folder / entry.name)
