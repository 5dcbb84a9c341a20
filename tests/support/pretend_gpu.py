"""A CUDA card for machines that have none. The arithmetic is the CPU's, and the rules are CUDA's.

Each tensor's storage is labelled as the host's or the card's. An operator that mixes the two is refused, and one that
would make the host wait for the card is noted. It shows nothing about speed, memory use or CUDA's own kernels.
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

HOST, PINNED, CARD = "host", "pinned", "card"
NAME = "pretend card"
_READ_BACK = {"_local_scalar_dense", "equal", "masked_select", "nonzero", "_unique2", "unique_consecutive"}
_TAKE_HOST_TENSORS = {"copy_", "index", "index_put_"}
_FACTORIES = {"arange", "empty", "full", "ones", "tensor", "zeros"}
# Other operators take a host tensor with no dimensions as a number.
_TAKE_NO_HOST_NUMBERS = {"cat", "stack"}


def place_of(tensor):
    """None for a tensor that torch made on what it took for the card's device, such as an optimizer's state."""
    return getattr(tensor.untyped_storage(), "place", None)


def _placed(tensor, place):
    tensor.untyped_storage().place = place
    return tensor


def _tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor) and not leaf.is_sparse]


def _caller():
    frames = [f for f in traceback.extract_stack() if "/engine/" in f.filename and "/tests/" not in f.filename]
    return f"{frames[-1].filename.rpartition('/')[2]}:{frames[-1].lineno}" if frames else "the test"


def _names(value, kind):
    return isinstance(value, str | torch.device) and str(value).startswith(kind)


class PretendCard(TorchDispatchMode):
    """Sees every operator, those of the backward pass too."""

    def __init__(self):
        super().__init__()
        self.operators, self.waits = Counter(), Counter()
        self.free_bytes = 80 << 30
        self.out_of_memory_in = None
        """An operator's name, or "upload"."""
        self.first_loss_scale = 2.0**16
        self.cudnn_attention = False
        self.memory_fraction = 1.0
        self._counting = True

    def launch(self, name):
        if name == self.out_of_memory_in:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if self._counting:
            self.operators[name] += 1

    def wait(self, cause):
        self.waits[f"{cause} at {_caller()}"] += 1

    @contextmanager
    def as_one_operator(self, name):
        self.launch(name)
        with patch.object(self, "_counting", False):
            yield

    @contextmanager
    def forbidding_waits(self):
        before = self.waits.copy()
        yield
        assert not self.waits - before

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, given = operator.overloadpacket.__name__, _tensors((args, kwargs))
        on_card = any(place_of(tensor) == CARD for tensor in given)
        host_tensors = [tensor for tensor in given if place_of(tensor) in (HOST, PINNED)]
        on_host = any(tensor.ndim or name in _TAKE_NO_HOST_NUMBERS for tensor in host_tensors)
        if on_card:
            if on_host and name not in _TAKE_HOST_TENSORS:
                raise RuntimeError(f"{name} mixes devices at {_caller()}")
            masked = name == "index" and any(tensor.dtype == torch.bool for tensor in given[1:])
            if on_host or masked or name in _READ_BACK:
                self.wait(name)
            if not operator.is_view and name != "_unsafe_view":
                self.launch(name)
        result = operator(*args, **kwargs or {})
        if on_card or on_host:
            written = [
                value
                for value, argument in zip(args, operator._schema.arguments, strict=False)
                if argument.alias_info and argument.alias_info.is_write
            ]
            for tensor in _tensors((result, written)):
                if place_of(tensor) is None:
                    _placed(tensor, CARD if on_card else HOST)
        return result


class _FusedAttention(torch.autograd.Function):
    """On a card attention is one operator each way, where a CPU takes dozens if it has dropout."""

    @staticmethod
    def forward(context, card, query, key, value, compute):
        context.card, context.inputs = card, [part.detach().requires_grad_() for part in (query, key, value)]
        with card.as_one_operator("attention"), torch.enable_grad():
            context.output = compute(*context.inputs)
            return context.output.detach().transpose(1, 2).contiguous().transpose(1, 2)  # As the kernel lays it out.

    @staticmethod
    def backward(context, gradient):
        with context.card.as_one_operator("attention_backward"):
            return None, *torch.autograd.grad(context.output, context.inputs, gradient), None


