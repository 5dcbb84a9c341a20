"""Executing one run: a spec, its inputs and a folder go in, and a finished run comes out."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from engine.data.exposure import Exposure
from engine.data.selection import DataFiles, SelectedData, select_examples
from engine.data.windows import WindowCutter
from engine.evaluation.scoring import Scoring
from engine.events import Prepared
from engine.files import settle_on_disk
from engine.generating.context import RunContext
from engine.model.device import Device, choose_device, precision_tip
from engine.model.ensemble import LoadedModel, load_model
from engine.model.inference_config import CONFIG_KEY, reading_fields, write_inference_config
from engine.model.memory import explaining_out_of_memory
from engine.model.reader import Reader
from engine.monitor import Monitor
from engine.plugins import explaining_plugin_faults
from engine.preparing import prepare
from engine.run_files import (
    GENERATED,
    PARTIAL,
    QUESTIONS,
    SCORING,
    START,
    WEIGHTS,
    read_checkpoint_info,
)
from engine.spec import SPLITS, ReaderSpec, TrainingSpec
from engine.spec.registry import all_recipes, imported
from engine.training.backprop import Backprop
from engine.training.loop import Loop
from engine.training.method import Method, Setup
from engine.training.state import TrainingState

_LIBRARIES = ("rqa", "torch", "transformers", "tokenizers", "numpy", "nltk")


@dataclass(frozen=True)
class Inputs:
    """Where a run's inputs are on this machine."""

    by_role: Mapping[str, Sequence[Path]]
    """Those that its spec declares. A run that has a checkpoint needs no start and no members."""
    data: DataFiles
    cache: Path | None = None
    exposure: Exposure = field(default_factory=Exposure)
    """What the runs that it builds on were trained and chosen on."""


def execute(spec: ReaderSpec, inputs: Inputs, folder: Path, monitor: Monitor) -> None:
    """Run `spec` in `folder`, going on from the checkpoint there if it has one."""
    device = choose_device(spec.precision, monitor.warn)
    with explaining_plugin_faults(), explaining_out_of_memory(device):
        _execute(spec, inputs, folder, device, monitor)


def _execute(spec: ReaderSpec, inputs: Inputs, folder: Path, device: Device, monitor: Monitor) -> None:
    checkpoint = read_checkpoint_info(folder)
    monitor.task("loading the model")
    resumed = bool(checkpoint) and (folder / WEIGHTS).is_dir()
    by_role = {**inputs.by_role, START: [folder / WEIGHTS]} if resumed else inputs.by_role
    spec.check_inputs(by_role)
    shutil.rmtree(start := folder / PARTIAL, ignore_errors=True)
    if (recipe := all_recipes()[spec.recipe]).make_model and not resumed:
        imported(recipe.make_model)(spec, by_role, start, monitor.warn)
    else:
        (start,) = by_role[START]
    model = load_model(start, device, spec.seed, monitor.warn)
    generated = next((source / QUESTIONS for source in by_role.get(GENERATED, ())), None)
    selection = select_examples(spec, inputs.data, inputs.cache, monitor, generated)
    spec = _with_no_answer_decided(spec, selection)

    is_probe = bool(getattr(spec, "probe", None))
    trained_on = selection.examples("train") if isinstance(spec, TrainingSpec) else []
    exposure = inputs.exposure.after(trained_on, selection.examples("val"))
    if not is_probe:  # Nothing can start from a probe's run.
        exposure.write(folder)

    cutter = WindowCutter(model.tokenizer, spec.max_length, spec.overlap, inputs.cache, spec.max_question_length)
    splits = prepare(spec, selection, exposure, cutter, monitor)
    scoring = Scoring(spec, splits, model.source, monitor)
    prepared = _prepared(device, selection, with_tip=spec.precision == "auto" and not checkpoint)

    if isinstance(spec, TrainingSpec) and isinstance(reader := model.source, Reader):
        setattr(reader.model.config, CONFIG_KEY, reading_fields(spec.model_dump()))
        setup = Setup(reader, Backprop(reader), splits.train, by_role, monitor, inputs.cache)
        state = TrainingState(make_method(spec, setup), setup, folder)
        if checkpoint:
            state.load_checkpoint(checkpoint)
        loop = Loop(spec, state, scoring, monitor)
        eval_every = loop.eval_every if splits.val else None
        monitor.emit(replace(prepared, total_steps=loop.total_steps, eval_every=eval_every))
        loop.run()
    else:
        monitor.emit(prepared)
        if recipe.make_files:
            imported(recipe.make_files)(spec, RunContext(model, device, cutter, splits.train, by_role, folder, monitor))
        with scoring.resumable(folder / SCORING):
            validated = scoring.validate(0)
            if not is_probe:
                _keep_untrained(model, start, spec, folder)
            scoring.finish(0, validated[1] if validated else {})


def _with_no_answer_decided(spec: ReaderSpec, selection: SelectedData) -> ReaderSpec:
    """Submitting a run decides `no_answer`. A run that 0.2 stored still says `auto`, and all its data decides."""
    if spec.no_answer != "auto":
        return spec
    labelled = [dataset for split in SPLITS for dataset in getattr(selection, split) if dataset.labelled]
    has_unanswerable = any(one.has_label and not one.answers for dataset in labelled for one in dataset.examples)
    return spec.model_copy(update={"no_answer": "on" if has_unanswerable else "off"})


def make_method(spec: TrainingSpec, setup: Setup) -> Method:
    return imported(all_recipes()[spec.recipe].method or "")(spec, setup)  # type: ignore[no-any-return]


def _keep_untrained(model: LoadedModel, start: Path, spec: ReaderSpec, folder: Path) -> None:
    """Write `best/`. A single model is saved as it was loaded, since it may have been given a new QA head."""
    made = folder / PARTIAL
    if start != made and isinstance(model.source, Reader):
        model.source.model.save_pretrained(made)
        model.source.tokenizer.save_pretrained(made)
    elif start != made:
        shutil.copytree(start, made, ignore=shutil.ignore_patterns(QUESTIONS), dirs_exist_ok=True)
    write_inference_config(made, spec.model_dump())
    settle_on_disk(made)
    shutil.rmtree(folder / WEIGHTS, ignore_errors=True)
    made.rename(folder / WEIGHTS)


def _prepared(device: Device, selection: SelectedData, with_tip: bool) -> Prepared:
    """The event for a run that takes no steps."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):  # rqa may run from its source, and few runs need nltk.
            versions[name] = version(name)
    tip = precision_tip(device) if with_tip else None
    threads = torch.get_num_threads()
    return Prepared(0, device.name, device.precision, threads, versions, tip, selection.excluded_from_training)
