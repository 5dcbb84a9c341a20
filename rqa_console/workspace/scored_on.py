"""Which questions a run was scored on. Two runs' scores can be ranked only if this is the same for both."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

# Besides the files, these decide which questions are asked and how the answers are scored.
_SCORING_FIELDS = ("limit", "probe", "decoder", "language")
# These decide which part of its data a run holds out as val.
PARTITION_FIELDS = ("holdout", "folds", "fold", "group")


class ScoredOn(NamedTuple):
    """The data that a score was measured on. Its `str` is short enough for a table's cell."""

    split: str
    data: tuple[str, ...]
    part: str
    """Which of the data's questions were used, such as "fold 1/5". Empty if all were."""
    identity: str
    """Equal for two runs exactly if they were scored on the same questions, by the same rule."""

    @classmethod
    def of(cls, spec: Mapping[str, Any], files: Mapping[str, Any], split: str | None = None) -> "ScoredOn | None":
        """Describe one split of a run, from its stored spec and its data files by split.

        `split` defaults to val, or to test for a run without val data. Returns None if the run lacks that split.
        """
        if not split:
            split = "val" if spec.get("val") else "test"
        if not spec.get(split):
            return None
        settings = [spec.get(name) for name in _SCORING_FIELDS]
        if split == "val" and (spec.get("holdout") or spec.get("folds")):
            settings += [spec.get(name) for name in PARTITION_FIELDS]
        file_hashes = sorted(file["sha256"] for file in files.get(split, ()))
        # Two scores are comparable only if this is equal. Paths stand in where the files' hashes are not known.
        identity = repr([file_hashes or spec[split], settings])
        return cls(split, tuple(spec[split]), _describe_part(spec, split), identity)

    def __str__(self) -> str:
        names = "+".join(PurePath(entry).name for entry in self.data)
        if self.part:
            return f"{self.split}: {names} ({self.part})"
        return f"{self.split}: {names}"

    def as_dict(self) -> dict[str, Any]:
        return {"split": self.split, "data": list(self.data), "part": self.part}


def _describe_part(spec: Mapping[str, Any], split: str) -> str:
    """Which part of a split's data the spec uses, such as "held out, limit 100"."""
    words = []
    if split == "val" and spec.get("folds"):
        if "fold" in spec:
            words.append(f"fold {spec['fold']}/{spec['folds']}")
        else:  # A row that sums up several folds has no fold of its own.
            words.append(f"{spec['folds']} folds")
    elif split == "val" and spec.get("holdout"):
        words.append("held out")
    if spec.get("leave_out"):  # That data set is dropped from val, and is the only one tested on.
        relation = "without" if split == "val" else "only"
        words.append(f"{relation} {spec['leave_out']}")
    if spec.get("limit"):
        words.append(f"limit {spec['limit']}")
    if spec.get("probe"):  # A robustness test, which changes the questions or passages before scoring.
        words.append(f"probe {spec['probe']}")
    return ", ".join(words)
