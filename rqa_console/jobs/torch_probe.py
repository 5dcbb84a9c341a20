"""Prints, as JSON, whether torch can compute here. A process of its own, since a broken install may crash it."""

import json
from typing import Any


def probe() -> dict[str, Any]:
    import torch

    from engine.model.device import choose_device

    found: dict[str, Any] = {"version": torch.__version__, "cuda": torch.version.cuda}
    try:
        device = choose_device()
        with device.autocast():
            square = torch.ones(8, 8, device=device.kind)
            (square @ square).sum().item()
    except Exception as error:
        return found | {"error": str(error).strip().splitlines()[0]}
    return found | {"kind": device.kind, "device": device.name, "precision": device.precision}


if __name__ == "__main__":
    print(json.dumps(probe()))
