"""Methods by questions. It alone groups seeds, pools folds and aligns questions; every table is a view of it."""

import json
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from engine.data.documents import PASSAGE, default_group, document_names, unit_keys, unit_noun
from engine.data.examples import Example
from engine.errors import InputError
from engine.evaluation.metric_registry import F1, Metric
from rqa_console.analysis.intervals import Estimate, Floats, Ints
from rqa_console.analysis.run_scores import Bools, RunScores, SplitScores
from rqa_console.analysis.samples import Clusters, ScoreSample, Training, contrast, contrast_of_seeds, estimate_of_mean
from rqa_console.analysis.verdicts import Case, has_broken_run
from rqa_console.workspace.answers import ScoredQuestion
from rqa_console.workspace.names import group_name
from rqa_console.workspace.views import Run


@dataclass(frozen=True)
class Seed:
    """The runs of one seed of a method: a single run, or one for each fold."""

    folds: Sequence[RunScores]

    @cached_property
    def training(self) -> Training:
        return frozenset().union(*(scores.training for scores in self.folds))

    @property
    def split_names(self) -> list[str]:
        """Test comes first."""
        return sorted({split for scores in self.folds for split in scores.splits})

    def parts(self, split: str) -> list[SplitScores]:
        return [scores.splits[split] for scores in self.folds if split in scores.splits]

    def questions(self, split: str) -> Sequence[ScoredQuestion]:
        """All that any of its folds was scored on."""
        parts = self.parts(split)
        if len(parts) == 1:
            return parts[0].questions
        return list({question.key: question for part in parts for question in part.questions}.values())

    def keys(self, split: str) -> set[str]:
        return {question.key for question in self.questions(split)}


@dataclass(frozen=True)
class MethodRuns:
    """Runs that differ only in seed or fold. It is a row of the matrix."""

    label: str
    seeds: Sequence[Seed]

    @classmethod
    def of(cls, runs: Sequence[RunScores], label: str = "") -> Self:
        """The nth seed is made of the nth run of each fold. A run that repeats another is left out."""
        distinct: dict[str, RunScores] = {}
        for scores in runs:
            distinct.setdefault(scores.run.record.fingerprint, scores)
        by_fold: dict[int, list[RunScores]] = {}
        for scores in distinct.values():
            spec = scores.run.spec
            by_fold.setdefault(spec["fold"] if spec.get("folds") else 0, []).append(scores)
        if len(by_fold) > 1:
            for own in by_fold.values():
                own.sort(key=lambda scores: scores.run.spec["seed"])
        count = max(map(len, by_fold.values()))
        seeds = [Seed([own[turn] for own in by_fold.values() if turn < len(own)]) for turn in range(count)]
        ids = " ".join(str(scores.run.id) for scores in distinct.values())
        return cls(label or (f"runs {ids}" if len(distinct) > 1 else f"run {ids}"), seeds)

    @property
    def first(self) -> RunScores:
        return self.seeds[0].folds[0]

    @property
    def runs(self) -> list[Run]:
        return [scores.run for seed in self.seeds for scores in seed.folds]

    @property
    def name(self) -> str:
        return group_name([run.name for run in self.runs])

    @property
    def datasets(self) -> list[str]:
        """Those of its test data, or else of its val data."""
        seed = self.seeds[0]
        return list(dict.fromkeys(question.dataset for question in seed.questions(seed.split_names[0])))


def methods_of(runs: Sequence[RunScores], group_seeds: bool | None = None) -> list[MethodRuns]:
    """A row for each method. By default, the seeds keep their own rows if there is nothing else to compare."""
    if group_seeds is False:
        return [MethodRuns.of([scores]) for scores in runs]
    by_key: dict[Hashable, list[RunScores]] = {}
    for scores in runs:
        by_key.setdefault(scores.method_key, []).append(scores)
    methods = [MethodRuns.of(own) for own in by_key.values()]
    if len(methods) > 1 or group_seeds:
        return methods
    (only,) = methods
    if all(len(seed.folds) == 1 for seed in only.seeds):
        return [MethodRuns.of([scores]) for scores in runs]
    return [MethodRuns.of(seed.folds) for seed in only.seeds]


