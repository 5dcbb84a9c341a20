"""What is known of runs and the machine, as plain data that the store fills and reports read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from engine.display import Record, Shown, ShownList
from engine.errors import InputError
from engine.events import ACTIVE, HAS_AND_NO_ANSWER_F1, NO_DECODER, POOLED, Score, Status
from engine.validation import read_stored
from rqa_console.workspace.pace import Forecast
from rqa_console.workspace.record import RECORD, RunRecord
from rqa_console.workspace.scored_on import ScoredOn
from rqa_console.workspace.study_progress import StudyProgress

if TYPE_CHECKING:
    from engine.evaluation.diagnosis import RunWarning


@dataclass(frozen=True)
class RunState:
    """How a run stands, as its row in the database says."""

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
    excluded_from_training: int
    """Training questions that were dropped because the val or test data has their passage."""
    loss: float | None
    f1: float | None
    """Pooled, under the run's own decoder: its result once done, until then its latest evaluation."""
    em: float | None
    has_answer_f1: float | None
    no_answer_f1: float | None
    abstained: float | None
    never_f1: float | None
    warnings: list["RunWarning"]
    tokens_per_second: float | None
    seconds_left: float | None
    host: str | None
    pid: int | None
    job: str | None
    """Its latest Slurm job."""
    created: float
    started: float | None
    ended: float | None
    seconds: float | None
    """Its time at work, without the pauses between attempts."""
    journal_offset: int
    silent: int | None

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def is_silent(self) -> bool:
        """Whether it runs, but shows no sign of life. Its `activity` then says for how long."""
        return self.status == "running" and bool(self.silent)

    @property
    def stopped_early(self) -> bool:
        """Whether `patience` ended it before its last step."""
        return self.status == "done" and 0 < self.step < (self.total_steps or 0)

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
    sweep: str | None
    note: str
    decoder: str
    test_f1: float | None
    tags: list[str]
    parents: list[int]
    spec_json: str = field(repr=False)
    data_json: str = field(repr=False)

    @cached_property
    def scored_on(self) -> ScoredOn | None:
        """The questions that its F1 and EM are of."""
        return ScoredOn.of(self.spec, json.loads(self.data_json))

    @cached_property
    def tested_on(self) -> ScoredOn | None:
        return ScoredOn.of(self.spec, json.loads(self.data_json), "test")

    @cached_property
    def spec(self) -> dict[str, Any]:
        return dict(json.loads(self.spec_json))


@dataclass(frozen=True, repr=False)
class Run(Shown, RunState):
    """A snapshot of a run, with its record and its results."""

    folder: Path
    tags: list[str]
    parents: list[int]
    record_json: str = field(repr=False)
    results: list[Score] = field(repr=False)

    @cached_property
    def record(self) -> RunRecord:
        return read_stored(RunRecord, self.record_json, self.folder / RECORD)

    @cached_property
    def _stored(self) -> Any:
        """The record as the database has it, validated when it was taken in. Listing runs needs no more than this."""
        return json.loads(self.record_json)

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self._stored["spec"])

    @property
    def note(self) -> str:
        return str(self._stored["note"])

    @property
    def study(self) -> str | None:
        return (self._stored.get("study") or {}).get("study")

    @property
    def decoder(self) -> str:
        """What its own scores are stored under."""
        return str(self._stored["spec"].get("decoder", NO_DECODER))

    def decoder_for(self, asked: str | None) -> str:
        """The one that was asked for, or else its own. A system that is no span reader has no other."""
        return asked if asked and self.decoder != NO_DECODER else self.decoder

    @property
    def test_f1(self) -> float | None:
        wanted = "test", POOLED, self.decoder
        return next((s["f1"] for s in self.results if (s["split"], s["dataset"], s["decoder"]) == wanted), None)

    @property
    def scored_on(self) -> ScoredOn | None:
        """The questions that its F1 and EM are of."""
        return ScoredOn.of(self._stored["spec"], self._stored["data"])

    @property
    def tested_on(self) -> ScoredOn | None:
        return ScoredOn.of(self._stored["spec"], self._stored["data"], "test")

    @property
    def resolved(self) -> dict[str, str]:
        """The fields that rqa chose, each with its reason. It is empty where the value is simply the default."""
        return dict(self._stored.get("resolved", {}))

    @property
    def chose_weights(self) -> bool:
        """Whether its val questions decided which weights it kept."""
        return bool(self.total_steps) and self.spec.get("keep") == "best"

    @property
    def is_on_the_benchmark(self) -> bool:
        """Whether it is scored on data that has published scores."""
        from engine.data.io.sources import names_the_benchmark

        return any(map(names_the_benchmark, [*self.spec["val"], *self.spec["test"]]))

    @property
    def uses_own_cut(self) -> bool:
        return any(file.get("own_cut") for files in self._stored["data"].values() for file in files)

    def scored_splits(self, split: str | None = None, decoder: str | None = None) -> list[str]:
        """The splits that it has scores on, test first. Raises if it lacks what is asked for."""
        from engine.spec import Decoder

        decoder = self.decoder_for(decoder)
        if split not in (None, "val", "test"):
            raise InputError(f"There is no split {split!r}. Choose val or test.")
        if decoder not in (*get_args(Decoder), self.decoder):
            raise InputError(f"There is no decoder {decoder!r}. Choose one of: {', '.join(get_args(Decoder))}.")
        if not self.results:
            why = "it has no val or test data" if self.status == "done" else f"its status is {self.status}"
            raise InputError(f"{self.title} has no scores: {why}.")
        splits = sorted({score["split"] for score in self.results if score["decoder"] == decoder})
        if not splits:
            raise InputError(
                f"{self.title} has no {decoder} scores. `rqa run eval --from {self.id} --decoder {decoder}` makes them."
            )
        if split and split not in splits:
            raise InputError(f"{self.title} has no {split} data. Leave out --split to match questions by content.")
        return [split] if split else splits

    def _summary(self) -> str:
        scores = "" if self.f1 is None else f", F1 {self.f1:.2f}, EM {self.em or 0:.2f} on {self.scored_on}"
        doubts = "".join(f", {warning['kind']}" for warning in self.warnings)
        return f"{self.title}: {self.status}{scores}{doubts}{f'. {self.error}' if self.error else ''}"

    def _records(self) -> Sequence[Record]:
        return self.results

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        return ["split", "dataset", "decoder", "n", "f1", "em", *HAS_AND_NO_ANSWER_F1 * bool(self.never_f1)]

    def as_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        stored, hidden = json.loads(self.record_json), ("record", "_stored", "record_json", "journal_offset", "silent")
        return (
            {name: value for name, value in vars(self).items() if name not in hidden}
            | {name: stored[name] for name in ("uuid", "note", "fingerprint", "study", "model", "data", "spec")}
            | {
                "folder": str(self.folder),
                "backend": stored["setting"].get("backend", "local"),
                "inputs": stored.get("inputs"),
                "node": self.node,
                "resolved": self.resolved,
                "scored_on": self.scored_on and self.scored_on.as_dict(),
                "silent": self.is_silent,
                "stopped_early": self.stopped_early,
            }
        )


