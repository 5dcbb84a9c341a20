"""Attention over windows that are packed end to end in one sequence. A token attends only within its own window.

A CPU attends window by window. A GPU pads the windows into a batch, only for the attention itself.
In local attention, as ModernBERT has it, a token sees only those that are fewer than `sliding_window` positions away.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from engine.model.cpu_layers import draw_dropout_mask
from engine.model.packing import Packing

PACKED_ATTENTION = "rqa_packed"
PACKABLE_MODELS = frozenset({"bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"})
# oneDNN compiles its bf16 products anew for each length. For a shorter window that takes longer than float32 does.
MIN_HALF_PRECISION_TOKENS = 128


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
    """The attention function that transformers calls in each layer. `packing` takes the place of `attention_mask`.

    The tokens are those of several windows, end to end, and each attends only within its own window.
    Takes (1, heads, tokens, head_size). Returns (1, tokens, heads, head_size), and None for the attention weights.
    """
    query, key, value = (part.squeeze(0) for part in (query, key, value))
    scale = scaling or query.shape[-1] ** -0.5
    if packing.pad_in_attention:
        qkv = torch.stack([part.transpose(0, 1) for part in (query, key, value)], dim=1)
        output = attend(qkv, packing, dropout, scale, sliding_window)
    else:
        output = _attend_by_window(query, key, value, packing, dropout, scale, sliding_window)
    return output[None], None


AttentionInterface.register(PACKED_ATTENTION, packed_attention)


def attend(qkv: Tensor, packing: Packing, dropout: float, scale: float, sliding_window: int | None = None) -> Tensor:
    """Attention on stacked queries, keys and values: (tokens, 3, heads, head_size) to (tokens, heads, head_size).

    The tokens are those of several windows, end to end as `packing` says. Each attends only within its own window.
    """
    if not packing.pad_in_attention:
        query, key, value = (part.transpose(0, 1) for part in qkv.unbind(1))
        return _attend_by_window(query, key, value, packing, dropout, scale, sliding_window)

    padded = packing.pad(qkv)  # (windows, width, 3, heads, head_size)
    query, key, value = (part.transpose(1, 2) for part in padded.unbind(2))  # (windows, heads, width, head_size)
    bias = packing.padding_bias(sliding_window)
    output = scaled_dot_product_attention(query, key, value, bias, dropout, scale=scale)
    return packing.unpad(output.transpose(1, 2))


def _attend_by_window(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    packing: Packing,
    dropout: float,
    scale: float,
    sliding_window: int | None,
) -> Tensor:
    """Attention in one window after another: three of (heads, tokens, head_size) to (tokens, heads, head_size)."""
    queries = query.split(packing.lengths, dim=1)
    keys = key.split(packing.lengths, dim=1)
    values = value.split(packing.lengths, dim=1)
    biases = packing.window_biases(sliding_window)
    outputs = []
    for q, k, v, bias in zip(queries, keys, values, biases, strict=True):
        if packing.device.is_half and q.shape[1] < MIN_HALF_PRECISION_TOKENS:
            output = _attend_in_float32(q, k, v, bias, scale, dropout)
        else:
            output = _attend_in_window(q, k, v, bias, scale, dropout)
        outputs.append(output.transpose(0, 1))
    return torch.cat(outputs)


def _attend_in_window(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float, dropout: float
) -> Tensor:
    """Attention within one window, by the quickest way on a CPU. Takes and returns (heads, tokens, head_size)."""
    if dropout:
        return _AttentionWithDropout.apply(query, key, value, bias, scale, dropout)  # type: ignore[no-any-return, no-untyped-call]
    if query.dtype != torch.float32:  # torch's own kernel takes 1.6 times as long in bf16.
        return _attention_weights(query * scale, key, bias) @ value
    return scaled_dot_product_attention(query[None], key[None], value[None], bias, scale=scale).squeeze(0)


def _attend_in_float32(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float, dropout: float
) -> Tensor:
    """Attention within one window of half-precision inputs, computed in float32 and cast back."""
    with torch.autocast("cpu", enabled=False):
        if bias is not None:
            bias = bias.float()
        output = _attend_in_window(query.float(), key.float(), value.float(), bias, scale, dropout)
        return output.to(query.dtype)


def _attention_weights(scaled_query: Tensor, key: Tensor, bias: Tensor | None) -> Tensor:
    """How much each token attends to each other token, shaped (heads, tokens, tokens)."""
    scores = scaled_query @ key.mT
    if bias is not None:
        scores.add_(bias)
    return scores.softmax(-1)


class _AttentionWithDropout(torch.autograd.Function):
    """Attention with dropout within one window, on tensors shaped (heads, tokens, head_size).

    For the backward pass it stores one float matrix a head, where torch's CPU attention stores three.
    """

    @staticmethod
    def forward(
        context: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float, dropout: float
    ) -> Tensor:
        scaled_query = query * scale
        weights = _attention_weights(scaled_query, key, bias)  # (heads, tokens, tokens)
        keep_mask, dropout_scale = draw_dropout_mask(weights, dropout)
        masked_weights = keep_mask.to(weights.dtype).mul_(weights)
        output = (masked_weights @ value).mul_(dropout_scale)
        context.save_for_backward(scaled_query, key, value, weights, keep_mask, output)
        context.scales = scale, dropout_scale
        return output

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None, None]:
        """The gradients of the query, the key and the value. The bias, the scale and the dropout rate get none."""
        scaled_query, key, value, weights, keep_mask, output = context.saved_tensors
        scale, dropout_scale = context.scales
        masked_weights = keep_mask.to(weights.dtype).mul_(weights)
        scaled_grad = grad_output * dropout_scale
        # The softmax's gradient is `weights * grad_weights - weights * row_sums`, where `row_sums` adds up the first
        # term along each row. As in FlashAttention, those sums come from the output, to save a pass over the matrix.
        row_sums = (grad_output * output).sum(-1, keepdim=True)  # (heads, tokens, 1)
        grad_scores = (scaled_grad @ value.mT).mul_(masked_weights)  # (heads, tokens, tokens)
        grad_scores.addcmul_(weights, row_sums, value=-1)  # Subtracts `weights * row_sums` in place.
        grad_query = (grad_scores @ key).mul_(scale)
        grad_key = grad_scores.mT @ scaled_query
        grad_value = masked_weights.mT @ scaled_grad
        return grad_query, grad_key, grad_value, None, None, None
