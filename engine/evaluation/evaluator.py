"""Running a span reader over the questions of one split, in a way that can be stopped and resumed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, tee
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from engine.data.windows import Window, Windows
from engine.evaluation.all_spans import AllSpansTracker
from engine.evaluation.confidence import Candidate
from engine.evaluation.decoding import COURSE_MAX_ANSWER_LENGTH, Logits, decode
from engine.evaluation.grader import Grader
from engine.evaluation.metric_registry import RETRIEVAL_RECALL, Metric
from engine.evaluation.predicted import (
    CONFIDENCES,
    PARTS,
    Predicted,
    PredictionBuilder,
    parts_as_candidates,
)
from engine.evaluation.span_tracking import BestSpanTracker, ConfidenceTracker, ResumeState
from engine.events import Answered, OnProgress, Score
from engine.spec import ReaderSpec
from engine.systems.base import Prediction


class EvaluationResult(NamedTuple):
    """What one pass of a model over a split gives."""

    spans: Predicted
    candidates: Callable[[], list[list[Candidate]]]
    """Lists each question's answer and its runners-up. It is a function because most callers do not need that."""
    metrics: dict[str, float]
    """Holds `val_loss`, the mean cross-entropy over the windows that could be trained on, if there are any."""


class LogitSource(Protocol):
    """Anything that turns windows into logits: one reader, an ensemble, or a reader for each data set (experts)."""

    @property
    def windows_per_call(self) -> int:
        """The batch size that suits this source."""

    def model_for_dataset(self, name: str) -> "LogitSource":
        """The source that answers the named data set. It is this one, unless this has a model for each data set."""

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """Yield the logits of each batch, in order."""


@dataclass
class WindowCounts:
    """How many windows' logits have been computed, and how many taken from the cache.

    In an ensemble, a window counts once for each member.
    """

    computed: int = 0
    cached: int = 0
    seconds: float = 0.0
    """The time that computing all of them took, now or when they were cached."""

    def since(self, earlier: "WindowCounts") -> "WindowCounts":
        return WindowCounts(
            self.computed - earlier.computed, self.cached - earlier.cached, self.seconds - earlier.seconds
        )


class Batch(NamedTuple):
    """Consecutive windows of one data set, with their indices in it."""

    dataset: str
    indices: range
    windows: list[Window]


def read_batches(
    source: LogitSource, datasets: Mapping[str, Windows], done: Mapping[str, int] | None = None
) -> Iterator[tuple[Batch, Logits]]:
    """Yield the data sets' windows in batches, with their logits. `done` says how many windows of each to skip.

    The source gets all the batches as one stream, so that it can compute the next while the caller decodes this one.
    """
    skipped = done or {}

    def make_batches() -> Iterator[Batch]:
        for name, windows in datasets.items():
            for first in range(skipped.get(name, 0), len(windows), source.windows_per_call):
                indices = range(first, min(first + source.windows_per_call, len(windows)))
                yield Batch(name, indices, [windows[index] for index in indices])

    batches, batches_for_source = tee(make_batches())
    return zip(batches, source.logits(batch.windows for batch in batches_for_source), strict=True)


class _DataSetPass(NamedTuple):
    """What an evaluation has gathered so far about one data set."""

    losses: NDArray[np.float64]
    """The loss of each window, or NaN for a window that has not been read yet."""
    trackers: dict[str, BestSpanTracker]
    """The best spans, by decoder."""
    main_tracker: ConfidenceTracker
    """The tracker of the run's own decoder, which also computes confidences."""
    parts_tracker: AllSpansTracker | None
    """With `answers=all`, the spans that may be parts of each answer."""

    def count_windows_read(self) -> int:
        is_read = ~np.isnan(self.losses)  # A window's loss is NaN until the window has been read.
        return int(is_read.sum())