class _CudaFunctions(TorchFunctionMode):
    """Stands in for the functions that name a device, or that a card computes in another way."""

    def __init__(self, card):
        super().__init__()
        self._card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if function == torch.Tensor.is_cpu.__get__:
            return place_of(args[0]) != CARD
        if name == "pin_memory":
            return _placed(args[0].clone(), PINNED)
        if name == "to" and any(_names(value, "cuda") for value in args[1:]):
            return self._upload(args[0], kwargs.get("non_blocking"))
        if _names(kwargs.get("device"), "cuda"):
            self._card.launch(name)
            return _placed(function(*args, **kwargs | {"device": "cpu"}), CARD)
        if name in _FACTORIES and kwargs.get("device") is None:
            return _placed(function(*args, **kwargs), HOST)
        downloads = name in ("cpu", "tolist") or (name == "to" and "cpu" in [a for a in args if isinstance(a, str)])
        special = downloads or name in ("numpy", "dropout", "scaled_dot_product_attention")
        if not special or not args or place_of(args[0]) != CARD:
            return function(*args, **kwargs)
        if name == "numpy":
            raise TypeError(f"numpy() of a tensor on the card at {_caller()}")
        if downloads:
            self._card.wait(name)
            return args[0].tolist() if name == "tolist" else _placed(args[0].clone(), HOST)
        return self._dropout(*args, **kwargs) if name == "dropout" else self._attention(*args, **kwargs)

    def _upload(self, tensor, non_blocking):
        if place_of(tensor) == CARD:
            return tensor
        self._card.launch("upload")
        if not non_blocking or place_of(tensor) != PINNED:
            self._card.wait("upload")
        return _placed(tensor.clone(), CARD)

    def _dropout(self, tensor, p=0.5, training=True, inplace=False):
        return torch.native_dropout(tensor, p, True)[0] if training and p else tensor

    def _attention(self, query, key, value, attn_mask=None, *args, **kwargs):
        self._card.cudnn_attention |= torch.backends.cuda.cudnn_sdp_enabled()
        if attn_mask is not None and (attn_mask.dtype != query.dtype or attn_mask.shape[-1] % 8):
            self._card.launch("copy_of_the_mask")

        def compute(*parts):
            return functional.scaled_dot_product_attention(*parts, attn_mask, *args, **kwargs)

        return _FusedAttention.apply(self._card, query, key, value, compute)


@contextmanager
def pretend_gpu(capability=(9, 0)):
    """Inside, rqa finds a card. One before (8, 0) has no bf16."""
    card, autocast, scaler, from_numpy = PretendCard(), torch.autocast, torch.amp.GradScaler, torch.from_numpy
    stand_ins = {
        "cuda.is_available": lambda: True,
        "cuda.get_device_name": lambda: NAME,
        "cuda.get_device_capability": lambda: capability,
        "cuda.get_arch_list": lambda: ["sm_70", "sm_80", "sm_90"],
        "cuda.is_bf16_supported": lambda including_emulation=True: including_emulation or capability >= (8, 0),
        "cuda.is_current_stream_capturing": lambda: False,
        "cuda.mem_get_info": lambda: (card.free_bytes, 80 << 30),
        "cuda.memory_reserved": lambda: 0,
        "cuda.set_per_process_memory_fraction": lambda fraction: setattr(card, "memory_fraction", fraction),
        "autocast": lambda device_type, *args, **kwargs: autocast("cpu", *args, **kwargs),
        "amp.GradScaler": lambda device, **kwargs: scaler("cpu", card.first_loss_scale, **kwargs),
        "from_numpy": lambda array: _placed(from_numpy(array), HOST),
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(f"torch.{name}", stand_in))
        stack.enter_context(card)
        stack.enter_context(_CudaFunctions(card))
        yield card
