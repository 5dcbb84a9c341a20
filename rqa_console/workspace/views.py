"""What is known of runs and the machine, as plain data that the store fills and reports read."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from engine.events import ACTIVE, Score, Status
from rqa_console.workspace.record import RunRecord

T = TypeVar("T")


@dataclass(frozen=True)
class RunState:
    id: int
    name: str
    recipe: str
    status: Status
    error: str | None
    activity: str | None
    """What a running run is doing, or what a queued one waits for."""
    step: int
    total_steps: int | None
    kept_step: int | None
    loss: float | None
    f1: float | None
    """Pooled, under the run's own decoder: its result once done, until then its latest evaluation."""
    em: float | None
    tokens_per_second: float | None
    seconds_left: float | None
    host: str | None
    pid: int | None
    job: str | None
    """Its latest Slurm job."""
    created: float
    started: float | None
    ended: float | None
    journal_offset: int

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def node(self) -> str | None:
        """Where that job runs or ran."""
        return self.host if self.job and self.status != "queued" else None

    @property
    def title(self) -> str:
        return f"Run {self.id} ({self.name})"


@dataclass(frozen=True)
class ListedRun(RunState):
    """Enough for a row of a table, and quick to read by the ten thousand."""

    study: str | None
    note: str
    decoder: str
    scored_on: list[str]
    """The data that its F1 and EM are of."""
    tags: list[str]
    parents: list[int]


@dataclass(frozen=True)
class Run(RunState):
    folder: Path
    record_json: str = field(repr=False)
    results: list[Score] = field(repr=False)

    @cached_property
    def record(self) -> RunRecord:
        return RunRecord.from_json(self.record_json)

    @property
    def spec(self) -> dict[str, Any]:
        return self.record.spec

    @property
    def parents(self) -> list[int]:
        return [parent.id for parent in self.record.parents if parent.id]

    @property
    def tags(self) -> list[str]:
        return self.record.tags

    @property
    def note(self) -> str:
        return self.record.note

    @property
    def chose_weights(self) -> bool:
        """Whether its val questions decided which weights it kept."""
        return bool(self.total_steps) and self.spec.get("keep") == "best"

    @property
    def uses_own_cut(self) -> bool:
        return any(file.own_cut for files in self.record.data.values() for file in files)

    def as_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        stored = json.loads(self.record_json)
        hidden = ("record", "record_json", "journal_offset")
        return (
            {name: value for name, value in vars(self).items() if name not in hidden}
            | {name: stored[name] for name in ("uuid", "tags", "note", "fingerprint", "study", "model", "data", "spec")}
            | {
                "folder": str(self.folder),
                "parents": self.parents,
                "backend": self.record.setting.backend,
                "node": self.node,
            }
        )


class Attempt(NamedTuple):
    started: float
    first_step: int
    host: str
    device: str | None
    precision: str | None
    threads: int | None
    versions: dict[str, str]


class Evaluation(NamedTuple):
    step: int
    dataset: str
    f1: float
    em: float


@dataclass(frozen=True)
class History:
    attempts: list[Attempt]
    notices: list[str]


@dataclass(frozen=True)
class Curves:
    """A long curve is thinned by stretches of steps. The losses keep each one's extremes, so that spikes survive."""

    loss: list[tuple[int, float]]
    meta_val_loss: list[tuple[int, float]]
    evaluations: list[Evaluation]
    mean_loss: list[tuple[int, float]]
    """Each stretch's mean, for smoothing: an average of the extremes would be biased."""
    speed: list[tuple[int, float]] = field(compare=False)
    stretch: int = 1
    attempt: tuple[int, float] | None = field(default=None, compare=False)


class Answer(NamedTuple):
    """A run's prediction for one question. `key` is the same wherever the question, passage and gold are."""

    key: str
    id: str
    dataset: str
    question: str
    passage: str
    gold: list[str]
    gold_spans: list[list[int]]
    text: str
    start: int
    f1: float
    em: float


class Grade(NamedTuple):
    passage: str
    dataset: str
    f1: float
    em: float


@dataclass(frozen=True)
class Graded:
    """A run's score on each question, under one decoder."""

    run: Run
    decoder: str
    splits: Mapping[str, Mapping[str, Grade]]
    chosen_on: frozenset[str] = frozenset()
    """The questions on which its weights or settings, or an ancestor's, were chosen."""


def keyed(questions: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A question that a data set asks twice counts twice, so each repeat gets a key of its own."""
    found: dict[str, T] = {}
    for key, value in questions:
        unique = key
        while unique in found:
            unique += "+"
        found[unique] = value
    return found


class Load(NamedTuple):
    """How busy a device is."""

    device: str
    busy_percent: float | None
    """None for a card that does not say, such as one cut into slices (MIG)."""
    used_gb: float
    total_gb: float
