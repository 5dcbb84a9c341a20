"""A CUDA GPU for machines that have none. The arithmetic is the CPU's, and the rules are CUDA's.

Each tensor's storage is labelled as the host's or the GPU's. An operator that mixes the two is refused, and one that
would make the host wait for the GPU is noted. It shows nothing about speed, memory use or CUDA's own kernels.
"""

import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

HOST = "host"
PINNED = "pinned"
GPU = "gpu"
NAME = "pretend GPU"
# Operators whose result the host has to wait for.
_READ_BACK = {"_local_scalar_dense", "equal", "masked_select", "nonzero", "_unique2", "unique_consecutive"}
_TAKE_HOST_TENSORS = {"copy_", "index", "index_put_"}
_FACTORIES = {"arange", "empty", "full", "ones", "tensor", "zeros"}
# Other operators take a host tensor with no dimensions as a number.
_TAKE_NO_HOST_NUMBERS = {"cat", "stack"}


def place_of(tensor):
    """Where a tensor is: HOST, PINNED or GPU.

    None for a tensor that torch made on what it took for the GPU's device, such as an optimizer's state.
    """
    return getattr(tensor.untyped_storage(), "place", None)


def _placed(tensor, place):
    """Label the tensor's storage as being in `place`, and return the tensor."""
    tensor.untyped_storage().place = place
    return tensor


def _tensors(nested):
    """The dense tensors in nested lists, tuples and dicts."""
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor) and not leaf.is_sparse]


def _caller():
    """The file and line of the engine's code that is running."""
    for frame in reversed(traceback.extract_stack()):
        if "/engine/" in frame.filename and "/tests/" not in frame.filename:
            return f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return "the test"


def _is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


class PretendGpu(TorchDispatchMode):
    """Sees every operator, those of the backward pass too, and counts the GPU's operators and the host's waits."""

    def __init__(self):
        super().__init__()
        self.operators = Counter()
        self.waits = Counter()
        self.free_bytes = 80 << 30
        self.out_of_memory_in = None
        """The name of an operator, or "upload", that raises an out-of-memory error."""
        self.first_loss_scale = 2.0**16
        self.cudnn_attention = False
        self.memory_fraction = 1.0
        self._counting = True

    def launch(self, name):
        """Count an operator that runs on the GPU."""
        if name == self.out_of_memory_in:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if self._counting:
            self.operators[name] += 1

    def wait(self, cause):
        """Note that a real GPU would have made the host wait here."""
        self.waits[f"{cause} at {_caller()}"] += 1

    @contextmanager
    def as_one_operator(self, name):
        """Count all the block's operators as one, of this name."""
        self.launch(name)
        with patch.object(self, "_counting", False):
            yield

    @contextmanager
    def forbidding_waits(self):
        """Fail the test if the block makes the host wait for the GPU."""
        before = self.waits.copy()
        yield
        assert not self.waits - before

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        """Check and count an operator, run it on the CPU, and label its outputs with the place of its inputs."""
        name = operator.overloadpacket.__name__
        given = _tensors((args, kwargs))
        on_gpu = any(place_of(tensor) == GPU for tensor in given)
        host_tensors = [tensor for tensor in given if place_of(tensor) in (HOST, PINNED)]
        on_host = any(tensor.ndim or name in _TAKE_NO_HOST_NUMBERS for tensor in host_tensors)
        if on_gpu:
            if on_host and name not in _TAKE_HOST_TENSORS:
                raise RuntimeError(f"{name} mixes devices at {_caller()}")
            masked = name == "index" and any(tensor.dtype == torch.bool for tensor in given[1:])
            if on_host or masked or name in _READ_BACK:
                self.wait(name)
            if not operator.is_view and name != "_unsafe_view":
                self.launch(name)
        result = operator(*args, **kwargs or {})
        if on_gpu or on_host:
            written = [
                value
                for value, argument in zip(args, operator._schema.arguments, strict=False)
                if argument.alias_info and argument.alias_info.is_write
            ]
            for tensor in _tensors((result, written)):
                if place_of(tensor) is None:
                    _placed(tensor, GPU if on_gpu else HOST)
        return result


