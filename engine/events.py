"""The events that a run reports, and that its journal stores.

Because they are stored, fields may be added (with defaults) but not renamed or changed. They are plain dataclasses,
so that listing runs does not have to import pydantic.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

Ending = Literal["done", "failed", "cancelled", "interrupted"]
Status = Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
ALL_DATASETS = "all"
"""The data set name under which a score over all of a split's questions is stored."""
NO_DECODER = "none"
"""The decoder name under which scores are stored when the system is not a span reader."""
# The names of the `Progress` tasks in which a run answers its val and its test questions.
EVALUATING = "evaluating"
TESTING = "scoring test data"

EVERY_RUNS_METRICS = {
    "loss": "training loss",
    "val_loss": "val loss",
    "lr": "learning rate",
    "grad_norm": "gradient norm",
    "tokens_per_second": "tokens per second",
    "f1": "val F1",
    "em": "val EM",
    "has_answer_f1": "val F1, answerable",
    "no_answer_f1": "val F1, unanswerable",
    "abstained": "val abstained, %",
}
"""The title of each metric that every training run logs. A method may log any others."""
HAS_AND_NO_ANSWER_F1 = ("has_answer_f1", "no_answer_f1", "abstained")
TASK_METRICS = ("span_f1", "overlap_f1", "retrieval_recall")
"""The metrics of runs with several answers or with retrieval. Results have them both beside `f1` and in `metrics`."""
METRIC_TITLES = EVERY_RUNS_METRICS | {
    "meta_val_loss": "meta-validation loss",
    "unadapted_meta_val_loss": "meta-validation loss before adapting",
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
    """F1 on the answerable and on the unanswerable questions, or None where the data has no such questions."""
    abstained: NotRequired[float]
    """The percentage of questions to which the system gave no answer."""
    never_f1: NotRequired[float]
    """The F1 of never answering, which equals the percentage of unanswerable questions."""
    opening_f1: NotRequired[float]
    """The F1 of answering with each passage's first five words."""
    trivial_system: NotRequired[str]
    trivial_f1: NotRequired[float]
    """The name and the F1 of the best baseline that does not read the question."""
    trained_on: NotRequired[int]
    """How many of the questions are on passages that the run or an ancestor trained on."""
    missing: NotRequired[int]
    """How many of the questions got no prediction."""
    metrics: NotRequired[dict[str, float | None]]
    """The other metrics, by name."""
    one_answer: NotRequired[float]
    """The percentage of questions that got the system's most frequent wrong answer."""
    blank: NotRequired[float]
    """The percentage of questions whose answer, such as "a" or "-", is empty once normalized."""


class StoredPart(TypedDict):
    """One of the spans that together answer a question."""

    text: str
    start: int | None
    confidence: float | None


class StoredPrediction(TypedDict):
    """A system's answer to one question, with its scores."""

    text: str
    start: int | None
    """The text's offset in the passage. None if it is not a quotation, or its offset is unknown."""
    f1: float
    em: float
    missing: NotRequired[bool]
    reply: NotRequired[str]
    """All that a generative model wrote."""
    confidence: NotRequired[float]
    margin: NotRequired[float]
    """The best span's score minus the score of "no answer"."""
    span_f1: NotRequired[float]
    """The best span's F1, even where the run abstained."""
    gold_tokens: NotRequired[int]
    """The length in tokens of the shortest gold answer that was located in the passage, or 0."""
    parts: NotRequired[list[StoredPart]]
    withheld_parts: NotRequired[list[StoredPart]]
    """With `answers=all`, the spans that `text` joins, and those whose confidence was below the threshold."""
    retrieved: NotRequired[float]
    """If only some windows were read: how much of the gold answer they held, from 0 to 1."""
    document: NotRequired[str]
    """The name of the document that the answer is from, if that is not the question's own."""


class AnsweredQuestion(TypedDict):
    """One question with its gold answers, and its prediction by each decoder."""

    position: int
    """The index of the question in its split."""
    id: str
    question: str
    answers: list[str]
    spans: list[list[int]]
    columns: NotRequired[dict[str, str]]
    original: NotRequired[list[str]]
    """For a question that a probe changed, the content keys of the original passage and question."""
    trained_on: NotRequired[bool]
    """Whether the run or an ancestor trained on the question's passage."""
    chosen_on: NotRequired[bool]
    """Whether the question was used for model selection: of an ancestor's weights, or of the run's settings."""
    predictions: dict[str, StoredPrediction]


@dataclass(frozen=True)
class Event:
    """One line of a run's journal."""

    time: float = field(default_factory=time.time, kw_only=True, compare=False)


@dataclass(frozen=True)
class Queued(Event):
    """The run is waiting to start."""

    reason: str | None = None
    job: str | None = None
    """The id of the cluster job that will execute the run, once there is one."""


@dataclass(frozen=True)
class Started(Event):
    """A worker begins an attempt from `step`. Whatever earlier attempts reported after that step is void."""

    step: int
    host: str
    pid: int
    job: str | None = None


@dataclass(frozen=True)
class Progress(Event):
    """How far a task other than training has come, such as tokenizing. A total of 0 means unknown."""

    task: str
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Notice(Event):
    """A warning or a remark for the user."""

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
    """Advice on how to run faster on this machine."""
    excluded_from_training: int = 0
    """Training questions that were dropped because the val or test data has their passage."""
    eval_every: int | None = None
    """The steps between evaluations, if the run trains and has val data."""


@dataclass(frozen=True)
class Stepped(Event):
    """One training step, and its metrics."""

    step: int
    loss: float | None
    """None if the step overflowed in fp16."""
    lr: float | None
    tokens_per_second: float
    seconds_left: float
    meta_val_loss: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """Whatever else the method logged, by name."""

    @property
    def all_metrics(self) -> dict[str, float]:
        """Every metric that the step has a value for, whether it is a field or an entry of `metrics`."""
        fields = {name: getattr(self, name) for name in ("loss", "lr", "tokens_per_second", "meta_val_loss")}
        return {name: value for name, value in fields.items() if value is not None} | self.metrics


@dataclass(frozen=True)
class Evaluated(Event):
    """The val scores at a step, and whether the run keeps that step's weights, at least for now."""

    step: int
    scores: list[Score]
    kept: bool
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class WindowsCounted(Event):
    """How many windows an evaluation put through an encoder, and how many it found in the logit cache.

    A run that prompts a generative model counts its requests instead.
    """

    computed: int
    cached: int


@dataclass(frozen=True)
class CostMeasured(Event):
    """What answering all of a split's questions takes. Cached answers count as they did when they were computed."""

    split: str
    questions: int
    seconds: float
    input_tokens: int | None
    output_tokens: int | None = 0


@dataclass(frozen=True)
class Checkpointed(Event):
    """The run has written a checkpoint, from which it can resume."""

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
    """An attempt is over."""

    status: Ending
    error: str | None = None
    diverged: bool = False
    """Whether the run failed because its loss or its weights became NaN or infinite."""


Emit = Callable[[Event], None]
OnProgress = Callable[[int, int], None]
"""A callback that is given the amount done and the total."""
