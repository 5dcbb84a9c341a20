"""rqa's own training, evaluation and Reptile, as a run calls them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from benchmarks.speed import workload
from benchmarks.speed.arena import BenchmarkConfig, Lap
from benchmarks.speed.workload import FINETUNE, WARM_UP, timed, tokens_in
from engine.data.windows import Window
from engine.evaluation.evaluator import Evaluator
from engine.model.device import choose_device
from engine.model.reader import Reader
from engine.training.backprop import Backprop
from engine.training.losses import window_loss
from engine.training.method import Setup
from engine.training.methods.reptile import Reptile
from engine.training.optimizer import make_adamw


def _reader(config: BenchmarkConfig) -> Reader:
    return Reader.load(config.model, choose_device(config.precision), 0, lambda warning: None)


class RqaTraining:
    """rqa's training steps, on shuffled batches."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._reader = _reader(config)
        self._config = config
        self._backprop = Backprop(self._reader)
        self._adamw = make_adamw(self._reader.weights().values(), FINETUNE.lr, 0)

    def warm_up(self) -> None:
        batches = workload.shuffled_batches(self._config, WARM_UP)
        self._train(batches[: len(batches) // 2])

    def lap(self, number: int) -> Lap:
        batches = workload.shuffled_batches(self._config, number)
        return timed(lambda: self._train(batches))

    def _train(self, batches: Sequence[Sequence[Window]]) -> int:
        for batch in batches:
            self._backprop.backward(batch, partial(self._loss, len(batch)))
            self._backprop.apply(self._adamw)
        return tokens_in(batches)

    def _loss(self, windows_in_batch: int, micro_batch: Sequence[Window]) -> Tensor:
        return window_loss(self._reader.read(micro_batch)).sum() / windows_in_batch


class RqaEvaluation:
    """rqa's evaluation, from windows to scores, with both decoders."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._reader = _reader(config)
        self._datasets = workload.validation_sets(config)
        self._evaluator = Evaluator("val", self._datasets, FINETUNE.decoder, FINETUNE.max_answer_length)

    def warm_up(self) -> None:
        self._evaluate()

    def lap(self, number: int) -> Lap:
        return timed(self._evaluate)

    def _evaluate(self) -> int:
        self._evaluator.scores(self._evaluator.predict(self._reader).spans, FINETUNE.decoder)
        return tokens_in(self._datasets.values())


def training_in_float32(config: BenchmarkConfig) -> RqaTraining:
    return RqaTraining(replace(config, precision="fp32"))


def evaluation_in_float32(config: BenchmarkConfig) -> RqaEvaluation:
    return RqaEvaluation(replace(config, precision="fp32"))


class RqaReptileSteps:
    """rqa's Reptile steps."""

    def __init__(self, config: BenchmarkConfig) -> None:
        reader = _reader(config)
        self._setup = Setup(reader, Backprop(reader), workload.reptile_sets(config))
        self._method = Reptile(workload.REPTILE, self._setup)

    def warm_up(self) -> None:
        Reptile(workload.REPTILE_WARM_UP, self._setup).step(0)

    def lap(self, number: int) -> Lap:
        return timed(lambda: sum(self._method.step(task).tokens for task in workload.reptile_tasks(number)))
