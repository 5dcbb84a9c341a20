"""Hugging Face's Trainer at its best: dynamic padding, batches of like length, fused AdamW, mixed precision."""

from typing import Any

from transformers import AutoTokenizer, DataCollatorWithPadding, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from benchmarks.speed import workload
from benchmarks.speed.arena import MAX_ROUNDS, BenchmarkConfig, Lap
from benchmarks.speed.padded import stock_model
from benchmarks.speed.workload import DEVICE, FINETUNE, WARM_UP, clock


class _Stopwatch(TrainerCallback):
    """Times the epoch alone, which leaves out what Trainer does once a run."""

    began = ended = 0.0

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.began = clock()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        self.ended = clock()


class TrainerTraining:
    """Training steps by Hugging Face's Trainer."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._config = config
        arguments = TrainingArguments(
            str(config.scratch / "trainer"),
            per_device_train_batch_size=FINETUNE.batch_size,
            num_train_epochs=1,
            learning_rate=FINETUNE.lr,
            lr_scheduler_type="constant",
            max_grad_norm=0,
            optim="adamw_torch_fused",
            train_sampling_strategy="sequential",  # Its own sampler groups less well, and not at all on so few rows.
            bf16=config.precision == "bf16",
            fp16=config.precision == "fp16",
            use_cpu=DEVICE == "cpu",
            save_strategy="no",
            logging_strategy="no",
            logging_nan_inf_filter=False,  # It would wait for the GPU at every step.
            report_to="none",
            disable_tqdm=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(config.model)
        collator = DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8 if DEVICE == "cuda" else None)
        self._stopwatch = _Stopwatch()
        self._trainer = Trainer(stock_model(config), arguments, collator, callbacks=[self._stopwatch])
        self._trainer.remove_callback(PrinterCallback)

    def warm_up(self) -> None:
        """Train on half a lap and, on a GPU, on one batch of every shape that the timed laps will have."""
        rows = self._rows(WARM_UP)
        self._train(rows[len(rows) // 2 :])
        if DEVICE == "cuda":  # cuDNN plans each new shape, which a long run pays for only once.
            size = FINETUNE.batch_size
            by_shape = {}
            rows = [row for lap in range(1, (self._config.rounds or MAX_ROUNDS) + 1) for row in self._rows(lap)]
            for batch in (rows[first : first + size] for first in range(0, len(rows), size)):
                mask = self._trainer.data_collator(batch)["attention_mask"]
                by_shape[mask.shape, bool(mask.all())] = batch
            self._train([row for batch in by_shape.values() for row in batch])

    def lap(self, number: int) -> Lap:
        return self._train(self._rows(number))

    def _rows(self, lap: int) -> list[dict[str, Any]]:
        """A lap's windows, as the rows of a data set for Trainer."""
        return [
            {"input_ids": window.ids.tolist(), "start_positions": window.answer[0], "end_positions": window.answer[1]}
            for batch in workload.grouped_batches(self._config, lap)
            for window in batch
        ]

    def _train(self, rows: list[dict[str, Any]]) -> Lap:
        self._trainer.train_dataset = rows
        self._trainer.train()
        return Lap(sum(len(row["input_ids"]) for row in rows), self._stopwatch.ended - self._stopwatch.began)
