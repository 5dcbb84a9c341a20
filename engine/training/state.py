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
from engine.evaluation.predicted import Predicted
from engine.files import flush_with_permissions
from engine.model.memory import has_memory_to_spare
from engine.run_files import CHECKPOINT, PARTIAL, WEIGHTS, CheckpointInfo
from engine.training.method import Method, Setup, add_prefix, select_prefix


class TrainingState:
    """A training run's step, its best weights so far, and the saving and loading of both.

    There are no random states to store, because the loop derives them from the seed and the step.
    """

    def __init__(self, method: Method, setup: Setup, folder: Path) -> None:
        self.method = method
        self.reader = setup.reader
        self.backprop = setup.backprop
        self._folder = folder
        self.step = 0
        self.skipped_steps = 0
        self.evaluated_step: int | None = None

        # The evaluation that is the run's result so far: the best one or, with keep=last, the latest.
        self.selected_step: int | None = None
        self.selected_score: float | None = None
        self.selected_predictions: Predicted = {}
        self._best_weights: dict[str, Tensor] = {}  # Empty with keep=last.
        self._best_weights_are_on_disk = False

        # For early stopping, which follows the best score whichever weights are kept.
        self.best_score: float | None = None
        self.evaluations_since_best = 0

    def record_evaluation(self, score: float | None) -> None:
        """Count an evaluation for early stopping. `score` may be None if it is known not to be the best."""
        self.evaluated_step = self.step
        if score is not None and (self.best_score is None or score > self.best_score):
            self.best_score = score
            self.evaluations_since_best = 0
        else:
            self.evaluations_since_best += 1

    def select_current_step(self, score: float, predictions: Predicted, copy_weights: bool) -> None:
        """Make this step the run's result. Without `copy_weights`, the run ends with whatever weights it has last."""
        self.selected_step = self.step
        self.selected_score = score
        self.selected_predictions = predictions
        self._best_weights_are_on_disk = False
        self._best_weights = {}  # Free the old copy before the new one is made.
        if copy_weights:
            self._best_weights = self._copy_weights()

    @torch.no_grad()
    def _copy_weights(self) -> dict[str, Tensor]:
        """A copy of the model's weights, on the GPU if that has room, and else on the host."""
        weights = self.reader.weights()
        size_bytes = sum(weight.nbytes for weight in weights.values())
        # Sending the weights to the host takes as long as several steps.
        if has_memory_to_spare(self.reader.device, size_bytes):
            copies = torch._foreach_mul(tuple(weights.values()), 1.0)  # One operator copies them all.
            return dict(zip(weights, copies, strict=True))
        return {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def restore_best_weights(self) -> None:
        """Load the best weights into the model, if a copy of them was made."""
        if self._best_weights:
            self._load_weights(self._best_weights)

    def rescue_best_weights(self) -> None:
        """After an error, save the best weights if there are any. The current ones may be half updated."""
        if self._best_weights:
            # Saving first checks them for NaNs, for which the GPU may have no memory left. If the GPU has failed
            # altogether, this raises, and the weights that were saved with the last checkpoint remain.
            self._best_weights = {name: weight.cpu() for name, weight in self._best_weights.items()}
            self.save_weights()

    def save_weights(self) -> None:
        """Save the model in the run's folder, with the best weights so far or, with no copy of those, the current."""
        if self._best_weights_are_on_disk:
            return
        weights = self.reader.model.state_dict() | self._best_weights
        _require_finite(self._best_weights or self.reader.weights(), self.step)
        target = self._folder / WEIGHTS
        with self._scratch_folder() as scratch:
            self.reader.model.save_pretrained(scratch, state_dict=weights)
            if target.exists():  # The tokenizer and the configuration are there from the first time.
                flush_with_permissions(scratch)
                for file in scratch.glob("*.safetensors"):
                    file.replace(target / file.name)
            else:
                self.reader.tokenizer.save_pretrained(scratch)
                flush_with_permissions(scratch)
                scratch.rename(target)
        self._best_weights_are_on_disk = bool(self._best_weights)

    def save_checkpoint(self) -> None:
        """Write all that a resume needs. The new checkpoint replaces the old one only once it is whole."""
        _require_finite(self.reader.weights(), self.step)
        # A resumed run takes its tokenizer and configuration from best/, and so can do without what it started from.
        self.save_weights()
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in self._checkpoint_tensors().items()}
        # The header says how far the run has come ("position"), and has room for the checksum that sealing writes.
        metadata = {"position": json.dumps(asdict(self._checkpoint_info()))} | BLANK_CHECKSUM
        with self._scratch_folder() as scratch:
            path = scratch / CHECKPOINT
            save_file(tensors, path, metadata)
            seal_checkpoint(path)
            flush_with_permissions(path)
            path.replace(self._folder / CHECKPOINT)

    def _checkpoint_tensors(self) -> dict[str, Tensor]:
        """The tensors of a checkpoint, each named with the prefix of the part that it belongs to."""
        predictions = {name: torch.from_numpy(spans) for name, spans in self.selected_predictions.items()}
        scaler_state = {name: torch.tensor(value) for name, value in self.backprop.scaler.state_dict().items()}
        return {
            **add_prefix("weights", self.reader.weights()),
            **add_prefix("best", self._best_weights),
            **add_prefix("method", self.method.state_dict()),
            **add_prefix("predictions", predictions),
            **add_prefix("scaler", scaler_state),
        }

    def _checkpoint_info(self) -> CheckpointInfo:
        """The step counts and scores that go into a checkpoint's header."""
        return CheckpointInfo(
            step=self.step,
            evaluated_step=self.evaluated_step,
            kept_step=self.selected_step,
            kept_f1=self.selected_score,  # Despite their names, the `_f1` fields hold whichever metric picks the best.
            threads=torch.get_num_threads(),
            device=self.reader.device.kind,
            skipped_steps=self.skipped_steps,
            best_f1=self.best_score,
            evaluations_since_best=self.evaluations_since_best,
        )

    def load_checkpoint(self, info: CheckpointInfo) -> None:
        """Restore the model, the method and this state from the run's checkpoint, whose header is `info`."""
        self.step = info.step
        self.evaluated_step = info.evaluated_step
        self.skipped_steps = info.skipped_steps
        self.selected_step = info.kept_step
        self.selected_score = info.kept_f1
        self.best_score = info.best_f1
        self.evaluations_since_best = info.evaluations_since_best

        # What is held on to is copied, so that the checkpoint's file does not stay mapped.
        tensors = load_file(self._folder / CHECKPOINT)
        predictions = select_prefix("predictions", tensors)
        self.selected_predictions = {name: spans.numpy().copy() for name, spans in predictions.items()}
        self._best_weights = {name: weight.clone() for name, weight in select_prefix("best", tensors).items()}
        self._load_weights(select_prefix("weights", tensors))
        self.method.load_state_dict(select_prefix("method", tensors))
        scaler_state = {name: value.item() for name, value in select_prefix("scaler", tensors).items()}
        if scaler_state:
            self.backprop.scaler.load_state_dict(scaler_state)
        if info.device == self.reader.device.kind:
            torch.set_num_threads(info.threads)  # The thread count changes the order of floating-point sums.

    @torch.no_grad()
    def _load_weights(self, weights: Mapping[str, Tensor]) -> None:
        for name, weight in self.reader.weights().items():
            weight.copy_(weights[name])

    @contextmanager
    def _scratch_folder(self) -> Iterator[Path]:
        """An empty folder in the run's folder, for files that are still being written. It is deleted afterwards."""
        scratch = self._folder / PARTIAL
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _require_finite(weights: Mapping[str, Tensor], step: int) -> None:
    is_finite = torch.stack([weight.isfinite().all() for weight in weights.values()])
    if not is_finite.all():
        raise Diverged(f"The weights became NaN or infinite by step {step}. Try a lower learning rate.")
