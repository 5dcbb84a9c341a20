"""Prints, as JSON, whether torch can compute here. A process of its own, since a broken install may crash it."""

import json
from typing import Any

_GPU_IS_FULL = "The GPU is full. nvidia-smi shows what holds its memory."
_MPS_IS_OPT_IN = "Apple's MPS is untested, and is used only with RQA_MPS=1."


def try_torch() -> dict[str, Any]:
    """Multiply two small matrices on the device that a run would use, and report how it went.

    The report always has torch's `version` and its `cuda` version. On success it has the device's `kind`, `device`
    name and `precision`, and `tips`. On failure it has an `error`, and may have a `hint` or the `capability` of a GPU
    for which torch has no kernels.
    """
    import torch

    from engine.model.device import NoKernels, choose_device, precision_tip
    from engine.model.memory import is_out_of_memory

    report: dict[str, Any] = {"version": torch.__version__, "cuda": torch.version.cuda}
    try:
        device = choose_device()
        with device.computing():
            square = torch.ones(8, 8, device=device.kind)
            (square @ square).sum().item()
    except NoKernels as error:
        return report | {"error": error.cause, "capability": torch.cuda.get_device_capability()}
    except Exception as error:
        report["error"] = str(error).strip().splitlines()[0]
        if is_out_of_memory(error):
            report["hint"] = _GPU_IS_FULL
        return report

    tips = []
    tip = precision_tip(device)
    if tip:
        tips.append(tip)
    if device.kind == "cpu" and torch.backends.mps.is_available():
        tips.append(_MPS_IS_OPT_IN)
    return report | {"tips": tips, "kind": device.kind, "device": device.name, "precision": device.precision}


if __name__ == "__main__":
    print(json.dumps(try_torch()))
