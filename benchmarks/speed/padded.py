"""A usual training script, and Reptile as a textbook has it: stock models, with every window padded in full."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from benchmarks.speed import workload
from benchmarks.speed.arena import BenchmarkConfig, Lap
from benchmarks.speed.workload import DEVICE, FINETUNE, REPTILE, WARM_UP, timed, tokens_in
from engine.data.windows import Window
from engine.model.device import DTYPES
from engine.spec import ReptileSpec
from engine.training.methods.reptile_tasks import TaskSampler

Batch = dict[str, Tensor]


def stock_model(config: BenchmarkConfig) -> Any:
    """The unmodified transformers model, with a check that it computes in the benchmark's precision."""
    torch.manual_seed(0)
    model = AutoModelForQuestionAnswering.from_pretrained(config.model, dtype=torch.float32).to(DEVICE)

    def check_precision(layer: object, inputs: object, output: Tensor) -> None:
        if output.dtype != DTYPES[config.precision]:
            raise RuntimeError(f"A rival computes in {output.dtype}, not in {config.precision}.")

    first_linear = next(layer for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    first_linear.register_forward_hook(check_precision)
    return model


def padded(windows: Sequence[Window]) -> Batch:
    """A model's inputs and labels for the windows, each padded to `max_length`."""
    ids, mask = torch.zeros(2, len(windows), FINETUNE.max_length, dtype=torch.long)
    for row, window in enumerate(windows):
        ids[row, : len(window)] = torch.from_numpy(window.ids)
        mask[row, : len(window)] = 1
    starts, ends = torch.tensor([window.answer for window in windows]).T
    return {"input_ids": ids, "attention_mask": mask, "start_positions": starts, "end_positions": ends}


class _Script:
    """A stock model under stock mixed precision."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._model = stock_model(config)
        self._config = config
        self._scaler = torch.amp.GradScaler(DEVICE, enabled=config.precision == "fp16")

    def _output(self, model: Any, batch: Batch) -> Any:
        with torch.autocast(DEVICE, DTYPES[self._config.precision], enabled=self._config.precision != "fp32"):
            return model(**{name: tensor.to(DEVICE) for name, tensor in batch.items()})

    def _train(self, model: Any, optimizer: torch.optim.Optimizer, batches: Sequence[Batch]) -> int:
        """Take a step on each batch, and return their number of tokens without padding."""
        model.train()
        for batch in batches:
            optimizer.zero_grad()
            loss = self._output(model, batch).loss
            self._scaler.scale(loss).backward()
            self._scaler.step(optimizer)
            self._scaler.update()
            loss.item()  # For its progress bar.
        return _real_tokens(batches)


def _real_tokens(batches: Sequence[Batch]) -> int:
    return sum(int(batch["attention_mask"].sum()) for batch in batches)


class PaddedTraining(_Script):
    """A plain AdamW training loop on padded batches."""

    def __init__(self, config: BenchmarkConfig) -> None:
        super().__init__(config)
        self._adamw = torch.optim.AdamW(self._model.parameters(), FINETUNE.lr, weight_decay=0)

    def warm_up(self) -> None:
        self._train(self._model, self._adamw, [padded(workload.shuffled_batches(self._config, WARM_UP)[0])])

    def lap(self, number: int) -> Lap:
        batches = list(map(padded, workload.shuffled_batches(self._config, number)))
        return timed(lambda: self._train(self._model, self._adamw, batches))


class PaddedEvaluation(_Script):
    """Evaluation on padded batches, only as far as the logits. Decoding and scoring are not counted against it."""

    def __init__(self, config: BenchmarkConfig) -> None:
        super().__init__(config)
        windows = [window for dataset in workload.validation_sets(config).values() for window in dataset]
        size = FINETUNE.batch_size
        self._batches = [padded(windows[first : first + size]) for first in range(0, len(windows), size)]
        self._model.eval()

    def warm_up(self) -> None:
        self._evaluate(self._batches[:1])

    def lap(self, number: int) -> Lap:
        return timed(lambda: self._evaluate(self._batches))

    @torch.no_grad()
    def _evaluate(self, batches: Sequence[Batch]) -> int:
        outputs = [self._output(self._model, batch) for batch in batches]
        torch.cat([torch.stack([output.start_logits, output.end_logits], dim=-1) for output in outputs]).cpu()
        return _real_tokens(batches)


class PaddedReptileSteps(_Script):
    """Reptile with a deep copy of the model for each task."""

    def __init__(self, config: BenchmarkConfig) -> None:
        super().__init__(config)
        self._datasets = workload.reptile_sets(config)
        self._adamw = torch.optim.AdamW(self._model.parameters(), REPTILE.lr, weight_decay=0)
        self._tasks = TaskSampler(REPTILE, self._datasets)

    def warm_up(self) -> None:
        self._step(workload.REPTILE_WARM_UP, TaskSampler(workload.REPTILE_WARM_UP, self._datasets), 0)

    def lap(self, number: int) -> Lap:
        return timed(lambda: sum(self._step(REPTILE, self._tasks, task) for task in workload.reptile_tasks(number)))

    def _step(self, spec: ReptileSpec, tasks: TaskSampler, task: int) -> int:
        """Take one Reptile step, and return its number of tokens."""
        adapted = copy.deepcopy(self._model)
        batches = tasks.inner_batches(task)
        self._train(adapted, torch.optim.SGD(adapted.parameters(), spec.inner_lr), list(map(padded, batches)))
        with torch.no_grad():
            self._output(adapted.eval(), padded(tasks.meta_validation[0])).loss.item()
            for weight, moved in zip(self._model.parameters(), adapted.parameters(), strict=True):
                weight.grad = weight - moved
        self._adamw.step()
        self._adamw.zero_grad()
        return tokens_in(batches)