class Runs(ShownList[Run]):
    """As a table, it has each run's scores and settings."""

    _OWN = ("id", "name", "status", "f1", "em", "test_f1", *HAS_AND_NO_ANSWER_F1, "step", "seconds", "tags", "parents")

    def _summary(self) -> str:
        return f"{len(self):,} run{'s' * (len(self) != 1)}: {', '.join(f'{run.id} {run.name}' for run in self[:8])}"

    def _records(self) -> Sequence[Record]:
        return [
            {name: getattr(run, name) for name in self._OWN}
            | {"scored_on": str(run.scored_on or ""), "warnings": [w["kind"] for w in run.warnings]}
            | run.spec
            for run in self
        ]

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        """Of the settings, those that differ."""
        specs = [run.spec for run in self]
        differing = [name for name in names if len({repr(spec[name]) for spec in specs if name in spec}) > 1]
        halves = HAS_AND_NO_ANSWER_F1 * any(run.never_f1 for run in self)
        return ["id", "name", "status", "f1", "em", "scored_on", "test_f1", *halves, "warnings", *differing]


@dataclass(frozen=True)
class Snapshot:
    """Every run and study, as the console lists them."""

    runs: Mapping[int, ListedRun] = field(default_factory=dict)
    studies: Mapping[str, StudyProgress] = field(default_factory=dict)
    changed: frozenset[int] = frozenset()
    """The runs that came, went or changed since the last snapshot."""
    running: int = 0
    queued: int = 0
    forecast: Forecast = field(default_factory=Forecast)
    is_whole: bool = True
    """False for a glance at the newest runs."""


class Attempt(NamedTuple):
    """One worker's stretch of a run. A resume begins another."""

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


Points = list[tuple[int, float]]


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Shown):
    """A run's metrics by step. A long curve is thinned by stretches of steps."""

    metrics: dict[str, Points]
    """By name. Each stretch gives its lowest and its highest value, so that spikes survive."""
    means: dict[str, Points]
    """Each stretch's mean, for smoothing: an average of the extremes would be biased."""
    evaluations: list[Evaluation]
    stretch: int = 1
    attempt: tuple[int, float] | None = None

    def __eq__(self, other: object) -> bool:
        """Two runs that learned the same are equal, however quick each was."""
        timeless: dict[str, Points] = {"tokens_per_second": []}
        return isinstance(other, Curves) and (self.evaluations, self.metrics | timeless) == (
            other.evaluations,
            other.metrics | timeless,
        )

    def _summary(self) -> str:
        return f"Curves of {', '.join(self.metrics) or 'nothing yet'}{', thinned' * (self.stretch > 1)}"

    def _records(self) -> Sequence[Record]:
        steps: dict[int, dict[str, float]] = {}
        scores = [
            (name, [(e.step, getattr(e, name)) for e in self.evaluations if e.dataset == POOLED])
            for name in ("f1", "em")
        ]
        for name, points in (*self.metrics.items(), *scores):
            for step, value in points:
                steps.setdefault(step, {})[name] = value
        return [{"step": step, **steps[step]} for step in sorted(steps)]

    loss = property(lambda self: self.metrics.get("loss", []))
    mean_loss = property(lambda self: self.means.get("loss", []))
    meta_val_loss = property(lambda self: self.metrics.get("meta_val_loss", []))
    speed = property(lambda self: self.means.get("tokens_per_second", []))


class MetricValue(NamedTuple):
    """One value of a metric or a score."""

    name: str
    step: int
    value: float
    time: float


class Load(NamedTuple):
    """How busy a device is."""

    device: str
    busy_percent: float | None
    """None for a card that does not say, such as one cut into slices (MIG)."""
    used_gb: float
    total_gb: float
