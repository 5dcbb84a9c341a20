"""FlashAttention's two operators for packed sequences, computed on the CPU for the pretend GPU."""

from itertools import pairwise

import torch


def forward(query, key, value, offsets, _, longest, __, dropout, *flags, scale, **window):
    """Each tensor is (tokens, heads, size). Like the real kernel, it leaves garbage in tokens outside every window."""
    assert query.dtype in (torch.bfloat16, torch.float16)
    assert offsets.dtype == torch.int32
    assert offsets.diff().max() <= longest
    seed = torch.randint(2**31, (1,))
    output = torch.full(query.shape, torch.nan, dtype=query.dtype)
    for rows, shares, kept in _windows(query, key, offsets, dropout, seed, scale, window):
        output[rows] = ((shares * kept) @ _by_head(value, rows)).transpose(0, 1)
    return output, torch.empty(0), seed, torch.empty(0), torch.empty(0)


def backward(gradient, query, key, value, output, _, offsets, *rest, scale, **window):
    dropout, _, seed, _ = rest[-4:]
    of_query, of_key, of_value = (torch.full(query.shape, torch.nan, dtype=query.dtype) for _ in range(3))
    for rows, shares, kept in _windows(query, key, offsets, dropout, seed, scale, window):
        of_output = _by_head(gradient, rows)
        of_shares = (of_output @ _by_head(value, rows).mT) * kept
        of_scores = shares * (of_shares - (of_shares * shares).sum(-1, keepdim=True)) * scale
        of_query[rows] = (of_scores @ _by_head(key, rows)).transpose(0, 1)
        of_key[rows] = (of_scores.mT @ _by_head(query, rows)).transpose(0, 1)
        of_value[rows] = ((shares * kept).mT @ of_output).transpose(0, 1)
    return of_query, of_key, of_value


def _by_head(tensor, rows):
    return tensor[rows].transpose(0, 1).float()


def _windows(query, key, offsets, dropout, seed, scale, window):
    """For each window: its rows, its attention weights, and dropout's factor on each weight."""
    generator = torch.Generator().manual_seed(int(seed))
    for start, stop in pairwise(offsets.tolist()):
        rows = slice(start, stop)
        scores = _by_head(query, rows) @ _by_head(key, rows).mT * scale
        if window.get("window_size_left") is not None:
            places = torch.arange(stop - start)
            scores[:, (places[:, None] - places).abs() > window["window_size_left"]] = -torch.inf
        kept = (torch.rand(scores.shape, generator=generator) >= dropout) / (1 - dropout)
        yield rows, scores.softmax(-1), kept
