"""Making one model folder out of several: an ensemble, a weight average, or a set of experts."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch

from engine.errors import InputError
from engine.model.combination import Combination, read_combination
from engine.model.device import Device
from engine.model.ensemble import require_same_tokens
from engine.model.reader import Reader
from engine.run_files import MEMBER
from engine.spec import CombineSpec


def combine(spec: CombineSpec, inputs: Mapping[str, Sequence[Path]], target: Path, warn: Callable[[str], None]) -> None:
    """Write the combination of the run's members into `target`."""
    members = inputs[MEMBER]
    if spec.method == "average":
        _average(members, spec.shares_of(len(members)), target, spec.seed, warn)
        return
    distinct = list(dict.fromkeys(members))
    if spec.method == "ensemble":
        shares = list(zip(members, spec.shares_of(len(members)), strict=True))
        merged = [sum(share for member, share in shares if member == one) for one in distinct]
        combination = Combination("ensemble", len(distinct), shares=merged)
    else:
        numbers = {name: distinct.index(member) + 1 for name, member in zip(spec.expert_names, members, strict=True)}
        combination = Combination("experts", len(distinct), experts=numbers, default=spec.default_expert_name)
    for member, folder in zip(distinct, combination.folders(target), strict=True):
        shutil.copytree(member, folder)
    combination.write(target)


@torch.no_grad()
def _average(
    members: Sequence[Path], shares: Sequence[float], target: Path, seed: int, warn: Callable[[str], None]
) -> None:
    """One member at a time, so that memory does not grow with their number."""
    if any(map(read_combination, members)):
        raise InputError("An ensemble or a set of experts has no single set of weights to average.")
    first = Reader.load(members[0], Device(), seed, warn)
    sums = {name: weight.double() * shares[0] for name, weight in first.weights().items()}
    for folder, share in zip(members[1:], shares[1:], strict=True):
        member = Reader.load(folder, Device(), seed, warn)
        require_same_tokens([first.backend_tokenizer, member.backend_tokenizer])
        if {name: weight.shape for name, weight in member.weights().items()} != {n: s.shape for n, s in sums.items()}:
            raise InputError("These models differ in shape, so they cannot be averaged. An ensemble can join them.")
        for name, weight in member.weights().items():
            sums[name].add_(weight, alpha=share)
    for name, weight in first.weights().items():
        weight.copy_(sums[name])
    first.model.save_pretrained(target)
    first.tokenizer.save_pretrained(target)
