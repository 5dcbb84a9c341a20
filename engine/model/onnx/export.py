"""Converting a model folder to ONNX, and quantizing the result.

`python -m engine.model.onnx.export` does both. It reads a job as JSON, and prints the result as JSON.
"""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering

from engine.data.cutting import WindowCutter
from engine.data.examples import Example
from engine.data.windows import Window
from engine.errors import InputError, RqaError
from engine.model.device import Device
from engine.model.onnx.reader import OUTPUT_NAMES, TOKENIZER, OnnxReader
from engine.model.reader import Reader
from engine.model.source import ONNX

_RELATIVE_TOLERANCE = 2e-3
_WINDOWS_CHECKED = 8
_MAX_ONNX_BYTES = 2**31


def convert(folder: Path, examples: Sequence[Example], max_length: int, overlap: int) -> float:
    """Replace the weights in `folder` by `model.onnx`. Returns the largest change in a logit, on some of `examples`."""
    weight_files = list(folder.glob("model*.safetensors*"))
    if sum(file.stat().st_size for file in weight_files) >= _MAX_ONNX_BYTES:
        raise InputError("This model is too large for one ONNX file, which holds 2 GB.")
    reader = Reader.load(folder, Device(), seed=0, warn=lambda message: None)
    reader.backend_tokenizer.save(str(folder / TOKENIZER))
    _write_onnx(folder, reader.takes_segments)

    cutter = WindowCutter(reader.backend_tokenizer, max_length, overlap)
    windows = cutter.cut(examples[:_WINDOWS_CHECKED])
    checked_windows = [windows[index] for index in range(min(len(windows), _WINDOWS_CHECKED))]
    logit_gap = _require_same_logits(reader, OnnxReader(folder), checked_windows)
    for file in weight_files:
        file.unlink()
    return logit_gap


def _require_same_logits(reader: Reader, onnx_reader: OnnxReader, windows: Sequence[Window]) -> float:
    """Return the largest difference between the two models' logits, and raise if it is more than rounding explains."""
    (expected,) = reader.logits([windows])
    (actual,) = onnx_reader.logits([windows])
    is_token = np.isfinite(expected)
    gap = float(np.abs(expected[is_token] - actual[is_token]).max())
    largest_logit = float(np.abs(expected[is_token]).max())
    if not gap <= _RELATIVE_TOLERANCE * max(1.0, largest_logit):  # A NaN fails too.
        raise InputError(f"In ONNX, this model's logits differ from the run's by {gap:.3g}, so nothing was written.")
    return gap


def quantize(folder: Path) -> None:
    """Turn the ONNX model's weights into 8-bit integers, in place."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model = onnx.load(folder / ONNX)
    del model.graph.value_info[:]  # The quantizer infers shapes anew, and stops where the exporter's differ.
    # `reduce_range` uses only 7 of the bits, since sums overflow on a processor without VNNI.
    quantize_dynamic(model, folder / ONNX, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)


class _Logits(torch.nn.Module):
    """Wraps a QA model for the exporter: it takes its inputs by position, and returns the start and end logits."""

    def __init__(self, model: Any, input_names: Sequence[str]) -> None:
        super().__init__()
        self.model = model
        self._input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        named_inputs = dict(zip(self._input_names, inputs, strict=True))
        output = self.model(**named_inputs)
        return output.start_logits, output.end_logits


def _write_onnx(folder: Path, takes_segments: bool) -> None:
    """Trace the model in `folder`, and write it there as `model.onnx`. `takes_segments` adds `token_type_ids`."""
    # The model is loaded afresh, since a reader's packed attention does not suit a traced graph.
    model = AutoModelForQuestionAnswering.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    inputs = _tracing_inputs(takes_segments)
    input_names = list(inputs)
    dynamic_axes = tuple({0: "batch", 1: "length"} for _ in input_names)
    try:
        program = torch.onnx.export(
            _Logits(model, input_names).eval(),
            tuple(inputs.values()),
            dynamic_shapes=(dynamic_axes,),
            input_names=input_names,
            output_names=list(OUTPUT_NAMES),
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"torch cannot write a {model.config.model_type} model as ONNX: {cause}") from None
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    program.save(folder / ONNX, external_data=False)


def _tracing_inputs(takes_segments: bool) -> dict[str, torch.Tensor]:
    """A small made-up batch to trace the model with."""
    shape = (2, 11)  # (batch, length)
    inputs = {"input_ids": torch.full(shape, 3), "attention_mask": torch.full(shape, 1)}
    inputs["attention_mask"][0, -3:] = 0  # With no padding, the mask would be left out of the graph.
    if takes_segments:
        inputs["token_type_ids"] = torch.full(shape, 0)
    return inputs


def _main() -> None:
    """Carry out the job on standard input, and print either `logit_gap` or `error` as JSON."""
    result_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints goes to standard error, so that it cannot pass for the result.
    job = json.load(sys.stdin)
    folder = Path(job["folder"])
    examples = [Example("", question, passage) for question, passage in job["examples"]]
    result: dict[str, object]
    try:
        result = {"logit_gap": convert(folder, examples, job["max_length"], job["overlap"])}
        if job["int8"]:
            quantize(folder)
    except RqaError as error:
        result = {"error": str(error)}
    except Exception as error:  # The exporter's libraries have no common type for their errors.
        summary = str(error).strip().partition("\n")[0]
        result = {"error": f"The model could not be written as ONNX. {type(error).__name__}: {summary}"}
    print(json.dumps(result), file=result_stream, flush=True)


if __name__ == "__main__":
    _main()
