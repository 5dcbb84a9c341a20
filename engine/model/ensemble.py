"""Several readers that answer as one (an ensemble, or a set of experts), and opening any kind of model folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from engine.data.windows import Window
from engine.errors import InputError
from engine.evaluation.decoding import Logits
from engine.evaluation.evaluator import LogitSource
from engine.model.cached_reader import Runtime
from engine.model.combination import read_combination
from engine.model.saved_model import SavedModel


@dataclass(frozen=True)
class Ensemble:
    """A model whose logits are the weighted sum of its members' logits."""

    members: Sequence[tuple[float, LogitSource]]
    """Each member's weight, and the member."""

    @property
    def windows_per_call(self) -> int:
        return min(member.windows_per_call for _, member in self.members)

    def model_for_dataset(self, name: str) -> LogitSource:
        """The ensemble to use on the named data set. A member with a model for each data set gives that set's."""
        return Ensemble([(weight, member.model_for_dataset(name)) for weight, member in self.members])

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """Yield each batch's weighted sum of logits. A member of weight 0 is not run."""
        weights = [weight for weight, _ in self.members if weight]
        members = [member for weight, member in self.members if weight]
        batch_streams = tee(batches, len(members))
        logit_streams = [member.logits(stream) for member, stream in zip(members, batch_streams, strict=True)]
        for member_logits in zip(*logit_streams, strict=True):
            # Summed in double precision, so that equal members give back their own logits exactly.
            terms = [weight * logits.astype(np.float64) for weight, logits in zip(weights, member_logits, strict=True)]
            yield np.sum(terms, axis=0).astype(np.float32)


@dataclass(frozen=True)
class Experts:
    """A model that has a member for each data set, chosen by the data set's name, and a default for all others."""

    experts: Mapping[str, LogitSource]
    default: LogitSource

    @property
    def windows_per_call(self) -> int:
        return self.default.windows_per_call

    def model_for_dataset(self, name: str) -> LogitSource:
        """The member that answers a data set: by its full name (`val/race`), else its last part, else the default."""
        full_name = name.lower()
        short_name = full_name.rpartition("/")[2]
        for expert_name in (full_name, short_name):
            if expert_name in self.experts:
                return self.experts[expert_name].model_for_dataset(name)
        return self.default.model_for_dataset(name)

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """The logits of the default member. To use the member for a given data set, call `model_for_dataset` first."""
        return self.default.logits(batches)


@dataclass(frozen=True)
class OpenedModel:
    """A single model, an ensemble or a set of experts, ready to give logits."""

    source: LogitSource
    tokenizer: Tokenizer
    expert_names: frozenset[str] = frozenset()
    """The names of all its experts, with those of nested members."""
    single: SavedModel | None = None
    """The model, if it is only one."""


def open_model(folder: Path, runtime: Runtime, seed: int, warn: Callable[[str], None]) -> OpenedModel:
    """Open any model folder: a single model, an ensemble, or a set of experts (a model for each data set).

    A model that the logit cache knows is loaded only when it has to compute. Any other is loaded now.
    """
    combination = read_combination(folder)
    if combination is None:
        model = SavedModel(folder, runtime, seed, warn)
        return OpenedModel(model.logit_source, model.tokenizer, single=model)

    members = [open_model(member_folder, runtime, seed, warn) for member_folder in combination.member_folders(folder)]
    require_same_tokens([member.tokenizer for member in members])
    sources = [member.source for member in members]
    # Members are numbered from 1.
    experts = {name: sources[member_number - 1] for name, member_number in combination.experts.items()}
    source: LogitSource
    if combination.method == "ensemble":
        source = Ensemble(list(zip(combination.shares, sources, strict=True)))
    else:
        source = Experts(experts, experts[combination.default])

    expert_names = frozenset(experts)
    for member in members:
        expert_names |= member.expert_names
    return OpenedModel(source, members[0].tokenizer, expert_names)


def require_same_tokens(tokenizers: Sequence[Tokenizer]) -> None:
    """Raise unless all the tokenizers have the same vocabulary and normalize text in the same way."""
    first, *others = [(tokenizer.get_vocab(), repr(tokenizer.normalizer)) for tokenizer in tokenizers]
    if any(other != first for other in others):
        raise InputError(
            "These models cut text into different tokens, so they cannot be combined. "
            "Choose models that have the same tokenizer."
        )
