"""Several readers that answer as one: an ensemble, or a set of experts."""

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
from engine.model.combination import read_combination
from engine.model.device import Device
from engine.model.reader import Reader


@dataclass(frozen=True)
class Ensemble:
    """Members whose logits are added, each by its share."""

    members: Sequence[tuple[float, LogitSource]]

    @property
    def windows_per_call(self) -> int:
        return min(member.windows_per_call for _, member in self.members)

    def for_data(self, name: str) -> LogitSource:
        return Ensemble([(share, member.for_data(name)) for share, member in self.members])

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        shares, members = zip(*((share, member) for share, member in self.members if share), strict=True)
        streams = (member.logits(same) for member, same in zip(members, tee(batches, len(members)), strict=True))
        for logits in zip(*streams, strict=True):
            # Summed in double precision, so that equal members give back their own logits exactly.
            parts = [share * part.astype(np.float64) for share, part in zip(shares, logits, strict=True)]
            yield np.sum(parts, axis=0).astype(np.float32)


@dataclass(frozen=True)
class Experts:
    """A member for each data set, by its name."""

    experts: Mapping[str, LogitSource]
    default: LogitSource

    @property
    def windows_per_call(self) -> int:
        return self.default.windows_per_call

    def for_data(self, name: str) -> LogitSource:
        short = name.lower().rpartition("/")[2]
        return self.experts.get(name.lower(), self.experts.get(short, self.default)).for_data(name)

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        return self.default.logits(batches)


@dataclass(frozen=True)
class LoadedModel:
    """A model folder on its device."""

    source: LogitSource
    tokenizer: Tokenizer
    expert_names: frozenset[str]


def load_model(folder: Path, device: Device, seed: int, warn: Callable[[str], None]) -> LoadedModel:
    """Load any model folder: a single model, an ensemble or a set of experts."""
    if (combination := read_combination(folder)) is None:
        reader = Reader.load(folder, device, seed, warn)
        return LoadedModel(reader, reader.backend_tokenizer, frozenset())
    members = [load_model(member, device, seed, warn) for member in combination.folders(folder)]
    require_same_tokens([member.tokenizer for member in members])
    sources = [member.source for member in members]
    experts = {name: sources[number - 1] for name, number in combination.experts.items()}
    source: LogitSource = (
        Ensemble(list(zip(combination.shares, sources, strict=True)))
        if combination.method == "ensemble"
        else Experts(experts, experts[combination.default])
    )
    return LoadedModel(
        source, members[0].tokenizer, frozenset(experts).union(*(member.expert_names for member in members))
    )


def require_same_tokens(tokenizers: Sequence[Tokenizer]) -> None:
    first, *others = ((tokenizer.get_vocab(), repr(tokenizer.normalizer)) for tokenizer in tokenizers)
    if any(other != first for other in others):
        raise InputError("These models cut text into different tokens, so they cannot be combined.")