class _FusedAttention(torch.autograd.Function):
    """On a GPU attention is one operator each way, where a CPU takes dozens if it has dropout."""

    @staticmethod
    def forward(context, gpu, query, key, value, compute):
        context.gpu = gpu
        context.inputs = [part.detach().requires_grad_() for part in (query, key, value)]
        with gpu.as_one_operator("attention"), torch.enable_grad():
            context.output = compute(*context.inputs)
            return context.output.detach().transpose(1, 2).contiguous().transpose(1, 2)  # As the kernel lays it out.

    @staticmethod
    def backward(context, gradient):
        with context.gpu.as_one_operator("attention_backward"):
            return None, *torch.autograd.grad(context.output, context.inputs, gradient), None


class _CudaFunctions(TorchFunctionMode):
    """Stands in for the functions that name a device, or that a GPU computes in another way."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if function == torch.Tensor.is_cpu.__get__:
            return place_of(args[0]) != GPU
        if name == "pin_memory":
            return _placed(args[0].clone(), PINNED)
        if name == "to" and any(_is_cuda(value) for value in args[1:]):
            return self._upload(args[0], kwargs.get("non_blocking"))
        if _is_cuda(kwargs.get("device")):
            self._gpu.launch(name)
            return _placed(function(*args, **kwargs | {"device": "cpu"}), GPU)
        if name in _FACTORIES and kwargs.get("device") is None:
            return _placed(function(*args, **kwargs), HOST)
        downloads = name in ("cpu", "tolist") or (name == "to" and "cpu" in [a for a in args if isinstance(a, str)])
        special = downloads or name in ("numpy", "dropout", "scaled_dot_product_attention")
        if not special or not args or place_of(args[0]) != GPU:
            return function(*args, **kwargs)
        if name == "numpy":
            raise TypeError(f"numpy() of a tensor on the GPU at {_caller()}")
        if downloads:
            self._gpu.wait(name)
            return args[0].tolist() if name == "tolist" else _placed(args[0].clone(), HOST)
        if name == "dropout":
            return self._dropout(*args, **kwargs)
        return self._attention(*args, **kwargs)

    def _upload(self, tensor, non_blocking):
        """Copy a tensor to the GPU. Only a non-blocking copy from pinned memory spares the host a wait."""
        if place_of(tensor) == GPU:
            return tensor
        self._gpu.launch("upload")
        if not non_blocking or place_of(tensor) != PINNED:
            self._gpu.wait("upload")
        return _placed(tensor.clone(), GPU)

    def _dropout(self, tensor, p=0.5, training=True, inplace=False):
        """Dropout as one operator, as CUDA has it."""
        return torch.native_dropout(tensor, p, True)[0] if training and p else tensor

    def _attention(self, query, key, value, attn_mask=None, *args, **kwargs):
        """Attention as one operator. Notes whether cuDNN was allowed, and whether CUDA would copy the mask."""
        self._gpu.cudnn_attention |= torch.backends.cuda.cudnn_sdp_enabled()
        if attn_mask is not None and (attn_mask.dtype != query.dtype or attn_mask.shape[-1] % 8):
            self._gpu.launch("copy_of_the_mask")

        def compute(*parts):
            return functional.scaled_dot_product_attention(*parts, attn_mask, *args, **kwargs)

        return _FusedAttention.apply(self._gpu, query, key, value, compute)


@contextmanager
def pretend_gpu(capability=(9, 0)):
    """Make torch report a GPU of this compute capability inside the block. Below (8, 0) it has no bf16."""
    gpu = PretendGpu()
    autocast = torch.autocast
    scaler = torch.amp.GradScaler
    from_numpy = torch.from_numpy
    stand_ins = {
        "cuda.is_available": lambda: True,
        "cuda.get_device_name": lambda: NAME,
        "cuda.get_device_capability": lambda: capability,
        "cuda.get_arch_list": lambda: ["sm_70", "sm_80", "sm_90"],
        "cuda.is_bf16_supported": lambda including_emulation=True: including_emulation or capability >= (8, 0),
        "cuda.is_current_stream_capturing": lambda: False,
        "cuda.mem_get_info": lambda: (gpu.free_bytes, 80 << 30),
        "cuda.memory_reserved": lambda: 0,
        "cuda.set_per_process_memory_fraction": lambda fraction: setattr(gpu, "memory_fraction", fraction),
        "autocast": lambda device_type, *args, **kwargs: autocast("cpu", *args, **kwargs),
        "amp.GradScaler": lambda device, **kwargs: scaler("cpu", gpu.first_loss_scale, **kwargs),
        "from_numpy": lambda array: _placed(from_numpy(array), HOST),
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(f"torch.{name}", stand_in))
        stack.enter_context(gpu)
        stack.enter_context(_CudaFunctions(gpu))
        yield gpu
