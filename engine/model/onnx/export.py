"""Turning a model folder into one that holds an ONNX model, and quantizing that.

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

from engine.data.examples import Example
from engine.data.windows import WindowCutter
from engine.errors import InputError, RqaError
from engine.model.device import Device
from engine.model.onnx.reader import TOKENIZER, OnnxReader
from engine.model.reader import Reader
from engine.model.source import ONNX

_TOLERANCE = 2e-3
_WINDOWS_CHECKED = 8
_LARGEST_FILE = 2**31


def convert(folder: Path, examples: Sequence[Example], max_length: int, overlap: int) -> float:
    """Replace the folder's weights by `model.onnx`. Returns how far its logits are from the weights', on `examples`."""
    weights = list(folder.glob("model*.safetensors*"))
    if sum(file.stat().st_size for file in weights) >= _LARGEST_FILE:
        raise InputError("This model is too large for one ONNX file, which holds 2 GB.")
    reader = Reader.load(folder, Device(), 0, lambda message: None)
    reader.backend_tokenizer.save(str(folder / TOKENIZER))
    _write(folder, reader.takes_segments)
    cut = WindowCutter(reader.backend_tokenizer, max_length, overlap).cut(examples[:_WINDOWS_CHECKED])
    windows = [cut[index] for index in range(min(len(cut), _WINDOWS_CHECKED))]
    (ours,), (theirs,) = (source.logits([windows]) for source in (reader, OnnxReader(folder)))
    gap = float(np.abs(ours[real := np.isfinite(ours)] - theirs[real]).max())
    if not gap <= _TOLERANCE * max(1.0, float(np.abs(ours[real]).max())):
        raise InputError(f"In ONNX, this model's logits differ from the run's by {gap:.3g}, so nothing was written.")
    for file in weights:
        file.unlink()
    return gap


def quantize(folder: Path) -> None:
    """Weights become 8-bit integers. They use 7 of the bits, since sums overflow on a processor without VNNI."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model = onnx.load(folder / ONNX)
    del model.graph.value_info[:]  # The quantizer infers shapes anew, and stops where the exporter's differ.
    quantize_dynamic(model, folder / ONNX, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)


class _Logits(torch.nn.Module):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self._names = model, names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.model(**dict(zip(self._names, inputs, strict=True)))
        return output.start_logits, output.end_logits


def _write(folder: Path, takes_segments: bool) -> None:
    """From the stock model, since a reader's packed attention is not for a graph."""
    model = AutoModelForQuestionAnswering.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    names = ["input_ids", "attention_mask", *["token_type_ids"] * takes_segments]
    inputs = tuple(torch.full((2, 11), value) for value in (3, 1, 0)[: len(names)])
    inputs[1][0, -3:] = 0  # With no padding, the mask would be left out of the graph.
    shapes = (tuple({0: "batch", 1: "length"} for _ in names),)
    try:
        program = torch.onnx.export(
            _Logits(model, names).eval(),
            inputs,
            dynamic_shapes=shapes,
            input_names=names,
            output_names=["start_logits", "end_logits"],
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"torch cannot write a {model.config.model_type} model as ONNX: {cause}") from None
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    program.save(folder / ONNX, external_data=False)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for the result.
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
    print(json.dumps(result), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
