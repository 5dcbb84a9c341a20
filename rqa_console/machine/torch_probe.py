"""Prints, as JSON, whether torch can compute here. A process of its own, since a broken install may crash it."""

import json
from typing import Any

_CARD_IS_FULL = "The card is full. nvidia-smi shows what holds its memory."
_MPS_IS_OPT_IN = "Apple's MPS is untested, and is used only with RQA_MPS=1."


def probe() -> dict[str, Any]:
    import torch

    from engine.model.device import NoKernels, choose_device, precision_tip
    from engine.model.memory import is_out_of_memory

    found: dict[str, Any] = {"version": torch.__version__, "cuda": torch.version.cuda}
    try:
        device = choose_device()
        with device.computing():
            square = torch.ones(8, 8, device=device.kind)
            (square @ square).sum().item()
    except NoKernels as error:
        return found | {"error": error.cause, "capability": torch.cuda.get_device_capability()}
    except Exception as error:
        found["error"] = str(error).strip().splitlines()[0]
        return found | ({"mend": _CARD_IS_FULL} if is_out_of_memory(error) else {})
    unused_mps = device.kind == "cpu" and torch.backends.mps.is_available()
    found["tips"] = [tip for tip in (precision_tip(device), unused_mps and _MPS_IS_OPT_IN) if tip]
    return found | {"kind": device.kind, "device": device.name, "precision": device.precision}


if __name__ == "__main__":
    print(json.dumps(probe()))