class NoSharedQuestions(InputError):
    """The methods have no question in common, or none that all of them did not train on."""


class ScoreMatrix:
    """The scores of some methods on the questions that all of them have, less those that any of them trained on."""

    def __init__(
        self,
        methods: Sequence[MethodRuns],
        dataset: str | None = None,
        main_split: bool = False,
        with_trained_on: bool = False,
    ) -> None:
        """With `main_split` each run gives its test data, or else its val data, and not the split that fits best."""
        self.methods = methods
        self._dataset = dataset
        shared, splits = _shared_questions(methods, dataset, main_split)
        self.splits = splits
        """For each method and each of its seeds, the split that holds the questions."""
        self.in_common = len(shared)
        self._set_questions(shared)
        self.trained_on_by: list[Run] = []
        """The runs for whose sake questions were left out."""
        if not with_trained_on:
            self._leave_out_trained_on()

    def sample(self, row: int, metric: Metric = F1) -> ScoreSample:
        if (row, metric.name) not in self._samples:
            values = self.by_seed(row, lambda part: part.metrics[metric.name][0])
            weights = self.by_seed(row, lambda part: part.metrics[metric.name][1])
            training = [seed.training for seed in self.methods[row].seeds]
            self._samples[row, metric.name] = ScoreSample(values, weights, training)
        return self._samples[row, metric.name]

    def by_seed(self, row: int, array_of: Callable[[SplitScores], np.ndarray]) -> Floats:
        """Some number for each of a row's seeds and each question, given how to read it from a run's split.

        It is the mean over the seed's folds that have the question: one of them for val data, and all for test data.
        """
        total = np.zeros((len(self.splits[row]), len(self.questions)))
        folds = np.zeros_like(total)
        for index, (seed, split) in enumerate(zip(self.methods[row].seeds, self.splits[row], strict=True)):
            for part in seed.parts(split):
                places = self._places_in(part)
                has_it = places >= 0
                total[index] += array_of(part)[places] * has_it
                folds[index] += has_it
        return total / folds

    def own_estimate(self, row: int, metric: Metric = F1) -> Estimate:
        return estimate_of_mean(self.sample(row, metric), self.clusters)

    def case(self, row: int, reference: int, metric: Metric = F1) -> Case:
        """A row against another, ready to be judged."""
        sample, other = self.sample(row, metric), self.sample(reference, metric)
        if not sample.has_questions or not other.has_questions:
            raise InputError(f"None of these questions counts for the metric {metric.name}.")
        key = self.methods[row].first.method_key
        is_same_method = key == self.methods[reference].first.method_key
        if is_same_method:
            rows = [index for index, method in enumerate(self.methods) if method.first.method_key == key]
            means = [mean for index in rows for mean in self.sample(index, metric).seed_means]
            found = contrast_of_seeds(sample, other, self.clusters, means)
        else:
            found = contrast(sample, other, self.clusters)
        doubts_a_gain = self.is_tuned(row) or has_broken_run(self.methods[row].runs)
        return Case(found, doubts_a_gain, self.is_tuned(reference), is_same_method)

    def is_tuned(self, row: int) -> bool:
        """Whether the row's weights or settings were chosen on any of the questions."""
        return bool(self._flagged(row, "chosen_on").any())

    def halves(self, row: int) -> dict[str, Any]:
        """Has-answer and no-answer F1, the share abstained, and the F1 of never answering."""
        f1 = self.sample(row)
        answerable, unanswerable = f1.only(self.has_answer), f1.only(~self.has_answer)
        abstained = self.by_seed(row, lambda part: part.abstained)
        return {
            "has_answer_f1": answerable.mean if answerable.has_questions else None,
            "no_answer_f1": unanswerable.mean if unanswerable.has_questions else None,
            "abstained": 100 * float(np.mean(abstained)),
            "never_f1": 100 * float(np.mean(~self.has_answer)),
        }

    @property
    def trained_on(self) -> int:
        """How many questions were left out because a run or an ancestor trained on their passages."""
        return self.in_common - len(self.questions)

    @cached_property
    def has_answer(self) -> Bools:
        return np.array([question.has_answer for question in self.questions], dtype=bool)

    @cached_property
    def datasets(self) -> dict[str, Bools]:
        """For each data set, which of the questions are in it."""
        numbers: dict[str, int] = {}
        of_question = np.array([numbers.setdefault(question.dataset, len(numbers)) for question in self.questions])
        return {name: of_question == number for name, number in numbers.items()}

    @cached_property
    def clusters(self) -> Clusters:
        return clusters_of([self])

    @cached_property
    def cluster_keys(self) -> tuple[list[str], str]:
        """For each question its document, where the data has documents, or else its passage. Also which of the two."""
        columns = self._columns()
        if not any(columns):
            return [question.passage for question in self.questions], PASSAGE
        places = list(zip((question.passage for question in self.questions), columns, strict=True))
        distinct = list(dict.fromkeys(places))
        parsed = cache(lambda text: tuple(json.loads(text or "{}").items()))
        examples = [Example("", "", passage, columns=parsed(text)) for passage, text in distinct]
        # A held-out part may have too few documents to show that the data has any, but its run knows.
        groups = (_group_of(run) for method in self.methods for run in method.runs)
        group = next(filter(None, groups), None) or default_group(document_names(examples))
        key_of = dict(zip(distinct, unit_keys(examples, group), strict=True))
        return [key_of[place] for place in places], unit_noun(group)

    @property
    def questions_with_columns(self) -> list[ScoredQuestion]:
        """With the other columns of whichever run's data file had any."""
        return [one._replace(columns=own) for one, own in zip(self.questions, self._columns(), strict=True)]

    def widest(self) -> tuple[Run, int]:
        """The run, or a fold of the seed, that was scored on the most questions, and their number."""
        sizes = [
            (seed.folds[0].run, self._count_in(seed, split))
            for method, splits in zip(self.methods, self.splits, strict=True)
            for seed, split in zip(method.seeds, splits, strict=True)
        ]
        return max(sizes, key=lambda size: size[1])

    def _count_in(self, seed: Seed, split: str) -> int:
        if self._dataset is None:
            return len(seed.questions(split))
        return sum(question.dataset == self._dataset for question in seed.questions(split))

    def _set_questions(self, questions: Sequence[ScoredQuestion]) -> None:
        self.questions = questions
        self._samples: dict[tuple[int, str], ScoreSample] = {}
        self._places: dict[int, Ints] = {}

    def _leave_out_trained_on(self) -> None:
        seen = np.zeros(len(self.questions), dtype=bool)
        for row, method in enumerate(self.methods):
            flagged = self._flagged(row, "trained_on")
            seen |= flagged
            if flagged.any():
                self.trained_on_by += method.runs
        if seen.all():
            ids = ", ".join(str(run.id) for run in self.trained_on_by)
            raise NoSharedQuestions(
                f"All {len(seen):,} questions are on passages that a run ({ids}) or an ancestor trained on, "
                "so none is left to compare on.",
                "Score the runs on other data, with `rqa run eval --from RUN --val DATA`.",
            )
        if seen.any():
            self._set_questions(
                [question for question, is_seen in zip(self.questions, seen, strict=True) if not is_seen]
            )

    def _flagged(self, row: int, flag: str) -> Bools:
        return np.asarray(self.by_seed(row, lambda part: getattr(part, flag)).any(axis=0))

    def _places_in(self, part: SplitScores) -> Ints:
        """Each question's position in a run's split, or -1."""
        if part.questions is self.questions:
            return np.arange(len(self.questions))
        if id(part.questions) not in self._places:
            positions = [part.positions.get(question.key, -1) for question in self.questions]
            self._places[id(part.questions)] = np.array(positions, dtype=np.intp)
        return self._places[id(part.questions)]

    def _columns(self) -> list[str | None]:
        """Each question's other columns, from the first run that has them. A run of rqa 0.2 stored no titles."""
        columns = [question.columns for question in self.questions]
        for method, splits in zip(self.methods, self.splits, strict=True):
            offered = method.seeds[0].questions(splits[0])
            if offered is self.questions or not any(question.columns for question in offered):
                continue
            theirs = {question.key: question for question in offered}
            columns = [own or theirs[one.key].columns for own, one in zip(columns, self.questions, strict=True)]
        return columns


