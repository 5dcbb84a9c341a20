"""The folder that a run's model is exported to."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from engine.errors import InputError
from engine.files import check_folder_name, refuse_links, settle_on_disk
from engine.model.inference_config import write_inference_config
from engine.run_files import QUESTIONS


@contextmanager
def exported(
    weights: Path, settings: dict[str, object], folder: Path, lock: AbstractContextManager[None]
) -> Iterator[Path]:
    """Gives a copy to work on. The folder appears whole or not at all, and never in place of a user's files."""
    check_folder_name(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Name a new or an empty folder.")
    folder = folder.resolve()
    if folder.is_relative_to(weights.resolve()):
        raise InputError(f"{folder} is inside the run's own weights. Name a folder elsewhere.")
    refuse_links(weights)
    for left in folder.parent.glob(f".{glob.escape(folder.name)}.{'[0-9a-f]' * 8}.partial"):
        shutil.rmtree(left, ignore_errors=True)  # An earlier export was killed.
    staging = folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.partial")
    try:
        # Generated questions hold the user's passages, and an exported model may be published.
        with lock:  # So that `gc` does not take the weights meanwhile.
            shutil.copytree(weights, staging, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(QUESTIONS))
        write_inference_config(staging, settings)
        yield staging
        settle_on_disk(staging)
        if folder.exists():  # It may be someone's working folder, so it is filled and not replaced.
            for entry in staging.iterdir():
                entry.rename(folder / entry.name)
        else:
            staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
