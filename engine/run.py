"""A spec, its files and a folder in; a finished run out."""

import platform
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from engine.combining import combine
from engine.data.windows import WindowCutter, Windows
from engine.errors import InputError
from engine.evaluation.evaluator import Evaluator, report_results
from engine.events import Evaluated, Prepared
from engine.files import flush_to_disk
from engine.model.combination import read_combination
from engine.model.device import Device, choose_device, precision_tip
from engine.model.ensemble import load_model
from engine.model.inference_config import CONFIG_KEY, InferenceConfig, read_inference_config, write_inference_config
from engine.model.language_head import find_language_head
from engine.model.memory import explaining_out_of_memory
from engine.model.reader import Reader
from engine.model.source import check_window_fits
from engine.monitor import Monitor
from engine.preparing import Splits, prepare
from engine.run_files import PARTIAL, WEIGHTS, read_checkpoint_info
from engine.spec import SEVERAL_MODELS, CombineSpec, MlmSpec, ReptileSpec, Spec, SupervisedSpec, TrainingSpec
from engine.training.freezing import freeze_lowest
from engine.training.loop import Loop
from engine.training.method import Method
from engine.training.methods.mlm import MaskedLanguageModel
from engine.training.methods.reptile import Reptile
from engine.training.methods.supervised import AnyMention, Supervised
from engine.training.state import TrainingState

_LIBRARIES = ("rqa", "torch", "transformers", "tokenizers", "numpy", "nltk")


@dataclass(frozen=True)
class Inputs:
    model: Callable[[], Path]
    """Gives the folder of the model to start from. A run that resumes from a checkpoint never asks."""
    data: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """For each split, its files by data set name."""
    cache: Path | None = None
    members: Callable[[], Sequence[Path]] = tuple
    """Gives the models that `combine` joins."""
    first_model: Callable[[], Path] | None = None
    """Gives the model that the run's line of ancestors began with, if that is not `model`."""


def execute(spec: Spec, inputs: Inputs, folder: Path, monitor: Monitor) -> None:
    """Run `spec` in `folder`, going on from the checkpoint there if it has one."""
    device = choose_device(spec.precision, monitor.warn)
    with explaining_out_of_memory(device):
        _execute(spec, inputs, folder, device, monitor)


def _execute(spec: Spec, inputs: Inputs, folder: Path, device: Device, monitor: Monitor) -> None:
    position = read_checkpoint_info(folder)
    monitor.task("loading the model")
    model = folder / WEIGHTS if position and (folder / WEIGHTS).is_dir() else inputs.model()
    if isinstance(spec, CombineSpec) or read_combination(model):
        _join_and_score(spec, model, inputs, folder, device, monitor)
        return
    check_window_fits(model, spec.max_length)
    reader = Reader.load(model, device, spec.seed, monitor.warn)
    cutter = WindowCutter(reader.backend_tokenizer, spec.max_length, spec.overlap, inputs.cache)
    splits = prepare(spec, inputs.data, cutter, monitor)
    knows_no_answer = read_inference_config(model).knows_no_answer
    if splits.train and not spec.reads_passages_only:  # Training on answers decides it anew.
        knows_no_answer = any(map(_has_unanswerable, splits.train.values()))
    setattr(reader.model.config, CONFIG_KEY, InferenceConfig(spec.model_dump(), knows_no_answer).as_config())
    state = TrainingState(reader, _method(spec, reader, splits.train, inputs), folder)
    if position:
        state.load_checkpoint(position)
    loop = Loop(spec, state, *_evaluators(spec, splits), monitor)
    monitor.emit(_prepared(loop.total_steps, device, with_tip=spec.precision == "auto" and not position))
    loop.run()


def _method(spec: Spec, reader: Reader, train: Mapping[str, Windows], inputs: Inputs) -> Method | None:
    if isinstance(spec, SupervisedSpec):
        if spec.frozen_share:
            freeze_lowest(reader.model, spec.frozen_share)
        return (AnyMention if spec.loss == "mentions" else Supervised)(spec, reader, train)
    if isinstance(spec, ReptileSpec):
        return Reptile(spec, reader, train)
    if isinstance(spec, MlmSpec):
        head = find_language_head(spec.head_from, (inputs.first_model or inputs.model)())
        return MaskedLanguageModel(spec, reader, train, head)
    return None


def _join_and_score(spec: Spec, model: Path, inputs: Inputs, folder: Path, device: Device, monitor: Monitor) -> None:
    """Nothing is trained, so there is no checkpoint: a stopped run starts over."""
    if isinstance(spec, TrainingSpec):
        raise InputError(SEVERAL_MODELS)
    members, made = inputs.members() if isinstance(spec, CombineSpec) else [model], folder / PARTIAL
    for member in members:
        check_window_fits(member, spec.max_length)
    shutil.rmtree(made, ignore_errors=True)
    combine(spec, members, made, monitor.warn) if isinstance(spec, CombineSpec) else shutil.copytree(model, made)
    write_inference_config(
        made,
        InferenceConfig(spec.model_dump(), any(read_inference_config(member).knows_no_answer for member in members)),
    )
    team = load_model(made, device, spec.seed, monitor.warn)
    cutter = WindowCutter(team.tokenizer, spec.max_length, spec.overlap, inputs.cache)
    val, test = _evaluators(spec, prepare(spec, inputs.data, cutter, monitor))
    monitor.emit(_prepared(0, device, with_tip=spec.precision == "auto"))
    final = []
    if val:
        final.append((val, val.predict(team.source, monitor.task("evaluating"))))
        monitor.emit(Evaluated(0, val.scores(final[0][1], val.decoder), kept=True))
    if test:
        final.append((test, test.predict(team.source, monitor.task("scoring test data"))))
    for path in made.rglob("*"):
        flush_to_disk(path)
    shutil.rmtree(folder / WEIGHTS, ignore_errors=True)
    made.rename(folder / WEIGHTS)
    report_results(final, 0, monitor.emit)


def _evaluators(spec: Spec, splits: Splits) -> tuple[Evaluator | None, Evaluator | None]:
    def evaluator(split: str, datasets: Mapping[str, Windows]) -> Evaluator | None:
        thresholds = {name: spec.threshold_for(_has_unanswerable(windows)) for name, windows in datasets.items()}
        return Evaluator(split, datasets, spec.decoder, spec.max_answer_length, thresholds) if datasets else None

    return evaluator("val", splits.val), evaluator("test", splits.test)


def _has_unanswerable(windows: Windows) -> bool:
    return any(not example.answers for example in windows.examples)


def _prepared(total_steps: int, device: Device, with_tip: bool) -> Prepared:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):  # rqa may run from its source, and few runs need nltk.
            versions[name] = version(name)
    tip = precision_tip(device) if with_tip else None
    return Prepared(total_steps, device.name, device.precision, torch.get_num_threads(), versions, tip)
