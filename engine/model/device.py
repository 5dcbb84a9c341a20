"""Which device a run uses, and at what precision."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from engine.data.tokens import Ints
from engine.errors import RunError
from engine.model.cpu_memory import tune_memory

# A piece's activations should fit a CPU's cache; a GPU is fastest on the whole batch.
CPU_PIECE_ACTIVATIONS = 1152 * 768
MAX_CPU_PIECE_TOKENS = 3072
GPU_PIECE_TOKENS = 65536


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"
    dtype: torch.dtype = torch.float32
    name: str = "CPU"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def piece_tokens(self, width: int) -> int:
        return min(CPU_PIECE_ACTIVATIONS // width, MAX_CPU_PIECE_TOKENS) if self.kind == "cpu" else GPU_PIECE_TOKENS

    def autocast(self) -> AbstractContextManager[object]:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.kind, self.dtype)

    def put(self, array: Ints) -> torch.Tensor:
        tensor = torch.from_numpy(array).long()
        if self.kind == "cuda":  # A copy from pageable memory would wait for the GPU.
            return tensor.pin_memory().to("cuda", non_blocking=True)
        return tensor.to(self.kind)


def choose_device() -> Device:
    if torch.cuda.is_available():
        name = torch.cuda.get_device_name()
        require_kernels(name, torch.cuda.get_device_capability(), torch.cuda.get_arch_list())
        # By default emulated bf16 counts too, which is slow on a V100 or T4.
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device("cuda", torch.bfloat16 if native_bf16 else torch.float16, name)
    if torch.backends.mps.is_available():
        return Device("mps", name="Apple MPS")
    tune_memory()
    return Device()


def require_kernels(name: str, capability: tuple[int, int], architectures: Sequence[str]) -> None:
    built_for = [int(match[1]) for arch in architectures if (match := re.match(r"(?:sm|compute)_(\d+)", arch))]
    if built_for and capability[0] * 10 + capability[1] < min(built_for):
        raise RunError(
            f"This build of torch has no kernels for the {name}. Install one for CUDA 12.6: "
            "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126"
        )
