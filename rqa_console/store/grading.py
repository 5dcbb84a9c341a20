"""Reading runs' scores on each question from the database, for a comparison."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.augment.probes import CLEAN
from engine.data.examples import Example
from engine.data.scripts import count_words
from engine.errors import InputError
from engine.evaluation.languages import metric_name
from engine.evaluation.metric_registry import EM, F1, FOR_FREE_TEXT, FOR_SEVERAL_ANSWERS, RETRIEVAL_RECALL, Metric
from engine.evaluation.mistakes import KINDS
from engine.events import NO_DECODER
from engine.gc_pause import gc_paused
from rqa_console.analysis.intervals import Floats
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.regrading import by_shared_rule
from rqa_console.analysis.relabelling import Labels
from rqa_console.analysis.run_scores import RunScores, SplitScores
from rqa_console.store import queries
from rqa_console.store.database import Store
from rqa_console.workspace.answers import Answer, ScoredQuestion, dict_with_unique_keys
from rqa_console.workspace.costs import cost_of
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.workspace.config import Prices

_MISTAKE_INDEX = {None: -1} | {kind: index for index, kind in enumerate(KINDS)}


@gc_paused()
def read_run_scores(
    store: Store,
    runs: Sequence[Run],
    lineages: Lineages,
    split: str | None = None,
    decoder: str | None = None,
    metric: Metric = F1,
    winners: Mapping[int, Sequence[int]] | None = None,
    prices: "Prices | None" = None,
    labels: Labels | None = None,
) -> list[RunScores]:
    """Each run's per-question scores on `split`, or on all its splits, by `decoder` or else by its own decoder.

    A study may give a run the settings or the weights of the earlier runs that scored best on validation data.
    `winners` maps a run's id to the ids of those earlier runs. The run's record may name more of them.
    With `labels`, the stored answers are scored against those gold answers.
    """
    _check_same_scoring_rule(runs)
    reader = _SplitScoresReader(store, lineages, _metrics_to_compute(runs, metric), winners or {}, prices, runs)
    run_scores = []
    for run in runs:
        run_decoder = run.decoder_for(decoder)
        split_names = run.scored_splits(split, run_decoder)
        if run.spec.get("leave_out"):
            # The run is there to be judged on the left-out data set, which is its test data, and not on its val data.
            split_names = split_names[:1]  # The test split comes first.
        splits = {name: reader.read(run, name, run_decoder) for name in split_names}
        if labels:
            splits = {name: reader.rescore(run, name, run_decoder, splits[name], labels) for name in splits}
            if not any(scores.has_new_label.any() for scores in splits.values()) and not run.spec.get("folds"):
                raise InputError(
                    f"{', '.join(labels.entries)} has none of the questions of {run.title}.",
                    "Labels are matched by the text of the question and of the passage.",
                )
        method_key = lineages.method_key(run)  # Equal for runs that differ only in seed or fold.
        training_fingerprints = lineages.training(run)  # Of the run and its ancestors, as far as they trained.
        run_scores.append(RunScores(run, run_decoder, splits, method_key, training_fingerprints, labels))
    return run_scores


class _SplitScoresReader:
    """Reads one split of one run at a time, and caches what the runs of a comparison have in common."""

    def __init__(
        self,
        store: Store,
        lineages: Lineages,
        extra_metrics: Sequence[Metric],
        winners: Mapping[int, Sequence[int]],
        prices: "Prices | None",
        compared_runs: Sequence[Run],
    ) -> None:
        self._compared_runs = compared_runs
        self._store = store
        self._prices = prices
        self._lineages = lineages  # Each run's ancestors.
        self._extra_metrics = extra_metrics  # Those to compute besides F1 and EM, which are stored.
        self._winners = winners  # By run id, the earlier runs that a study took its settings or weights from.
        self._ids_by_uuid = queries.ids_by_uuid(store)
        self._val_keys_by_run: dict[int, frozenset[str]] = {}  # A cache of the hashes of each run's val questions.
        # Each list of questions that has been read, after the values that identify it, such as the questions' keys.
        self._cached_question_lists: list[tuple[object, list[ScoredQuestion]]] = []

    def read(self, run: Run, split: str, decoder: str) -> SplitScores:
        """A run's scores on each question of a split."""
        columns = queries.prediction_columns(self._store, run.id, split, decoder)
        if not columns["key"]:
            raise InputError(
                f"{run.title} has scores, but its answers to the questions are missing. `rqa doctor` may say why."
            )
        questions = self._questions(run, split, decoder, columns)

        weights = np.ones(len(questions))  # In F1 and EM, every question counts the same.
        metrics = {metric.name: (np.array(columns[metric.name], dtype=float), weights) for metric in (F1, EM)}
        mistakes = columns["mistake"]
        if self._extra_metrics:  # Runs with several answers always have some.
            stored = queries.answers(self._store, run.id, split, decoder)
            answers = by_shared_rule(stored, run, self._compared_runs)
            regraded_metrics = [] if answers is stored else [F1, EM]
            metrics |= _compute_metrics([*self._extra_metrics, *regraded_metrics], answers, run.spec.get("language"))
            mistakes = [answer.mistake for answer in answers]

        # Mark the questions whose scores selected the weights or settings of the run or an ancestor. The stored flags
        # hold even if the ancestors were deleted. Runs from before 0.3 have none, so the ancestors are checked too.
        used_for_selection = np.array(columns["chosen_on"], dtype=bool)
        selection_keys = self._keys_used_for_selection(run)
        if selection_keys:
            # A repeated question's key ends in "+".
            used_for_selection |= np.array([question.key.rstrip("+") in selection_keys for question in questions])

        return SplitScores(
            questions,
            metrics,
            mistakes=np.array([_MISTAKE_INDEX[kind] for kind in mistakes]),
            abstained=np.array(columns["abstained"], dtype=bool),
            trained_on=np.array(columns["trained_on"], dtype=bool),
            chosen_on=used_for_selection,
            confidence=np.array(columns["confidence"], dtype=float),  # None becomes NaN.
            cost=cost_of(run, split, self._prices),
        )

    def rescore(self, run: Run, split: str, decoder: str, scores: SplitScores, labels: Labels) -> SplitScores:
        """What `read` gave for a split, with the run's answers scored against other gold answers."""
        if run.spec.get("probe") not in (None, CLEAN):
            raise InputError(f"{run.title} read questions that a probe had changed, which other labels do not fit.")
        language = run.spec.get("language")
        stored = by_shared_rule(queries.answers(self._store, run.id, split, decoder), run, self._compared_runs)
        answers = [labels.rescore(answer, language) for answer in stored]
        keys = dict_with_unique_keys((answer.key, None) for answer in answers)
        questions = [
            question._replace(
                key=key,
                has_answer=bool(answer.gold),
                answer_words=count_words(answer.gold[0] if answer.gold else ""),
                columns=json.dumps(dict(answer.columns), ensure_ascii=False) if answer.columns else None,
            )
            for question, key, answer in zip(scores.questions, keys, answers, strict=True)
        ]
        return replace(
            scores,
            questions=questions,
            metrics=_compute_metrics([F1, EM, *self._extra_metrics], answers, language),
            mistakes=np.array([_MISTAKE_INDEX[answer.mistake] for answer in answers]),
            has_new_label=np.array([labels.find(answer) is not None for answer in stored]),
            label_changed=np.array([new.key != old.key for new, old in zip(answers, stored, strict=True)]),
        )

    def _questions(self, run: Run, split: str, decoder: str, columns: Mapping[str, list[Any]]) -> list[ScoredQuestion]:
        """The questions of a split. Runs mostly have the same ones, which are then read once and share one list."""
        # A probe (a robustness test) keeps the questions' keys but changes their texts, so it is part of the identity.
        extra_data_columns = columns["columns"]  # Each question's other fields in its data file.
        identity = [run.spec.get("probe"), columns["key"], columns["dataset"], extra_data_columns]
        for known_identity, questions in self._cached_question_lists:
            if known_identity == identity:
                return questions
        questions = queries.questions(self._store, run.id, split, decoder, columns)
        self._cached_question_lists.append((identity, questions))
        return questions

    def _keys_used_for_selection(self, run: Run) -> set[str]:
        """The keys of the questions whose scores selected the weights or the settings of the run or an ancestor."""
        keys: set[str] = set()
        if run.id not in self._lineages.runs:
            return keys
        for ancestor in self._lineages.with_ancestors([self._lineages.runs[run.id]]):
            for selecting_id in self._runs_that_selected(ancestor):
                if selecting_id in self._lineages.runs:
                    keys |= self._val_keys(selecting_id)
        return keys

    def _runs_that_selected(self, run: Run) -> list[int]:
        """The ids of the runs whose val scores selected this run's weights or settings, which may include its own."""
        # A study may take a run's settings or parent from the best of its earlier runs. The caller may name those, and
        # so may the run's record, by their UUIDs in `chosen_by`.
        ids = list(self._winners.get(run.id, ()))
        study = run.record.study
        if study:
            ids += [self._ids_by_uuid[uuid] for uuid in study.chosen_by if uuid in self._ids_by_uuid]
        is_search_trial = study and study.trial
        # Its own val scores count if they picked its best checkpoint, or ranked it among a search's trials.
        if run.chose_weights or is_search_trial:
            ids.append(run.id)
        return ids

    def _val_keys(self, run_id: int) -> frozenset[str]:
        """The keys (content hashes) of the val questions that a run was scored on."""
        if run_id not in self._val_keys_by_run:
            decoder = self._lineages.runs[run_id].decoder
            self._val_keys_by_run[run_id] = queries.question_keys(self._store, run_id, "val", decoder)
        return self._val_keys_by_run[run_id]