def clusters_of(matrices: Sequence[ScoreMatrix]) -> Clusters:
    """Of the questions of one or more matrices, one after another."""
    keys = [key for matrix in matrices for key in matrix.cluster_keys[0]]
    nouns = {matrix.cluster_keys[1] for matrix in matrices}
    passages = {question.passage for matrix in matrices for question in matrix.questions}
    return Clusters.of(keys, "document" if "document" in nouns else "passage", len(passages))


def _group_of(run: Run) -> str | None:
    spec = run.spec
    group = spec.get("group", PASSAGE)
    return group if group != PASSAGE and (spec.get("folds") or spec.get("holdout")) else None


def _shared_questions(
    methods: Sequence[MethodRuns], dataset: str | None, main_split: bool
) -> tuple[Sequence[ScoredQuestion], list[list[str]]]:
    """Of the first run's splits, take the one that the others cover best, and test on a tie.

    The others may have those questions in either of their splits.
    """

    def choices(seed: Seed) -> list[str]:
        return seed.split_names[:1] if main_split else seed.split_names

    first = methods[0].seeds[0]
    best: tuple[float, Sequence[ScoredQuestion], list[list[str]]] = (0.0, [], [])
    for first_split in choices(first):
        offered = first.questions(first_split)
        if dataset is not None:
            offered = [question for question in offered if question.dataset == dataset]
        common = offered
        splits: list[list[str]] = []
        for method in methods:
            splits.append([])
            for seed in method.seeds:
                covered = {split: _also_in(common, seed, split) for split in choices(seed)}
                split = max(covered, key=lambda split: len(covered[split]))
                splits[-1].append(split)
                common = covered[split]
        if common and len(common) / len(offered) > best[0]:
            best = (len(common) / len(offered), common, splits)
    if not best[1]:
        raise _nothing_in_common(methods)
    return best[1], best[2]


