"""Which device a run uses, and at what precision."""

import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel

from engine.errors import InputError, RunError
from engine.model.cpu_memory import tune_memory
from engine.spec import Precision

# A piece's activations should fit a CPU's cache; a GPU is fastest on the whole batch.
CPU_PIECE_ACTIVATIONS, HALF_CPU_PIECE_ACTIVATIONS = 1152 * 768, 1536 * 768
MAX_CPU_PIECE_TOKENS = 3072
GPU_PIECE_TOKENS = 65536

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_FEATURES = {"bf16": ("avx512_bf16", "amx_bf16", "bf16"), "fp16": ("avx512_fp16", "amx_fp16")}
# Left out is cuDNN's, which Hopper prefers, and which takes about a second to plan each new shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# The rest is for what CUDA's libraries allocate outside torch.
_WSL_SHARE_OF_FREE_MEMORY = 0.9


@dataclass(frozen=True)
class Device:
    """Where a model computes, and the type of its matrix products. Its weights are always float32."""

    kind: str = "cpu"
    dtype: torch.dtype = torch.float32
    name: str = "CPU"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def is_half(self) -> bool:
        return self.dtype != torch.float32

    def micro_batch_tokens(self, width: int) -> int:
        if self.kind != "cpu":
            return GPU_PIECE_TOKENS
        activations = HALF_CPU_PIECE_ACTIVATIONS if self.is_half else CPU_PIECE_ACTIVATIONS
        return min(activations // width, MAX_CPU_PIECE_TOKENS)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """The precision and the attention kernels of a forward pass."""
        with ExitStack() as stack:
            if self.is_half:
                stack.enter_context(torch.autocast(self.kind, self.dtype))
            stack.enter_context(self.attention_kernels())
            yield

    def attention_kernels(self) -> AbstractContextManager[Any]:
        """The context that every model's forward pass needs, whatever its precision."""
        if self.kind == "cuda":
            return sdpa_kernel(_ATTENTION_KERNELS)
        return nullcontext()

    def put(self, array: NDArray[Any], dtype: torch.dtype = torch.int64) -> torch.Tensor:
        tensor = torch.from_numpy(array).to(dtype)
        if self.kind == "cuda":  # A copy from pageable memory would wait for the GPU.
            return tensor.pin_memory().to("cuda", non_blocking=True)
        return tensor.to(self.kind)


class NoKernels(RunError):
    """The build of torch was not compiled for the card."""


def choose_device(precision: Precision = "auto", warn: Callable[[str], None] = lambda message: None) -> Device:
    if torch.cuda.is_available():
        kind, name = "cuda", torch.cuda.get_device_name()
        require_kernels(name, torch.cuda.get_device_capability(), torch.cuda.get_arch_list())
        _keep_wsl_from_spilling()
        # By default emulated bf16 counts too, which is slow on a V100 or T4.
        native = ["bf16", "fp16"] if torch.cuda.is_bf16_supported(including_emulation=False) else ["fp16"]
    elif os.environ.get("RQA_MPS") == "1" and torch.backends.mps.is_available():
        # Only on request: MPS has no attention dropout for frozen layers, and keeps a graph for every batch's shape.
        kind, name, native = "mps", "Apple MPS", []
    else:
        tune_memory()
        kind, name, native = "cpu", "CPU", cpu_half_precisions()
    if precision == "fast" or (precision == "auto" and kind == "cuda"):
        return Device(kind, DTYPES[[*native, "fp32"][0]], name)
    if precision not in ("auto", "fp32", *native):
        if kind == "mps":
            raise InputError(f"rqa uses Apple's MPS in float32 only, not in {precision}. Give --precision fp32.")
        warn(
            f"The {name} has no {precision} arithmetic, so it is emulated, which is slow. "
            "--precision fast takes the quickest that it has."
        )
    return Device(kind, DTYPES.get(precision, torch.float32), name)


def _keep_wsl_from_spilling() -> None:
    """Under WSL2, cap torch at the GPU's free memory.

    There a full GPU raises nothing: the driver spills into system memory, which is many times slower. At the cap torch
    raises its own out-of-memory error, and the batch is split.
    """
    if "microsoft" not in platform.release().lower():
        return
    free, total = torch.cuda.mem_get_info()
    usable = _WSL_SHARE_OF_FREE_MEMORY * free + torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction(usable / total)


def cpu_capabilities() -> dict[str, Any]:
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


def cpu_half_precisions() -> list[str]:
    """Those that the processor has instructions for, the better first. torch reaches them through oneDNN."""
    found = cpu_capabilities() if torch.backends.mkldnn.is_available() else {}
    return [precision for precision, features in _CPU_FEATURES.items() if any(map(found.get, features))]


def precision_tip(device: Device) -> str | None:
    """For a device that `auto` chose."""
    if device.kind == "cpu" and "bf16" in cpu_half_precisions():
        return "This CPU has bf16, so --precision fast would speed up a model as large as DistilBERT."
    return None


def require_kernels(name: str, capability: tuple[int, int], architectures: Sequence[str]) -> None:
    """Machine code (sm) serves later cards of its own generation. PTX (compute) serves every later card."""
    matches = filter(None, (re.match(r"(sm|compute)_(\d+)", architecture) for architecture in architectures))
    built = [(match[1], divmod(int(match[2]), 10)) for match in matches]
    if not built or any(
        target <= capability and (form == "compute" or target[0] == capability[0]) for form, target in built
    ):
        return
    raise NoKernels(
        f"This build of torch has no kernels for the {name}.", "`rqa doctor` gives the command that installs one."
    )