class Evaluator:
    """Predicts and scores the answers to one split's questions."""

    def __init__(
        self,
        split: str,
        datasets: Mapping[str, Windows],
        decoder: str,
        max_answer_length: int,
        threshold: float | None = None,
        language: str | None = None,
        mention_bonus: float = 0.0,
        extra_metrics: Sequence[Metric] = (),
        span_threshold: float | None = None,
    ) -> None:
        """`decoder` names the rule that picks an answer from the logits.

        With a `threshold`, the model abstains if "no answer" beats a question's best span by more than that.
        `mention_bonus` favours answers that the passage mentions often. With a `span_threshold`, an answer is all the
        spans that reach that confidence.
        """
        self.split = split
        self.decoder = decoder
        # The decoder `course` gave the built-in benchmark's published scores. It always runs too, for comparison.
        self.decoders = tuple(dict.fromkeys([decoder, "course"]))
        self._datasets = datasets
        self._max_answer_length = max_answer_length
        self._no_answer_threshold = threshold
        self._language = language
        # The bonus is added to logits, and only the decoder `exact` ranks all spans by their plain logits.
        self._mention_bonus = mention_bonus if decoder == "exact" else 0.0
        self._span_threshold = span_threshold

        self._builder = PredictionBuilder(datasets, language)
        if any(windows.retrievals is not None for windows in datasets.values()):
            extra_metrics = [*extra_metrics, RETRIEVAL_RECALL]
        examples = self._builder.labelled_examples
        self._grader = Grader(split, examples, language, extra_metrics, answers_are_parts=span_threshold is not None)

    @property
    def question_count(self) -> int:
        return len(self._grader.examples)

    @property
    def token_count(self) -> int:
        return sum(windows.count_tokens() for windows in self._datasets.values())

    @classmethod
    def of(
        cls, spec: ReaderSpec, split: str, datasets: Mapping[str, Windows], extra_metrics: Sequence[Metric] = ()
    ) -> Self:
        """Create an evaluator with the decoder, threshold and language of a spec."""
        return cls(
            split,
            datasets,
            spec.decoder,
            spec.max_answer_length,
            spec.abstention_threshold,
            spec.language,
            spec.mention_bonus,
            extra_metrics,
            spec.span_threshold if spec.answers == "all" else None,
        )

    def predict(
        self,
        source: LogitSource,
        progress: OnProgress = lambda done, total: None,
        resume_state: ResumeState | None = None,
        runners_up: int = 0,
    ) -> EvaluationResult:
        """Run the model over every window once, and decode its logits with each decoder.

        All partial results are kept in `resume_state`. If the call is stopped, another call with the same dict resumes.
        `source` is the model. `runners_up` is the number of alternative answers to keep for each question.
        """
        if resume_state is None:
            resume_state = {}
        passes = {}
        for dataset_index, (name, windows) in enumerate(self._datasets.items()):
            key_prefix = f"{self.split} {dataset_index}"
            passes[name] = self._start_pass(windows, resume_state, key_prefix, runners_up)

        # A resumed call skips the windows that an earlier call has read.
        windows_read = {name: dataset_pass.count_windows_read() for name, dataset_pass in passes.items()}
        done = sum(windows_read.values())
        total = sum(len(windows) for windows in self._datasets.values())
        progress(done, total)
        # A model may have a separate reader for each data set.
        for reader, names in groupby(self._datasets, source.model_for_dataset):
            datasets = {name: self._datasets[name] for name in names}
            for batch, logits in read_batches(reader, datasets, windows_read):
                dataset_pass = passes[batch.dataset]
                for decoder, tracker in dataset_pass.trackers.items():
                    best_spans = decode(decoder, logits, batch.windows, self._max_answer_length)
                    tracker.add_batch(batch.indices, best_spans, batch.windows, logits)
                if dataset_pass.parts_tracker:
                    dataset_pass.parts_tracker.add_batch(batch.indices, batch.windows, logits)
                dataset_pass.losses[batch.indices] = _cross_entropy(logits, batch.windows)
                done += len(logits)
                progress(done, total)
        return self._collect_results(passes)

    def _start_pass(self, windows: Windows, resume_state: ResumeState, key: str, runners_up: int) -> _DataSetPass:
        """Set up the reading of one data set: for each decoder, a tracker of every question's best span so far.

        The run's own decoder also tracks confidences, and `runners_up` alternative answers. All arrays are stored in
        `resume_state`, under names that begin with `key`.
        """
        losses = resume_state.setdefault(f"{key} losses", np.full(len(windows), np.nan))  # NaN means not read yet.
        # The decoder `course`, which reproduces the built-in benchmark's published scores, has a fixed limit.
        max_answer_length = COURSE_MAX_ANSWER_LENGTH if self.decoder == "course" else self._max_answer_length
        # The mention bonus raises the score of a span whose text occurs several times in the passage.
        main_tracker = ConfidenceTracker(
            windows, resume_state, key, self._no_answer_threshold, max_answer_length, runners_up, self._mention_bonus
        )
        trackers: dict[str, BestSpanTracker] = {self.decoder: main_tracker}
        for decoder in self.decoders:
            if decoder != self.decoder:
                trackers[decoder] = BestSpanTracker(windows, resume_state, f"{key} {decoder}")
        parts_tracker = None
        if self._span_threshold is not None:
            parts_tracker = AllSpansTracker(windows, resume_state, key, self._max_answer_length)
        return _DataSetPass(losses, trackers, main_tracker, parts_tracker)

    def _collect_results(self, passes: Mapping[str, _DataSetPass]) -> EvaluationResult:
        """Join what was gathered on each data set into one result: predicted spans, confidences and the mean loss."""
        spans: Predicted = {}
        for decoder in self.decoders:
            spans[decoder] = np.concatenate([dataset_pass.trackers[decoder].spans for dataset_pass in passes.values()])
        main_trackers = [dataset_pass.main_tracker for dataset_pass in passes.values()]
        # The confidences of the run's own decoder go into the same dict, so that they are saved with the spans.
        spans[CONFIDENCES] = np.concatenate([tracker.confidence_table() for tracker in main_trackers])
        parts_trackers = [dataset_pass.parts_tracker for dataset_pass in passes.values()]
        if self._span_threshold is not None:
            spans[PARTS] = np.concatenate([tracker.table for tracker in parts_trackers if tracker])

        losses = np.concatenate([passes[name].losses[windows.trainable()] for name, windows in self._datasets.items()])
        metrics = {"val_loss": float(losses.mean())} if len(losses) else {}

        def list_candidates() -> list[list[Candidate]]:
            if self._span_threshold is not None:
                return list(map(parts_as_candidates, self._predictions(spans, self.decoder)))
            return [candidates for tracker in main_trackers for candidates in tracker.candidates()]

        return EvaluationResult(spans, list_candidates, metrics)

    def scores(self, predicted: Predicted, decoder: str) -> list[Score]:
        """Score one decoder's predictions. Returns the score over all the questions, and then each data set's."""
        return self._grader.scores(self._predictions(predicted, decoder), decoder)

    def answers(self, predicted: Predicted) -> Iterator[Answered]:
        """Make the events that store every decoder's predictions, one event for each passage."""
        by_decoder = {decoder: self._predictions(predicted, decoder) for decoder in self.decoders}
        if self._span_threshold is None:
            by_decoder[self.decoder] = self._builder.with_calibration_data(by_decoder[self.decoder], predicted)
        return self._grader.answers(by_decoder)

    def _predictions(self, predicted: Predicted, decoder: str) -> list[Prediction]:
        """Each question's prediction by one decoder. With `answers=all`, the run's own gives sets of spans."""
        if decoder == self.decoder and self._span_threshold is not None:
            may_abstain = self._no_answer_threshold is not None
            return self._builder.sets_of_spans(predicted[PARTS], self._span_threshold, may_abstain)
        return self._builder.single_spans(predicted[decoder])


def _cross_entropy(logits: Logits, windows: Sequence[Window]) -> NDArray[np.float32]:
    """Each window's loss on its labelled answer, as the mean of the start and end cross-entropies."""
    shifted = logits - logits.max(1, keepdims=True)  # (windows, width, 2)
    answer_tokens = np.array([[window.answer] for window in windows])  # (windows, 1, 2)
    answer_logits = np.take_along_axis(shifted, answer_tokens, 1)[:, 0]  # (windows, 2)
    losses: NDArray[np.float32] = (np.log(np.exp(shifted).sum(1)) - answer_logits).mean(1)
    return losses
