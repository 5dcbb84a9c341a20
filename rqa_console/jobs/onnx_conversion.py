"""Writing a model as ONNX in a child process that sees no GPU.

torch's exporter initializes CUDA wherever there is a GPU, even for a model on the CPU, and prints a graph that it
cannot convert. Neither can be switched off in a process that may have used torch already, such as a notebook's.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from engine.data.examples import Example
from engine.errors import InputError, RunError
from rqa_console.machine.environment import with_rqa_importable


def convert_to_onnx(folder: Path, examples: Sequence[Example], max_length: int, overlap: int, int8: bool) -> float:
    """Replace the weights in a model folder by `model.onnx`, quantized if `int8`.

    Returns the gap between the float32 ONNX model's logits and the original's, measured on `examples`.
    """
    request = {
        "folder": str(folder),
        "examples": [(example.question, example.passage) for example in examples],
        "max_length": max_length,
        "overlap": overlap,
        "int8": int8,
    }
    child = subprocess.run(
        [sys.executable, "-P", "-m", "engine.model.onnx.export"],
        input=json.dumps(request),
        capture_output=True,
        text=True,
        errors="replace",
        env=with_rqa_importable(os.environ) | {"CUDA_VISIBLE_DEVICES": ""},
    )
    was_killed = child.returncode < 0
    if was_killed and not child.stdout:
        raise RunError("The process that writes ONNX was killed, perhaps for lack of memory. Nothing was written.")
    if not child.stdout:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise RunError(f"The process that writes ONNX failed: {last_line}")
    result = json.loads(child.stdout.splitlines()[-1])
    if "error" in result:
        raise InputError(result["error"])
    return float(result["logit_gap"])
