"""A spec, its files and a folder in; a finished run out."""

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import torch

from engine.data.windows import WindowCutter, Windows
from engine.evaluation.evaluator import Evaluator
from engine.events import Notice, Prepared
from engine.layout import WEIGHTS, checkpoint_position
from engine.model.device import choose_device
from engine.model.habits import CONFIG_KEY, Habits, read_habits
from engine.model.reader import Reader
from engine.model.source import check_window_fits
from engine.monitor import Monitor
from engine.preparing import overlap_problems, prepare_split
from engine.spec import ReptileSpec, Spec, SupervisedSpec
from engine.training.loop import Loop
from engine.training.method import Method
from engine.training.reptile import Reptile
from engine.training.state import TrainingState
from engine.training.supervised import Supervised

_LIBRARIES = ("rqa", "torch", "transformers", "tokenizers", "numpy", "nltk")


@dataclass(frozen=True)
class Inputs:
    model: Callable[[], Path]
    """Gives the folder of the model to start from. A run that resumes from a checkpoint never asks."""
    data: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """For each split, its files by data set name."""
    cache: Path | None = None


def execute(spec: Spec, inputs: Inputs, folder: Path, monitor: Monitor) -> None:
    """Run `spec` in `folder`, going on from the checkpoint there if it has one."""
    position = checkpoint_position(folder)
    monitor.task("loading the model")
    model = folder / WEIGHTS if position and (folder / WEIGHTS).is_dir() else inputs.model()
    check_window_fits(model, spec.max_length)
    reader = Reader.load(model, choose_device(), spec.seed, lambda message: monitor.emit(Notice(message)))

    cutter = WindowCutter(reader.backend_tokenizer, spec.max_length, spec.overlap, inputs.cache)
    train, val, test = (prepare_split(spec, split, inputs.data.get(split, {}), cutter, monitor) for split in spec.data)
    for problem in overlap_problems(train, {"val": val, "test": test}):
        monitor.emit(Notice(problem))
    # Training decides anew whether the model knows "no answer". A run that only scores it changes nothing.
    knows_no_answer = any(map(_has_unanswerable, train.values())) if train else read_habits(model).knows_no_answer
    setattr(reader.model.config, CONFIG_KEY, Habits(spec.model_dump(), knows_no_answer).as_config())
    state = TrainingState(reader, _method(spec, reader, train), folder)
    if position:
        state.load_checkpoint(position)

    def evaluator(split: str, datasets: Mapping[str, Windows]) -> Evaluator | None:
        thresholds = {name: spec.threshold_for(_has_unanswerable(windows)) for name, windows in datasets.items()}
        return Evaluator(split, datasets, spec.decoder, spec.max_answer_length, thresholds) if datasets else None

    loop = Loop(spec, state, evaluator("val", val), evaluator("test", test), monitor)
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    device = reader.device
    monitor.emit(Prepared(loop.total_steps, device.name, device.precision, torch.get_num_threads(), versions))
    loop.run()


def _has_unanswerable(windows: Windows) -> bool:
    return any(not example.answers for example in windows.examples)


def _method(spec: Spec, reader: Reader, train: Mapping[str, Windows]) -> Method | None:
    if isinstance(spec, SupervisedSpec):
        return Supervised(spec, reader, train)
    if isinstance(spec, ReptileSpec):
        return Reptile(spec, reader, train)
    return None
