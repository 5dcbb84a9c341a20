"""A model that `export --onnx` wrote, run by ONNX Runtime on the CPU. This module loads no torch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from engine.data.windows import Window
from engine.errors import InputError, require_extra
from engine.evaluation.decoding import Logits
from engine.model.source import ONNX

TOKENIZER = "tokenizer.json"
OUTPUT_NAMES = ("start_logits", "end_logits")
_KNOWN_INPUT_NAMES = {"input_ids", "attention_mask", "token_type_ids"}
_LOG_ONLY_FATAL_ERRORS = 4


class OnnxReader:
    """An ONNX model for extractive QA, with its tokenizer.

    It runs one window at a time. That wastes no padding, and in a batch an int8 model's scales for one window would
    depend on the other windows.
    """

    windows_per_call = 16

    def __init__(self, folder: Path) -> None:
        require_extra("An ONNX model", "onnx", "onnxruntime")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0  # With 0, ONNX Runtime chooses.
        try:
            model_bytes = (folder / ONNX).read_bytes()  # Given as bytes, a model cannot name other files to be read.
            self._session = onnxruntime.InferenceSession(model_bytes, options, ["CPUExecutionProvider"])
            self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        except Exception as error:  # Neither library has one type for its errors.
            raise InputError(f"{folder} cannot be loaded: {str(error).strip()[:300]}", "Export it again.") from None

        self._input_names = {node.name for node in self._session.get_inputs()}
        output_names = {node.name for node in self._session.get_outputs()}
        if not self._input_names.issubset(_KNOWN_INPUT_NAMES) or not output_names.issuperset(OUTPUT_NAMES):
            raise InputError(f"{folder / ONNX} is not a model for extractive question answering.")

    def model_for_dataset(self, name: str) -> Self:
        """The model to use on the named data set. A single model answers every data set itself."""
        return self

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """Yield each batch's logits, shaped (windows, width, 2), with -inf past a window's end."""
        for windows in batches:
            width = max(map(len, windows))
            logits = np.full((len(windows), width, 2), -np.inf, dtype=np.float32)
            for row, window in enumerate(windows):
                logits[row, : len(window)] = self._run_window(window)
            yield logits

    def _run_window(self, window: Window) -> Any:
        """One window's start and end logits, shaped (tokens, 2)."""
        inputs = {"input_ids": window.ids, "token_type_ids": window.segments, "attention_mask": np.ones(len(window))}
        batch_of_one = {name: inputs[name][None].astype(np.int64) for name in self._input_names}
        start_logits, end_logits = self._session.run(list(OUTPUT_NAMES), batch_of_one)
        return np.stack([start_logits[0], end_logits[0]], axis=-1)
