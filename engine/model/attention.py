"""Attention over windows that are packed end to end in one sequence, keeping each to itself."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from engine.model.cpu_layers import keep_mask
from engine.model.packing import Packing

PACKED_ATTENTION = "rqa_packed"
PACKABLE_MODELS = frozenset({"bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"})
# oneDNN compiles its bf16 products anew for each length. For a shorter window that takes longer than float32 does.
MIN_HALF_PRECISION_TOKENS = 128


def _shares(scaled_query: Tensor, key: Tensor, bias: Tensor | None) -> Tensor:
    """(heads, tokens, tokens): how much each token attends to each."""
    scores = scaled_query @ key.mT
    return (scores if bias is None else scores.add_(bias)).softmax(-1)


class _AttendWithDropout(torch.autograd.Function):
    """One window, as (heads, tokens, size). With dropout, torch's CPU attention stores three float matrices a head."""

    @staticmethod
    def forward(
        context: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float, rate: float
    ) -> Tensor:
        query = query * scale
        shares = _shares(query, key, bias)
        mask, kept_scale = keep_mask(shares, rate)
        output = (mask.to(shares.dtype).mul_(shares) @ value).mul_(kept_scale)
        context.save_for_backward(query, key, value, shares, mask, output)
        context.scales = scale, kept_scale
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None, None]:
        query, key, value, shares, mask, output = context.saved_tensors
        scale, kept_scale = context.scales
        kept, scaled = mask.to(shares.dtype).mul_(shares), gradient * kept_scale
        # The softmax's row sums come from the output, as in FlashAttention, which saves a pass over the matrix.
        of_scores = (scaled @ value.mT).mul_(kept).addcmul_(shares, (gradient * output).sum(-1, True), value=-1)
        return (of_scores @ key).mul_(scale), of_scores.mT @ query, kept.mT @ scaled, None, None, None


def attend(joined: Tensor, packing: Packing, dropout: float, scale: float, reach: int | None = None) -> Tensor:
    """From queries, keys and values as (tokens, 3, heads, size), to (tokens, heads, size).

    In local attention, a token sees only those that are fewer than `reach` places away.
    """
    if not packing.pad_in_attention:
        query, key, value = (part.transpose(0, 1) for part in joined.unbind(1))
        return _by_window(query, key, value, packing, dropout, scale, reach)
    # Each is (windows, heads, width, size).
    query, key, value = (part.transpose(1, 2) for part in packing.pad(joined).unbind(2))
    padded = scaled_dot_product_attention(query, key, value, packing.padding_bias(reach), dropout, scale=scale)
    return packing.unpad(padded.transpose(1, 2))


def _by_window(
    query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float, scale: float, reach: int | None
) -> Tensor:
    """From three of (heads, tokens, size), to (tokens, heads, size)."""
    parts = (part.split(packing.lengths, dim=1) for part in (query, key, value))
    windows = zip(*parts, packing.window_biases(reach), strict=True)
    attend_in = _window_in_half_precision if packing.device.is_half else _window
    return torch.cat([attend_in(q, k, v, bias, scale, dropout).transpose(0, 1) for q, k, v, bias in windows])


def _window(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float, dropout: float) -> Tensor:
    if dropout:
        return _AttendWithDropout.apply(query, key, value, bias, scale, dropout)  # type: ignore[no-any-return, no-untyped-call]
    if query.dtype != torch.float32:  # torch's own kernel takes 1.6 times as long in bf16.
        return _shares(query * scale, key, bias) @ value
    return scaled_dot_product_attention(query[None], key[None], value[None], bias, scale=scale).squeeze(0)


def _window_in_half_precision(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float, dropout: float
) -> Tensor:
    if query.shape[1] >= MIN_HALF_PRECISION_TOKENS:
        return _window(query, key, value, bias, scale, dropout)
    with torch.autocast("cpu", enabled=False):
        bias = None if bias is None else bias.float()
        return _window(query.float(), key.float(), value.float(), bias, scale, dropout).to(query.dtype)


def packed_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packing: Packing,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes (1, heads, tokens, size) and returns (1, tokens, heads, size), as transformers expects."""
    query, key, value = (part.squeeze(0) for part in (query, key, value))
    settings = packing, dropout, scaling or query.shape[-1] ** -0.5, sliding_window
    if packing.pad_in_attention:
        return attend(torch.stack([part.transpose(0, 1) for part in (query, key, value)], 1), *settings)[None], None
    return _by_window(query, key, value, *settings)[None], None


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
