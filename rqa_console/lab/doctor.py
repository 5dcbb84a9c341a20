"""Checking what runs depend on, and saying how to mend each fault. It downloads nothing and changes nothing."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from engine.augment.wordnet import INSTALL_WORDNET, installed_wordnet
from engine.data.io.formats import read_dataset
from engine.data.io.sources import named_files
from engine.errors import RqaError
from engine.files import nearest_existing
from engine.model.source import DEFAULT_ENCODER, cached_model
from engine.plugins import active_plugins
from engine.spec import BaselineSpec, FinetuneSpec
from rqa_console.jobs.submit.backend_choice import choose_backend
from rqa_console.machine.gpus import read_driver
from rqa_console.machine.torch_check import CheckResult, judge_torch, probe_in_a_process
from rqa_console.reports.render.text import counted, size
from rqa_console.store.database import inspect_database
from rqa_console.workspace.damage import damaged_runs, damaged_state
from rqa_console.workspace.paths import Workspace

# A DistilBERT run's checkpoint, the next one while it is written, and its kept weights.
_BYTES_FOR_A_RUN = 2.5e9


def examine(workspace: Workspace, on_task: Callable[[str], None]) -> Iterator[CheckResult]:
    on_task("trying torch")
    yield judge_torch(probe_in_a_process(), read_driver(), os.environ.get("CUDA_VISIBLE_DEVICES"))
    yield _wordnet()
    yield _model_cache()
    on_task("reading the data")
    yield _data(workspace)
    yield _disk(workspace.root)
    yield _reading("database", lambda: inspect_database(workspace.database))
    on_task("checking the runs")
    for error in damaged_runs(workspace):
        yield CheckResult("runs", "problem", error.cause, error.mend)
    for problem in damaged_state(workspace):
        yield CheckResult("workspace", "warning", problem, "No run is lost by it.")
    yield _reading("rqa.toml", lambda: _config(workspace))
    if (plugins := _reading("plug-ins", lambda: "\n".join(plugin.name for plugin in active_plugins()))).found:
        yield plugins


def _wordnet() -> CheckResult:
    if place := installed_wordnet():
        return CheckResult("WordNet", "ok", f"It is in {place}.")
    return CheckResult("WordNet", "warning", "It is not installed. The operations sr and ri need it.", INSTALL_WORDNET)


def _model_cache() -> CheckResult:
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE)
    if cached_model(DEFAULT_ENCODER):
        return CheckResult("model cache", "ok", f"{folder} holds {DEFAULT_ENCODER}.")
    if not _writable(folder):
        return CheckResult(
            "model cache", "problem", f"{folder} cannot be written.", "Set HF_HOME to a folder of your own."
        )
    mend = "The first run that needs it downloads it. With no network, copy it to a folder and name that with --model."
    return CheckResult("model cache", "warning", f"{folder} does not hold {DEFAULT_ENCODER}.", mend)


def _data(workspace: Workspace) -> CheckResult:
    expected = [
        entry
        for spec in (BaselineSpec.model_validate({}), FinetuneSpec.model_validate({}))
        for entries in spec.data.values()
        for entry in entries
    ]
    folders = {name: workspace.datasets / name for name in expected}
    present = {name: folder for name, folder in folders.items() if folder.is_dir() and any(folder.glob("[!.]*"))}
    try:
        counts = {
            name: sum(len(read_dataset(file).examples) for file in named_files([folder]).values())
            for name, folder in present.items()
        }
    except RqaError as error:
        return CheckResult("data", "problem", str(error), "Mend that file, or delete it and run `rqa data fetch`.")
    found = [f"{name} has {counted(count, 'question')}." for name, count in counts.items()]
    if missing := [name for name in folders if name not in present]:
        found.append(f"{workspace.datasets} lacks {', '.join(missing)}.")
        return CheckResult("data", "warning", " ".join(found), "Run `rqa data fetch`, or give runs --train and --val.")
    return CheckResult("data", "ok", " ".join(found))


def _disk(root: Path) -> CheckResult:
    if not _writable(root):
        return CheckResult("disk", "problem", f"{root} cannot be written.", "Name another folder with --workspace.")
    free = shutil.disk_usage(nearest_existing(root)).free
    if free >= _BYTES_FOR_A_RUN:
        return CheckResult("disk", "ok", f"{size(free)} is free.")
    found = f"{size(free)} is free, and a DistilBERT run needs up to {size(_BYTES_FOR_A_RUN)}."
    return CheckResult(
        "disk", "warning", found, "Run `rqa gc --weights`, or name a folder on another disk with --workspace."
    )


def _config(workspace: Workspace) -> str:
    choose_backend(workspace, None)
    return "It is valid." if workspace.config.exists() else "There is none, and none is needed."


def _reading(check: str, read: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(check, "ok", read())
    except RqaError as error:
        return CheckResult(check, "problem", error.cause, error.mend or f"Correct the {check}.")


def _writable(folder: Path) -> bool:
    nearest = nearest_existing(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