def _also_in(questions: Sequence[ScoredQuestion], seed: Seed, split: str) -> Sequence[ScoredQuestion]:
    if seed.questions(split) is questions:
        return questions
    keys = seed.keys(split)
    shared = [question for question in questions if question.key in keys]
    return shared if len(shared) < len(questions) else questions


def relabelled_questions(methods: Sequence[MethodRuns]) -> int:
    """How many questions the first method shares with another, but with other gold answers."""
    labels_of: dict[tuple[str, str], set[str]] = {}
    first = methods[0].seeds[0]
    for split in first.split_names:
        for question in first.questions(split):
            labels_of.setdefault(question.identity, set()).add(question.key)
    relabelled = set()
    for seed in (method.seeds[0] for method in methods[1:]):
        for split in seed.split_names:
            for question in seed.questions(split):
                if question.key not in labels_of.get(question.identity, {question.key}):
                    relabelled.add(question.identity)
    return len(relabelled)


def _nothing_in_common(methods: Sequence[MethodRuns]) -> NoSharedQuestions:
    first_on: dict[str, Run] = {}
    for scores in (scores for method in methods for seed in method.seeds for scores in seed.folds):
        data = ", ".join(entry for split in scores.splits for entry in scores.run.spec[split])
        first_on.setdefault(data, scores.run)
    listed = "; ".join(f"run {run.id} on {data}" for data, run in first_on.items())
    relabelled = relabelled_questions(methods)
    why = f" {relabelled:,} are asked in both, but with other gold answers." if relabelled else ""
    return NoSharedQuestions(
        f"These runs have no question in common ({listed}).{why} "
        "Score them on the same data with `rqa run eval --from RUN --val DATA`, or give --by-dataset."
    )
