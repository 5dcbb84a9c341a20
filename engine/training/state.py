"""All that a run has learned so far, and its two forms on disk: `best/` and the checkpoint."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from engine.checksums import BLANK_CHECKSUM, seal_checkpoint
from engine.errors import Diverged
from engine.evaluation.evaluator import Predicted
from engine.files import settle_on_disk
from engine.model.memory import has_memory_to_spare
from engine.run_files import CHECKPOINT, PARTIAL, WEIGHTS, CheckpointInfo
from engine.training.method import Method, Setup, prefixed, under


class TrainingState:
    """A training run's step, its best weights so far, and the saving and loading of both.

    There are no random states to store, because the loop derives them from the seed and the step.
    """

    def __init__(self, method: Method, setup: Setup, folder: Path) -> None:
        self.method, self.reader, self.backprop, self._folder = method, setup.reader, setup.backprop, folder
        self.step = self.skipped_steps = 0
        self.evaluated_step: int | None = None
        self.kept_step: int | None = None
        self.kept_f1: float | None = None
        self.kept_predictions: Predicted = {}
        self.best_f1: float | None = None
        self.evaluations_since_best = 0
        self._best_weights: dict[str, Tensor] = {}
        self._best_is_saved = False

    def count_evaluation(self, f1: float | None) -> None:
        """`f1` is None for one that is known not to be the best."""
        self.evaluated_step = self.step
        if f1 is not None and (self.best_f1 is None or f1 > self.best_f1):
            self.best_f1, self.evaluations_since_best = f1, 0
        else:
            self.evaluations_since_best += 1

    def keep(self, f1: float, predictions: Predicted, copy_weights: bool) -> None:
        """Make this step the run's result. Without a copy, the result is whatever the weights are at the end."""
        self.kept_step, self.kept_f1, self.kept_predictions = self.step, f1, predictions
        self._best_weights, self._best_is_saved = {}, False
        if copy_weights:
            self._best_weights = self._copy_weights()

    @torch.no_grad()
    def _copy_weights(self) -> dict[str, Tensor]:
        """The copy stays on a card that has room for it. Sending it to the host takes as long as several steps."""
        names, weights = zip(*self.reader.weights().items(), strict=True)
        if has_memory_to_spare(self.reader.device, sum(weight.nbytes for weight in weights)):
            return dict(zip(names, torch._foreach_mul(weights, 1.0), strict=True))
        return {name: weight.to("cpu", copy=True) for name, weight in zip(names, weights, strict=True)}

    def go_back_to_best(self) -> None:
        if self._best_weights:
            self._load_weights(self._best_weights)

    def rescue_best(self) -> None:
        """After a fault, save the best weights if there are any. The current ones may be half updated."""
        if self._best_weights:
            # The card may have no memory left to check them in. If it is lost, the last checkpoint's best remain.
            self._best_weights = {name: weight.cpu() for name, weight in self._best_weights.items()}
            self.save_weights()

    def save_weights(self) -> None:
        """Write `best/`: the best weights so far or, where none are chosen, the current ones."""
        if self._best_is_saved:
            return
        weights = self.reader.model.state_dict() | self._best_weights
        _require_finite(self._best_weights or self.reader.weights(), self.step)
        final = self._folder / WEIGHTS
        with self._scratch() as scratch:
            self.reader.model.save_pretrained(scratch, state_dict=weights)
            if not final.exists():
                self.reader.tokenizer.save_pretrained(scratch)
            settle_on_disk(scratch)
            if final.exists():
                for file in scratch.glob("*.safetensors"):
                    file.replace(final / file.name)
            else:
                scratch.rename(final)
        self._best_is_saved = bool(self._best_weights)

    def save_checkpoint(self) -> None:
        _require_finite(self.reader.weights(), self.step)
        # A resumed run takes its tokenizer and configuration from best/, so it needs no parent.
        self.save_weights()
        scaler = self.backprop.scaler.state_dict()
        tensors = {
            **prefixed("weights", self.reader.weights()),
            **prefixed("best", self._best_weights),
            **prefixed("method", self.method.state_dict()),
            **prefixed("predictions", {name: torch.from_numpy(spans) for name, spans in self.kept_predictions.items()}),
            **prefixed("scaler", {name: torch.tensor(value) for name, value in scaler.items()}),
        }
        info = CheckpointInfo(
            step=self.step,
            evaluated_step=self.evaluated_step,
            kept_step=self.kept_step,
            kept_f1=self.kept_f1,
            threads=torch.get_num_threads(),
            device=self.reader.device.kind,
            skipped_steps=self.skipped_steps,
            best_f1=self.best_f1,
            evaluations_since_best=self.evaluations_since_best,
        )
        with self._scratch() as scratch:
            on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
            save_file(on_host, scratch / CHECKPOINT, {"position": json.dumps(asdict(info))} | BLANK_CHECKSUM)
            seal_checkpoint(scratch / CHECKPOINT)
            settle_on_disk(scratch / CHECKPOINT)
            (scratch / CHECKPOINT).replace(self._folder / CHECKPOINT)

    def load_checkpoint(self, info: CheckpointInfo) -> None:
        tensors = load_file(self._folder / CHECKPOINT)
        self.step, self.evaluated_step = info.step, info.evaluated_step
        self.skipped_steps = info.skipped_steps
        self.best_f1, self.evaluations_since_best = info.best_f1, info.evaluations_since_best
        self.kept_step, self.kept_f1 = info.kept_step, info.kept_f1
        self.kept_predictions = {name: spans.numpy().copy() for name, spans in under("predictions", tensors).items()}
        self._best_weights = {name: weight.clone() for name, weight in under("best", tensors).items()}
        self._load_weights(under("weights", tensors))
        self.method.load_state_dict(under("method", tensors))
        if scaler := under("scaler", tensors):
            self.backprop.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})
        if info.device == self.reader.device.kind:
            torch.set_num_threads(info.threads)  # It changes the order of floating-point sums.

    @torch.no_grad()
    def _load_weights(self, weights: Mapping[str, Tensor]) -> None:
        for name, weight in self.reader.weights().items():
            weight.copy_(weights[name])

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = self._folder / PARTIAL
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _require_finite(weights: Mapping[str, Tensor], step: int) -> None:
    if not torch.stack([weight.isfinite().all() for weight in weights.values()]).all():
        raise Diverged(f"The weights became NaN or infinite by step {step}. Try a lower learning rate.")
