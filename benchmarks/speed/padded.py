"""The course's recipe, and Reptile as a textbook has it: stock models, with every window padded in full."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from benchmarks.speed import workload
from benchmarks.speed.arena import Lap, Setting
from benchmarks.speed.workload import DEVICE, FINETUNE, REPTILE, WARM_UP, timed, tokens_in
from engine.data.windows import Window
from engine.model.device import DTYPES
from engine.spec import ReptileSpec
from engine.training.methods.reptile_tasks import Tasks

Batch = dict[str, Tensor]


def stock_model(setting: Setting) -> Any:
    torch.manual_seed(0)
    model = AutoModelForQuestionAnswering.from_pretrained(setting.model, dtype=torch.float32).to(DEVICE)

    def check_precision(layer: object, inputs: object, output: Tensor) -> None:
        if output.dtype != DTYPES[setting.precision]:
            raise RuntimeError(f"A rival computes in {output.dtype}, not in {setting.precision}.")

    next(layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)).register_forward_hook(
        check_precision
    )
    return model


def padded(windows: Sequence[Window]) -> Batch:
    ids, mask = torch.zeros(2, len(windows), FINETUNE.max_length, dtype=torch.long)
    for row, window in enumerate(windows):
        ids[row, : len(window)], mask[row, : len(window)] = torch.from_numpy(window.ids), 1
    starts, ends = torch.tensor([window.answer for window in windows]).T
    return {"input_ids": ids, "attention_mask": mask, "start_positions": starts, "end_positions": ends}


class _Script:
    """A stock model under stock mixed precision."""

    def __init__(self, setting: Setting) -> None:
        self._model, self._setting = stock_model(setting), setting
        self._scaler = torch.amp.GradScaler(DEVICE, enabled=setting.precision == "fp16")

    def _output(self, model: Any, batch: Batch) -> Any:
        with torch.autocast(DEVICE, DTYPES[self._setting.precision], enabled=self._setting.precision != "fp32"):
            return model(**{name: tensor.to(DEVICE) for name, tensor in batch.items()})

    def _train(self, model: Any, optimizer: torch.optim.Optimizer, batches: Sequence[Batch]) -> int:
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


class Training(_Script):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._adamw = torch.optim.AdamW(self._model.parameters(), FINETUNE.lr, weight_decay=0)

    def warm_up(self) -> None:
        self._train(self._model, self._adamw, [padded(workload.shuffled_batches(self._setting, WARM_UP)[0])])

    def lap(self, number: int) -> Lap:
        batches = list(map(padded, workload.shuffled_batches(self._setting, number)))
        return timed(lambda: self._train(self._model, self._adamw, batches))


class Evaluation(_Script):
    """Only as far as the logits. Its decoding and scoring are not counted against it."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        windows = [window for some in workload.validation_sets(setting).values() for window in some]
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


class ReptileSteps(_Script):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._datasets = workload.reptile_sets(setting)
        self._adamw = torch.optim.AdamW(self._model.parameters(), REPTILE.lr, weight_decay=0)
        self._tasks = Tasks(REPTILE, self._datasets)

    def warm_up(self) -> None:
        self._step(workload.REPTILE_WARM_UP, Tasks(workload.REPTILE_WARM_UP, self._datasets), 0)

    def lap(self, number: int) -> Lap:
        return timed(lambda: sum(self._step(REPTILE, self._tasks, task) for task in workload.reptile_tasks(number)))

    def _step(self, spec: ReptileSpec, tasks: Tasks, task: int) -> int:
        adapted, batches = copy.deepcopy(self._model), tasks.batches(task)
        self._train(adapted, torch.optim.SGD(adapted.parameters(), spec.inner_lr), list(map(padded, batches)))
        with torch.no_grad():
            self._output(adapted.eval(), padded(tasks.meta_validation[0])).loss.item()
            for weight, moved in zip(self._model.parameters(), adapted.parameters(), strict=True):
                weight.grad = weight - moved
        self._adamw.step()
        self._adamw.zero_grad()
        return tokens_in(batches)
