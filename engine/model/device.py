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

# A micro-batch's activations, as tokens times hidden size, should fit a CPU's cache.
_CPU_MICRO_BATCH_ACTIVATIONS = 1152 * 768
_CPU_HALF_MICRO_BATCH_ACTIVATIONS = 1536 * 768
_MAX_CPU_MICRO_BATCH_TOKENS = 3072
# A GPU is fastest on the whole batch.
_GPU_MICRO_BATCH_TOKENS = 65536

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_FEATURES = {"bf16": ("avx512_bf16", "amx_bf16", "bf16"), "fp16": ("avx512_fp16", "amx_fp16")}
# cuDNN's kernel is left out. Hopper GPUs prefer it, but it takes about a second to plan each new shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# The rest is for what CUDA's libraries allocate outside torch.
_WSL_SHARE_OF_FREE_MEMORY = 0.9


@dataclass(frozen=True)
class Device:
    """Where a model computes, and the type of its matrix products. The model's weights are always float32."""

    kind: str = "cpu"
    """torch's name for the device: cpu, cuda or mps."""
    dtype: torch.dtype = torch.float32
    name: str = "CPU"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def is_half(self) -> bool:
        """Whether the device computes in a 16-bit type: bf16 or fp16."""
        return self.dtype != torch.float32

    @property
    def evaluation_batch_size(self) -> int:
        return 16 if self.kind == "cpu" else 256

    def micro_batch_tokens(self, hidden_size: int) -> int:
        """The most tokens that should go through a model of this hidden size at once."""
        if self.kind != "cpu":
            return _GPU_MICRO_BATCH_TOKENS
        # On a CPU, a layer's activations (tokens times hidden size) should fit in the cache.
        activations = _CPU_HALF_MICRO_BATCH_ACTIVATIONS if self.is_half else _CPU_MICRO_BATCH_ACTIVATIONS
        return min(activations // hidden_size, _MAX_CPU_MICRO_BATCH_TOKENS)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Set the precision (autocast) and the attention kernels for a forward pass."""
        with ExitStack() as stack:
            if self.is_half:
                stack.enter_context(torch.autocast(self.kind, self.dtype))
            stack.enter_context(self.attention_kernels())
            yield

    def attention_kernels(self) -> AbstractContextManager[Any]:
        """A context that keeps a GPU from using cuDNN's attention. Every forward pass needs it, in any precision."""
        if self.kind == "cuda":
            return sdpa_kernel(_ATTENTION_KERNELS)
        return nullcontext()

    def put(self, array: NDArray[Any], dtype: torch.dtype = torch.int64) -> torch.Tensor:
        """Copy an array to this device as a tensor, without waiting for the device."""
        tensor = torch.from_numpy(array).to(dtype)
        if self.kind == "cuda":  # A copy from pageable memory would wait for the GPU.
            return tensor.pin_memory().to("cuda", non_blocking=True)
        return tensor.to(self.kind)


class NoKernels(RunError):
    """The installed build of torch was not compiled for this GPU."""


def choose_device(precision: Precision = "auto", warn: Callable[[str], None] = lambda message: None) -> Device:
    """Pick the best available device, and the type for the precision that was asked for.

    `fast` is the best half precision that the device supports natively. `auto` is `fast` on CUDA, and else float32.
    """
    kind, name, half_precisions = _set_up_hardware()
    if precision == "fast" or (precision == "auto" and kind == "cuda"):
        fastest = half_precisions[0] if half_precisions else "fp32"
        return Device(kind, DTYPES[fastest], name)
    if precision not in ("auto", "fp32", *half_precisions):
        if kind == "mps":
            raise InputError(f"rqa uses Apple's MPS in float32 only, not in {precision}. Give --precision fp32.")
        warn(
            f"The {name} has no {precision} arithmetic, so it is emulated, which is slow. "
            "--precision fast chooses the quickest precision that it has."
        )
    return Device(kind, DTYPES.get(precision, torch.float32), name)


def _set_up_hardware() -> tuple[str, str, list[str]]:
    """Find and configure the best device. Returns its kind, its name, and its native half precisions, best first."""
    if torch.cuda.is_available():
        name = torch.cuda.get_device_name()
        require_kernels(name, torch.cuda.get_device_capability(), torch.cuda.get_arch_list())
        _cap_gpu_memory_under_wsl()
        # By default emulated bf16 counts too, which is slow on a V100 or T4.
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "cuda", name, ["bf16", "fp16"]
        return "cuda", name, ["fp16"]
    # Only on request: MPS has no attention dropout for frozen layers, and keeps a graph for every batch's shape.
    if os.environ.get("RQA_MPS") == "1" and torch.backends.mps.is_available():
        return "mps", "Apple MPS", []
    tune_memory()
    return "cpu", "CPU", cpu_half_precisions()


def _cap_gpu_memory_under_wsl() -> None:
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
    """The processor's name and instruction sets. Empty with a torch that is too old to report them."""
    get_capabilities = getattr(torch.cpu, "get_capabilities", None)
    if get_capabilities is None:
        return {}
    return dict(get_capabilities())


def cpu_half_precisions() -> list[str]:
    """The half precisions that the processor has instructions for, best first."""
    if not torch.backends.mkldnn.is_available():  # torch reaches those instructions through oneDNN.
        return []
    capabilities = cpu_capabilities()
    return [
        precision
        for precision, features in _CPU_FEATURES.items()
        if any(capabilities.get(feature) for feature in features)
    ]


def precision_tip(device: Device) -> str | None:
    """Advice for a user who left the precision at `auto`, if `fast` would be quicker on this device."""
    if device.kind == "cpu" and "bf16" in cpu_half_precisions():
        return "This CPU has bf16, so --precision fast would speed up a model as large as DistilBERT."
    return None


def require_kernels(gpu_name: str, capability: tuple[int, int], architectures: Sequence[str]) -> None:
    """Raise unless torch, built for `architectures` such as `sm_80`, can run on a GPU of this compute capability.

    Machine code (sm) serves later GPUs of its own generation. PTX (compute) serves every later GPU.
    """
    is_cuda_build = False
    for architecture in architectures:
        match = re.match(r"(sm|compute)_(\d+)", architecture)
        if not match:
            continue
        is_cuda_build = True
        is_ptx = match[1] == "compute"
        major, minor = divmod(int(match[2]), 10)
        if (major, minor) <= capability and (is_ptx or major == capability[0]):
            return
    if is_cuda_build:  # ROCm names its architectures in another way, and is not checked.
        raise NoKernels(
            f"This build of torch has no kernels for the {gpu_name}.",
            "`rqa doctor` gives the command that installs a suitable build.",
        )
