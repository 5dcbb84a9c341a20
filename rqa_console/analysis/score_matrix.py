"""A matrix of scores, with a row for each method and a column for each question. Every table is a view of it."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np

from engine.data.documents import PASSAGE, default_group, document_names, unit_keys, unit_noun
from engine.data.examples import Example
from engine.errors import InputError
from engine.evaluation.metric_registry import F1, Metric
from rqa_console.analysis.alignment import (
    MethodRuns,
    NoSharedQuestions,
    SeedRuns,
    align_questions,
)
from rqa_console.analysis.intervals import Estimate, Floats, Ints
from rqa_console.analysis.run_scores import Bools, SplitScores
from rqa_console.analysis.samples import (
    Clusters,
    ScoreSample,
    contrast_within_method,
    estimate_contrast,
    estimate_of_mean,
)
from rqa_console.analysis.verdicts import Case, has_broken_run
from rqa_console.workspace.answers import ScoredQuestion
from rqa_console.workspace.run import Run


class ScoreMatrix:
    """The scores of some methods on the questions that all of them have, less those that any of them trained on."""

    def __init__(
        self,
        methods: Sequence[MethodRuns],
        dataset: str | None = None,
        main_split: bool = False,
        with_trained_on: bool = False,
    ) -> None:
        """Make a row for each method, and a column for each question that they all have, in `dataset` if given.

        With `main_split`, each run uses its test data, or else its val data. Without it, each uses whichever of the
        two shares the most questions with the other runs.
        `with_trained_on` keeps the questions whose passages some run trained on.
        """
        self.methods = methods
        self._dataset = dataset
        alignment = align_questions(methods, dataset, main_split)
        self.splits = alignment.splits
        """For each method and each of its seeds, the split that holds the questions."""
        self.shared_question_count = len(alignment.questions)
        """How many questions all the methods have, including those that are left out as trained on."""
        self._set_questions(alignment.questions)
        self.trained_on_by: list[Run] = []
        """The runs of the methods that trained on the questions that were left out."""
        if not with_trained_on:
            self._leave_out_trained_on()

    def sample(self, row: int, metric: Metric = F1) -> ScoreSample:
        """A row's scores by seed and question."""
        if (row, metric.name) not in self._cached_samples:
            # A run has each metric as a pair: the questions' scores, and their weights.
            values = self.by_seed(row, lambda scores: scores.metrics[metric.name][0])
            weights = self.by_seed(row, lambda scores: scores.metrics[metric.name][1])
            training = [seed.training for seed in self.methods[row].seeds]
            self._cached_samples[row, metric.name] = ScoreSample(values, weights, training)
        return self._cached_samples[row, metric.name]

    def by_seed(self, row: int, get_values: Callable[[SplitScores], np.ndarray]) -> Floats:
        """Gather per-question values from a row's runs into an array shaped (seeds, questions).

        `get_values` gives a run's value for each of its own questions. An entry is the mean over those of the seed's
        folds that have the question: one of them for val data, and all for test data.
        """
        totals = np.zeros((len(self.splits[row]), len(self.questions)))
        fold_counts = np.zeros_like(totals)
        for index, (seed, split) in enumerate(zip(self.methods[row].seeds, self.splits[row], strict=True)):
            for part in seed.parts(split):
                positions = self._positions_in(part)
                has_question = positions >= 0  # -1 marks a question that this fold lacks.
                totals[index] += get_values(part)[positions] * has_question
                fold_counts[index] += has_question
        return totals / fold_counts

    def mean_estimate(self, row: int, metric: Metric = F1) -> Estimate:
        """A row's mean score, with its variance."""
        return estimate_of_mean(self.sample(row, metric), self.clusters)

    def compare_rows(self, row: int, reference: int, metric: Metric = F1) -> Case:
        """The difference between a row and the row `reference`, with any reasons to doubt it, ready for a verdict."""
        sample = self.sample(row, metric)
        reference_sample = self.sample(reference, metric)
        if not sample.has_questions or not reference_sample.has_questions:
            raise InputError(f"None of these questions counts for the metric {metric.name}.")

        method_key = self.methods[row].first_run_scores.method_key
        is_same_method = method_key == self.methods[reference].first_run_scores.method_key
        if is_same_method:  # The two rows differ only in their seeds.
            seed_means: list[float] = []
            for index, method in enumerate(self.methods):
                if method.first_run_scores.method_key == method_key:
                    seed_means.extend(self.sample(index, metric).seed_means)
            difference = contrast_within_method(sample, reference_sample, self.clusters, seed_means)
        else:
            difference = estimate_contrast(sample, reference_sample, self.clusters)
        # A win is doubtful if the winner was tuned on these questions, or if a gain comes from a failed training.
        return Case(
            difference,
            gain_is_suspect=self.is_tuned(row) or has_broken_run(self.methods[row].runs),
            loss_is_suspect=self.is_tuned(reference),
            is_same_method=is_same_method,
        )

    def is_tuned(self, row: int) -> bool:
        """Whether any of the questions was used to select the row's weights or settings."""
        return bool(self.by_seed(row, lambda scores: scores.chosen_on).any())

    def answerability_scores(self, row: int) -> dict[str, Any]:
        """A row's has-answer and no-answer F1, the percentage abstained, and the F1 of never answering.

        Has-answer F1 is over the answerable questions, and no-answer F1 over the others.
        """
        f1 = self.sample(row)
        answerable = f1.only(self.has_answer)
        unanswerable = f1.only(~self.has_answer)
        abstained = self.by_seed(row, lambda scores: scores.abstained)
        return {
            "has_answer_f1": answerable.mean if answerable.has_questions else None,
            "no_answer_f1": unanswerable.mean if unanswerable.has_questions else None,
            "abstained": 100 * float(np.mean(abstained)),
            "never_f1": 100 * float(np.mean(~self.has_answer)),
        }

    @property
    def trained_on_count(self) -> int:
        """How many questions were left out because a run or an ancestor trained on their passages."""
        return self.shared_question_count - len(self.questions)

    @cached_property
    def has_answer(self) -> Bools:
        """A mask of the answerable questions."""
        return np.array([question.has_answer for question in self.questions], dtype=bool)

    @cached_property
    def datasets(self) -> dict[str, Bools]:
        """For each data set, a mask of its questions."""
        names = [question.dataset for question in self.questions]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        labels = np.array([numbers[name] for name in names])
        return {name: labels == number for name, number in numbers.items()}

    @cached_property
    def clusters(self) -> Clusters:
        """The questions grouped by document, where the data has documents, or else by passage."""
        return joint_clusters([self])

    @cached_property
    def cluster_keys(self) -> tuple[list[str], str]:
        """The document, or else the passage, that each question belongs to, and which of the two words applies.

        Confidence intervals treat the questions with the same key as one cluster.
        """
        passages = [question.passage for question in self.questions]
        columns = self._extra_columns()  # The data file's other columns, of which one may name the document.
        if not any(columns):
            return passages, PASSAGE

        # The functions that find documents take examples, so make one with no id or question for each passage.
        passages_with_columns = list(zip(passages, columns, strict=True))
        distinct = list(dict.fromkeys(passages_with_columns))
        examples = [
            Example("", "", passage, columns=_parse_columns(columns_json)) for passage, columns_json in distinct
        ]
        # Prefer the column by which a run split its data. Guessing one fails if these questions have few documents.
        document_column = self._document_column_of_runs() or default_group(document_names(examples))
        document_or_passage = dict(zip(distinct, unit_keys(examples, document_column), strict=True))
        return [document_or_passage[pair] for pair in passages_with_columns], unit_noun(document_column)

    @property
    def questions_with_columns(self) -> list[ScoredQuestion]:
        """The questions, with the extra columns from whichever run's data file had any."""
        pairs = zip(self.questions, self._extra_columns(), strict=True)
        return [question._replace(columns=columns) for question, columns in pairs]

    def run_with_most_questions(self) -> tuple[Run, int]:
        """The run that was scored on the most questions, and their number. A seed's folds count together."""
        counts = []
        for method, splits in zip(self.methods, self.splits, strict=True):
            for seed, split in zip(method.seeds, splits, strict=True):
                counts.append((seed.folds[0].run, self._count_questions(seed, split)))
        return max(counts, key=lambda run_and_count: run_and_count[1])

    def _count_questions(self, seed: SeedRuns, split: str) -> int:
        """How many questions a seed has in a split, counting only the matrix's data set if it has one."""
        if self._dataset is None:
            return len(seed.questions(split))
        return sum(question.dataset == self._dataset for question in seed.questions(split))

    def _set_questions(self, questions: Sequence[ScoredQuestion]) -> None:
        """Set the matrix's columns, and clear the caches that depend on them."""
        self.questions = questions
        self._cached_samples: dict[tuple[int, str], ScoreSample] = {}
        self._cached_positions: dict[int, Ints] = {}

    def _leave_out_trained_on(self) -> None:
        """Drop the questions whose passages any row trained on. Raises if none is left."""
        is_trained_on = np.zeros(len(self.questions), dtype=bool)
        for row, method in enumerate(self.methods):
            by_this_row = self.by_seed(row, lambda scores: scores.trained_on).any(axis=0)
            is_trained_on |= by_this_row
            if by_this_row.any():
                self.trained_on_by += method.runs
        if is_trained_on.all():
            ids = ", ".join(str(run.id) for run in self.trained_on_by)
            raise NoSharedQuestions(
                f"All {len(is_trained_on):,} questions are on passages that a run ({ids}) or an ancestor trained on, "
                "so none is left to compare on.",
                "Score the runs on other data, with `rqa run eval --from RUN --val DATA`.",
            )
        if is_trained_on.any():
            self._set_questions(list(compress(self.questions, ~is_trained_on)))

    def _positions_in(self, scores: SplitScores) -> Ints:
        """The index of each of the matrix's questions in one run's split, or -1 where the run lacks it."""
        if scores.questions is self.questions:
            return np.arange(len(self.questions))
        list_id = id(scores.questions)  # Runs with the same questions share one list.
        if list_id not in self._cached_positions:
            positions = [scores.positions.get(question.key, -1) for question in self.questions]
            self._cached_positions[list_id] = np.array(positions, dtype=np.intp)
        return self._cached_positions[list_id]

    def _extra_columns(self) -> list[str | None]:
        """Each question's extra data columns, such as its document's title, as JSON.

        They come from the first method that has them, since runs made by rqa 0.2 stored no titles.
        """
        columns = [question.columns for question in self.questions]
        for method, splits in zip(self.methods, self.splits, strict=True):
            method_questions = method.seeds[0].questions(splits[0])
            if method_questions is self.questions or not any(question.columns for question in method_questions):
                continue
            columns_by_key = {question.key: question.columns for question in method_questions}
            for index, question in enumerate(self.questions):
                if not columns[index]:
                    columns[index] = columns_by_key[question.key]
        return columns

    def _document_column_of_runs(self) -> str | None:
        """The column by which some run grouped its passages into documents, to make its folds or its hold-out."""
        for method in self.methods:
            for run in method.runs:
                spec = run.spec
                group: str | None = spec.get("group")
                if group and group != PASSAGE and (spec.get("folds") or spec.get("holdout")):
                    return group
        return None


def joint_clusters(matrices: Sequence[ScoreMatrix]) -> Clusters:
    """Group the questions of the matrices, taken one after another, by document or else by passage."""
    keys = []
    noun = "passage"
    for matrix in matrices:
        matrix_keys, matrix_noun = matrix.cluster_keys
        keys += matrix_keys
        if matrix_noun == "document":
            noun = "document"
    passages = {question.passage for matrix in matrices for question in matrix.questions}
    return Clusters.of(keys, noun, len(passages))


@lru_cache(maxsize=1024)  # The passages of one document mostly have the same columns.
def _parse_columns(columns_json: str | None) -> tuple[tuple[str, str], ...]:
    return tuple(json.loads(columns_json or "{}").items())
