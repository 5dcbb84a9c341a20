"""Writing a run's model as a folder of its own."""

import glob
import os
import shutil
from pathlib import Path

from engine.errors import InputError
from engine.files import check_folder_name, refuse_links, settle_on_disk
from engine.model.inference_config import InferenceConfig, read_inference_config, write_inference_config


def export_model(weights: Path, spec: dict[str, object], card: str, folder: Path) -> None:
    """The folder appears whole or not at all, and never in place of a user's files."""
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
        shutil.copytree(weights, staging, copy_function=shutil.copyfile)
        # A run stored by the first release has no inference settings in its config.json.
        write_inference_config(staging, InferenceConfig(spec, read_inference_config(weights).knows_no_answer))
        (staging / "README.md").write_text(card, encoding="utf-8")
        settle_on_disk(staging)
        if folder.exists():  # It may be someone's working folder, so it is filled and not replaced.
            for entry in staging.iterdir():
                entry.rename(folder / entry.name)
        else:
            staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
