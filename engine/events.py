"""Everything that can happen to a run. These are stored, so fields may be added (with defaults) but not changed.

Plain dataclasses, because listing runs must not pay for importing pydantic.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

Ending = Literal["done", "failed", "cancelled", "interrupted"]
Status = Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
POOLED = "all"
NO_DECODER = "none"
"""What scores are stored under, for a system that is not a span reader."""
EVALUATING, TESTING = "evaluating", "scoring test data"
"""The tasks in which a run answers its val and test questions."""

EVERY_RUNS_METRICS = {
    "loss": "training loss",
    "val_loss": "val loss",
    "lr": "learning rate",
    "grad_norm": "gradient norm",
    "tokens_per_second": "tokens a second",
    "f1": "val F1",
    "em": "val EM",
    "has_answer_f1": "val F1, answerable",
    "no_answer_f1": "val F1, unanswerable",
    "abstained": "val abstained, %",
}
"""The title of each metric that every training run logs. A method may log any others."""
HAS_AND_NO_ANSWER_F1 = ("has_answer_f1", "no_answer_f1", "abstained")
METRIC_TITLES = EVERY_RUNS_METRICS | {
    "meta_val_loss": "meta-validation loss",
    "unadapted_meta_val_loss": "meta-validation loss under w",
    "teacher_loss": "loss against the teacher",
    "adversary_loss": "adversary's loss",
    "adversary_accuracy": "adversary's accuracy, %",
    "next_sentence_loss": "next-sentence loss",
    "next_sentence_accuracy": "next-sentence accuracy, %",
}


class Score(TypedDict):
    """F1 and EM from 0 to 100, over the `n` questions of one data set or of all."""

    split: str
    dataset: str
    decoder: str
    f1: float
    em: float
    n: int
    has_answer_f1: NotRequired[float | None]
    no_answer_f1: NotRequired[float | None]
    """Each is None where there are no such questions."""
    abstained: NotRequired[float]
    never_f1: NotRequired[float]
    """What never answering would score, which is the share of unanswerable questions."""
    opening_f1: NotRequired[float]
    """What answering with each passage's first five words would score."""
    trivial_system: NotRequired[str]
    trivial_f1: NotRequired[float]
    """The best of the systems that do not read the question, and its F1."""
    trained_on: NotRequired[int]
    """How many of the questions are on passages that the run or an ancestor trained on."""
    missing: NotRequired[int]
    """How many of the questions got no prediction."""
    metrics: NotRequired[dict[str, float | None]]
    """The other metrics, by name."""
    one_answer: NotRequired[float]
    """The share of questions that got its commonest wrong answer."""
    blank: NotRequired[float]
    """The share of answers, such as "a" and "-", that normalize to nothing."""


class StoredPrediction(TypedDict):
    text: str
    start: int | None
    """None if the text is no quotation, or its place is not known."""
    f1: float
    em: float
    missing: NotRequired[bool]
    confidence: NotRequired[float]
    margin: NotRequired[float]
    """The best span's score, less that of "no answer"."""
    span_f1: NotRequired[float]
    """The best span's F1, even where the run abstained."""
    gold_tokens: NotRequired[int]
    """The length of the shortest gold answer that has a place in the passage, or 0."""


class AnsweredQuestion(TypedDict):
    position: int
    id: str
    question: str
    answers: list[str]
    spans: list[list[int]]
    columns: NotRequired[dict[str, str]]
    original: NotRequired[list[str]]
    """Under a probe, the keys of the passage and the question that it was made from."""
    trained_on: NotRequired[bool]
    chosen_on: NotRequired[bool]
    """Both are as in `Example`."""
    predictions: dict[str, StoredPrediction]


@dataclass(frozen=True)
class Event:
    """One line of a run's journal."""

    time: float = field(default_factory=time.time, kw_only=True, compare=False)


@dataclass(frozen=True)
class Queued(Event):
    """The run waits, for this reason."""

    reason: str | None = None
    job: str | None = None
    """The cluster's job that will run it, once it has one."""


@dataclass(frozen=True)
class Started(Event):
    """A worker begins an attempt. What earlier attempts reported after `step` no longer holds."""

    step: int
    host: str
    pid: int
    job: str | None = None


@dataclass(frozen=True)
class Progress(Event):
    task: str
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Notice(Event):
    message: str


@dataclass(frozen=True)
class Prepared(Event):
    """The model and the data are ready."""

    total_steps: int
    device: str
    precision: str
    threads: int
    versions: dict[str, str]
    tip: str | None = None
    """How this machine could do the run better."""
    excluded_from_training: int = 0
    """Training questions that were dropped because the val or test data has their passage."""
    eval_every: int | None = None
    """The steps between its evaluations, if it trains and has val data."""


@dataclass(frozen=True)
class Stepped(Event):
    """One training step, and its metrics."""

    step: int
    loss: float | None
    """None where it overflowed in fp16."""
    lr: float | None
    tokens_per_second: float
    seconds_left: float
    meta_val_loss: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """Whatever else the method logged, by name."""

    @property
    def all_metrics(self) -> dict[str, float]:
        named = {name: getattr(self, name) for name in ("loss", "lr", "tokens_per_second", "meta_val_loss")}
        return {name: value for name, value in named.items() if value is not None} | self.metrics


@dataclass(frozen=True)
class Evaluated(Event):
    """The val scores at a step, and whether those weights were kept."""

    step: int
    scores: list[Score]
    kept: bool
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpointed(Event):
    step: int


@dataclass(frozen=True)
class Answered(Event):
    """The final predictions for the questions on one passage, by decoder."""

    split: str
    dataset: str
    passage: str
    questions: list[AnsweredQuestion]


@dataclass(frozen=True)
class Scored(Event):
    """The run's results, from the weights of `step`."""

    step: int
    scores: list[Score]


@dataclass(frozen=True)
class Ended(Event):
    status: Ending
    error: str | None = None
    diverged: bool = False
    """It failed because its loss or its weights were no longer numbers."""


Emit = Callable[[Event], None]
OnProgress = Callable[[int, int], None]
