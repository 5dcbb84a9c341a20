"""Executing one run: a spec, its inputs and a folder go in, and a finished run comes out."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from engine.data.windows import WindowCutter
from engine.evaluation.scoring import Scoring
from engine.events import Prepared
from engine.files import settle_on_disk
from engine.generating.workbench import Workbench
from engine.model.device import Device, choose_device, precision_tip
from engine.model.ensemble import LoadedModel, load_model
from engine.model.inference_config import CONFIG_KEY, InferenceConfig, read_inference_config, write_inference_config
from engine.model.memory import explaining_out_of_memory
from engine.model.reader import Reader
from engine.monitor import Monitor
from engine.plugins import explaining_plugin_faults
from engine.preparing import prepare
from engine.run_files import (
    GENERATED,
    MEMBER,
    PARTIAL,
    QUESTIONS,
    SCORING,
    START,
    TEACHER,
    WEIGHTS,
    read_checkpoint_info,
)
from engine.spec import EvalSpec, Spec, TrainingSpec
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
    data: Mapping[str, Mapping[str, Path]]
    """For each split, its files by data set name."""
    cache: Path | None = None


def execute(spec: Spec, inputs: Inputs, folder: Path, monitor: Monitor) -> None:
    """Run `spec` in `folder`, going on from the checkpoint there if it has one."""
    device = choose_device(spec.precision, monitor.warn)
    with explaining_plugin_faults(), explaining_out_of_memory(device):
        _execute(spec, inputs, folder, device, monitor)


def _execute(spec: Spec, inputs: Inputs, folder: Path, device: Device, monitor: Monitor) -> None:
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
    if isinstance(spec, EvalSpec):
        _warn_of_settings_left_behind(spec, start, monitor)
    model = load_model(start, device, spec.seed, monitor.warn)
    cutter = WindowCutter(model.tokenizer, spec.max_length, spec.overlap, inputs.cache)
    generated = next((source / QUESTIONS for source in by_role.get(GENERATED, ())), None)
    splits = prepare(spec, inputs.data, cutter, monitor, generated)
    scoring = Scoring(spec, splits, model.source, monitor)

    knows_no_answer = any(read_inference_config(one).knows_no_answer for one in by_role.get(MEMBER, [start]))
    if splits.train and not spec.reads_passages_only:  # Training on answers decides it anew.
        knows_no_answer = any(windows.has_unanswerable for windows in splits.train.values())
        if any(windows.lack_labels().any() for windows in splits.train.values()):
            knows_no_answer |= any(read_inference_config(one).knows_no_answer for one in by_role[TEACHER])
    inference = InferenceConfig(spec.model_dump(), knows_no_answer)
    with_tip = spec.precision == "auto" and not checkpoint

    if isinstance(spec, TrainingSpec) and isinstance(reader := model.source, Reader):
        setattr(reader.model.config, CONFIG_KEY, inference.as_config())
        setup = Setup(reader, Backprop(reader), splits.train, by_role, monitor, inputs.cache)
        state = TrainingState(make_method(spec, setup), setup, folder)
        if checkpoint:
            state.load_checkpoint(checkpoint)
        monitor.emit(_prepared(state.method.total_steps, device, with_tip))
        Loop(spec, state, scoring, monitor).run()
    else:
        monitor.emit(_prepared(0, device, with_tip))
        if recipe.make_files:
            imported(recipe.make_files)(spec, Workbench(model, device, cutter, splits.train, by_role, folder, monitor))
        with scoring.resumable(folder / SCORING):
            validated = scoring.validate(0)
            if not getattr(spec, "probe", None):
                _keep_untrained(model, start, inference, folder)
            scoring.finish(0, validated[1] if validated else {})


def _warn_of_settings_left_behind(spec: EvalSpec, start: Path, monitor: Monitor) -> None:
    """`predict` and `ask` answer as the model's run did, but a run's fields have fixed defaults."""
    stored, defaults = read_inference_config(start).fields, type(spec).model_fields
    for name, value in stored.items():
        is_default = name in defaults and getattr(spec, name) == defaults[name].default
        if is_default and value != getattr(spec, name) and spec.uses(name) and name != "precision":
            monitor.warn(
                f"This model's own run had {name}={value}, and this one has the default, {getattr(spec, name)}. "
                f"To score it as it was, give --set {name}={value}."
            )


def make_method(spec: TrainingSpec, setup: Setup) -> Method:
    return imported(all_recipes()[spec.recipe].method or "")(spec, setup)  # type: ignore[no-any-return]


def _keep_untrained(model: LoadedModel, start: Path, inference: InferenceConfig, folder: Path) -> None:
    """Write `best/`. A single model is saved as it was loaded, since it may have been given a new QA head."""
    made = folder / PARTIAL
    if start != made and isinstance(model.source, Reader):
        model.source.model.save_pretrained(made)
        model.source.tokenizer.save_pretrained(made)
    elif start != made:
        shutil.copytree(start, made, ignore=shutil.ignore_patterns(QUESTIONS), dirs_exist_ok=True)
    write_inference_config(made, inference)
    settle_on_disk(made)
    shutil.rmtree(folder / WEIGHTS, ignore_errors=True)
    made.rename(folder / WEIGHTS)


def _prepared(total_steps: int, device: Device, with_tip: bool) -> Prepared:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):  # rqa may run from its source, and few runs need nltk.
            versions[name] = version(name)
    tip = precision_tip(device) if with_tip else None
    return Prepared(total_steps, device.name, device.precision, torch.get_num_threads(), versions, tip)
