"""Making one model folder out of several: an ensemble, a weight average, or a set of experts."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from engine.errors import InputError
from engine.model.combination import Combination, read_combination
from engine.model.device import Device
from engine.model.ensemble import require_same_tokens
from engine.run_files import ENSEMBLE_MEMBER_ROLE
from engine.spec import CombineSpec

if TYPE_CHECKING:
    from engine.model.reader import Reader


def combine(spec: CombineSpec, inputs: Mapping[str, Sequence[Path]], target: Path, warn: Callable[[str], None]) -> None:
    """Join several models, the members, into one model folder `target`, by the spec's method.

    "average" averages their weights. "ensemble" keeps them all, to answer together. "experts" keeps them all, and each
    answers the data set that it is named after.
    """
    members = inputs[ENSEMBLE_MEMBER_ROLE]
    if spec.method == "average":
        _average_weights(members, spec.shares_of(len(members)), target, spec.seed, warn)
        return

    # A model that is named twice is stored once.
    distinct_members = list(dict.fromkeys(members))
    if spec.method == "ensemble":
        shares: dict[Path, float] = dict.fromkeys(distinct_members, 0)
        for member, share in zip(members, spec.shares_of(len(members)), strict=True):
            shares[member] += share
        combination = Combination("ensemble", len(distinct_members), shares=list(shares.values()))
    else:
        experts = {}
        for name, member in zip(spec.expert_names, members, strict=True):
            experts[name] = distinct_members.index(member) + 1  # The members' folders are numbered from 1.
        combination = Combination("experts", len(distinct_members), experts=experts, default=spec.default_expert_name)

    for member, folder in zip(distinct_members, combination.member_folders(target), strict=True):
        shutil.copytree(member, folder)
    combination.write(target)


@torch.no_grad()
def _average_weights(
    members: Sequence[Path], shares: Sequence[float], target: Path, seed: int, warn: Callable[[str], None]
) -> None:
    """Write a model whose weights are the mean of those in the model folders `members`, weighted by `shares`.

    The members are loaded one at a time, so that memory does not grow with their number.
    """
    from engine.model.reader import Reader  # Only an average needs transformers, whose import takes seconds.

    if any(read_combination(member) for member in members):  # That member's folder holds several models itself.
        raise InputError("An ensemble or a set of experts has no single set of weights to average.")
    first = Reader.load(members[0], Device(), seed, warn)
    sums = {name: weight.double() * shares[0] for name, weight in first.weights().items()}
    for folder, share in zip(members[1:], shares[1:], strict=True):
        member = Reader.load(folder, Device(), seed, warn)
        require_same_tokens([first.backend_tokenizer, member.backend_tokenizer])
        if _weight_shapes(member) != _weight_shapes(first):
            raise InputError("These models differ in shape, so they cannot be averaged. An ensemble can join them.")
        for name, weight in member.weights().items():
            sums[name].add_(weight, alpha=share)

    for name, weight in first.weights().items():
        weight.copy_(sums[name])
    first.model.save_pretrained(target)
    first.tokenizer.save_pretrained(target)


def _weight_shapes(reader: "Reader") -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in reader.weights().items()}
