"""The course's recipe, and Reptile as a textbook has it: stock models, float32, every window padded in full."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from benchmarks.speed import workload
from benchmarks.speed.arena import Lap, Setting
from benchmarks.speed.workload import DEVICE, FINETUNE, REPTILE, timed, tokens_in
from engine.data.windows import Window
from engine.spec import ReptileSpec
from engine.training.tasks import Tasks

Batch = dict[str, Tensor]


def stock_model(setting: Setting) -> Any:
    torch.manual_seed(0)
    return AutoModelForQuestionAnswering.from_pretrained(setting.model, dtype=torch.float32).to(DEVICE)


def padded(windows: Sequence[Window]) -> Batch:
    ids, mask = torch.zeros(2, len(windows), FINETUNE.max_length, dtype=torch.long)
    for row, window in enumerate(windows):
        ids[row, : len(window)], mask[row, : len(window)] = torch.from_numpy(window.ids), 1
    starts, ends = torch.tensor([window.answer for window in windows]).T
    return {"input_ids": ids, "attention_mask": mask, "start_positions": starts, "end_positions": ends}


def _output(model: Any, batch: Batch) -> Any:
    return model(**{name: tensor.to(DEVICE) for name, tensor in batch.items()})


def _train(model: Any, optimizer: torch.optim.Optimizer, batches: Sequence[Batch]) -> int:
    model.train()
    for batch in batches:
        optimizer.zero_grad()
        loss = _output(model, batch).loss
        loss.backward()
        optimizer.step()
        loss.item()  # For its progress bar.
    return _real_tokens(batches)


def _real_tokens(batches: Sequence[Batch]) -> int:
    return sum(int(batch["attention_mask"].sum()) for batch in batches)


class Training:
    def __init__(self, setting: Setting) -> None:
        self._model, self._batches = stock_model(setting), list(map(padded, workload.shuffled_batches(setting)))
        self._adamw = torch.optim.AdamW(self._model.parameters(), FINETUNE.lr, weight_decay=0)

    def warm_up(self) -> None:
        _train(self._model, self._adamw, self._batches[:1])

    def lap(self) -> Lap:
        return timed(lambda: _train(self._model, self._adamw, self._batches))


class Evaluation:
    """Only as far as the logits. Its decoding and scoring are not counted against it."""

    def __init__(self, setting: Setting) -> None:
        windows = [window for some in workload.validation_sets(setting).values() for window in some]
        size = FINETUNE.batch_size
        self._batches = [padded(windows[first : first + size]) for first in range(0, len(windows), size)]
        self._model = stock_model(setting).eval()

    def warm_up(self) -> None:
        self._evaluate(self._batches[:1])

    def lap(self) -> Lap:
        return timed(lambda: self._evaluate(self._batches))

    @torch.no_grad()
    def _evaluate(self, batches: Sequence[Batch]) -> int:
        outputs = [_output(self._model, batch) for batch in batches]
        torch.cat([torch.stack([output.start_logits, output.end_logits], dim=-1) for output in outputs]).cpu()
        return _real_tokens(batches)


class ReptileSteps:
    def __init__(self, setting: Setting) -> None:
        self._model, self._datasets = stock_model(setting), workload.reptile_sets(setting)
        self._adamw = torch.optim.AdamW(self._model.parameters(), REPTILE.lr, weight_decay=0)
        self._tasks = Tasks(REPTILE, self._datasets)

    def warm_up(self) -> None:
        self._step(workload.REPTILE_WARM_UP, Tasks(workload.REPTILE_WARM_UP, self._datasets), 0)

    def lap(self) -> Lap:
        return timed(lambda: sum(self._step(REPTILE, self._tasks, task) for task in range(workload.REPTILE_STEPS)))

    def _step(self, spec: ReptileSpec, tasks: Tasks, task: int) -> int:
        adapted, batches = copy.deepcopy(self._model), tasks.batches(task)
        _train(adapted, torch.optim.SGD(adapted.parameters(), spec.inner_lr), list(map(padded, batches)))
        with torch.no_grad():
            _output(adapted.eval(), padded(tasks.meta_validation[0])).loss.item()
            for weight, moved in zip(self._model.parameters(), adapted.parameters(), strict=True):
                weight.grad = weight - moved
        self._adamw.step()
        self._adamw.zero_grad()
        return tokens_in(batches)