def _metrics_to_compute(runs: Sequence[Run], metric: Metric) -> list[Metric]:
    """The metrics that a comparison needs besides F1 and EM, which are stored with each answer.

    They are computed from the answers' texts, so a new metric works for old runs too.
    """
    needed = [metric]
    # A run with no span decoder may answer in its own words. `FOR_FREE_TEXT` are the metrics that suit such answers.
    may_have_free_text = any(run.decoder == NO_DECODER for run in runs)
    if metric in FOR_FREE_TEXT or may_have_free_text:
        needed += FOR_FREE_TEXT
    if any(run.has_several_answers for run in runs):
        needed += FOR_SEVERAL_ANSWERS
    if any(run.uses_retrieval for run in runs):
        needed.append(RETRIEVAL_RECALL)
    return [candidate for candidate in dict.fromkeys(needed) if candidate not in (F1, EM)]


def _compute_metrics(
    metrics: Sequence[Metric], answers: Sequence[Answer], language: str | None
) -> dict[str, tuple[Floats, Floats]]:
    """For each metric by name, the score and the weight of each answer."""
    predictions = [answer.prediction for answer in answers]
    examples = [
        Example(answer.id, answer.question, answer.passage, tuple(answer.gold), columns=tuple(answer.columns.items()))
        for answer in answers
    ]
    by_name = {}
    for metric in metrics:
        scores, weights = metric.per_question(predictions, examples, language)
        by_name[metric.name] = np.array(scores), np.array(weights)
    return by_name


def _check_same_scoring_rule(runs: Sequence[Run]) -> None:
    """Raise if the runs' F1 and EM were computed by the rules of different languages."""
    for other in runs[1:]:
        first = runs[0]
        if _scoring_rule(other) != _scoring_rule(first):
            raise InputError(
                f"{first.title} is scored by {_scoring_rule(first)}, and run {other.id} ({other.name}) is scored "
                f"by {_scoring_rule(other)}, so they cannot be compared.",
                "`rqa run eval --from RUN --val DATA --language CODE` scores a run again, and `rqa score` a file.",
            )


def _scoring_rule(run: Run) -> str:
    """The name of the rule by which a run's F1 and EM were computed."""
    language = run.spec.get("language")
    if language == "ko" and "preset" not in run.spec:  # Only runs from before rqa 0.3 lack this field.
        return "rqa 0.2's rule for Korean"
    return metric_name(language)
