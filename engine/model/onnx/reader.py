"""A model that `export --onnx` wrote, run by ONNX Runtime on the CPU. It loads no torch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from engine.data.windows import Window
from engine.errors import InputError
from engine.evaluation.decoding import Logits
from engine.extras import require_extra
from engine.model.source import ONNX

TOKENIZER = "tokenizer.json"


class OnnxReader:
    """It reads one window at a time. That wastes no padding, and int8's scales would depend on a batch's others."""

    windows_per_call = 16

    def __init__(self, folder: Path) -> None:
        require_extra("An ONNX model", "onnx", "onnxruntime")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.log_severity_level, options.intra_op_num_threads = 4, int(threads) if threads.isdigit() else 0
        try:
            # Given as bytes, a model cannot name other files to be read.
            self._session = onnxruntime.InferenceSession(
                (folder / ONNX).read_bytes(), options, ["CPUExecutionProvider"]
            )
            self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        except Exception as error:  # Neither library has one type for its errors.
            raise InputError(f"{folder} cannot be loaded: {str(error).strip()[:300]}", "Export it again.") from None
        self._inputs = {one.name for one in self._session.get_inputs()}
        outputs = {one.name for one in self._session.get_outputs()}
        if (
            not self._inputs <= {"input_ids", "attention_mask", "token_type_ids"}
            or {"start_logits", "end_logits"} - outputs
        ):
            raise InputError(f"{folder / ONNX} is not a model for extractive question answering.")

    def for_data(self, name: str) -> Self:
        return self

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        for windows in batches:
            logits = np.full((len(windows), max(map(len, windows)), 2), -np.inf, dtype=np.float32)
            for row, window in zip(logits, windows, strict=True):
                inputs = {
                    "input_ids": window.ids,
                    "token_type_ids": window.segments,
                    "attention_mask": np.ones(len(window)),
                }
                feed = {name: inputs[name][None].astype(np.int64) for name in self._inputs}
                row[: len(window)] = np.stack(self._session.run(["start_logits", "end_logits"], feed), -1)[0]
            yield logits
