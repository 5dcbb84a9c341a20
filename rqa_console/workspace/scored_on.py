"""Which questions a run's score is of. Two scores can be ranked only if this is the same for both."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

# Besides the files, these decide which questions are asked and how the answers are scored.
_FIELDS = ("limit", "probe", "decoder", "language")
# These decide which part of its data a run holds out as val.
PARTITION_FIELDS = ("holdout", "folds", "fold", "group")


class ScoredOn(NamedTuple):
    """A split of some data. As a text it is short enough for a table's cell."""

    split: str
    data: tuple[str, ...]
    part: str
    """Which of the data's questions, if not all."""
    identity: str
    """Equal for two runs exactly if their scores are of the same questions, by the same rule."""

    @classmethod
    def of(cls, spec: Mapping[str, Any], files: Mapping[str, Any], split: str | None = None) -> "ScoredOn | None":
        """From a stored spec and its pinned files. With no `split`, val or else test. None if there is no such data."""
        split = split or ("val" if spec.get("val") else "test")
        if not spec.get(split):
            return None
        is_divided = split == "val" and bool(spec.get("holdout") or spec.get("folds"))
        settings = [spec.get(name) for name in _FIELDS]
        if is_divided:
            settings += [spec.get(name) for name in PARTITION_FIELDS]
        content = sorted(file["sha256"] for file in files.get(split, ())) or spec[split]
        return cls(split, tuple(spec[split]), _part(spec, split), repr([content, settings]))

    def __str__(self) -> str:
        names = "+".join(PurePath(entry).name for entry in self.data)
        return f"{self.split}: {names}" + (f" ({self.part})" if self.part else "")

    def as_dict(self) -> dict[str, Any]:
        return {"split": self.split, "data": list(self.data), "part": self.part}


def _part(spec: Mapping[str, Any], split: str) -> str:
    words = []
    if split == "val" and spec.get("folds"):
        # A row that sums up several folds has no fold of its own.
        words.append(f"fold {spec['fold']}/{spec['folds']}" if "fold" in spec else f"{spec['folds']} folds")
    elif split == "val" and spec.get("holdout"):
        words.append("held out")
    if spec.get("leave_out"):
        words.append(f"{'without' if split == 'val' else 'only'} {spec['leave_out']}")
    if spec.get("limit"):
        words.append(f"limit {spec['limit']}")
    if spec.get("probe"):
        words.append(f"probe {spec['probe']}")
    return ", ".join(words)
