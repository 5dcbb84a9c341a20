"""Grouping runs into methods and seeds, and finding the questions that all of them were scored on."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from engine.errors import InputError
from rqa_console.analysis.run_scores import RunScores, SplitScores
from rqa_console.analysis.samples import Training
from rqa_console.workspace.answers import ScoredQuestion
from rqa_console.workspace.run import Run, group_name


@dataclass(frozen=True)
class SeedRuns:
    """The runs of one seed of a method: a single run, or one for each fold."""

    folds: Sequence[RunScores]

    @cached_property
    def training(self) -> Training:
        """The training runs behind all the folds."""
        return frozenset().union(*(fold.training for fold in self.folds))

    @property
    def split_names(self) -> list[str]:
        """The splits that have scores, with test before val."""
        return sorted({split for fold in self.folds for split in fold.splits})

    @property
    def main_split(self) -> str:
        """`test` if the seed has test scores, and otherwise `val`."""
        return self.split_names[0]

    def parts(self, split: str) -> list[SplitScores]:
        """Each fold's scores on a split."""
        return [fold.splits[split] for fold in self.folds if split in fold.splits]

    def questions(self, split: str) -> Sequence[ScoredQuestion]:
        """The questions of a split that any of the folds was scored on."""
        parts = self.parts(split)
        if len(parts) == 1:
            return parts[0].questions
        by_key = {question.key: question for part in parts for question in part.questions}
        return list(by_key.values())

    def keys(self, split: str) -> set[str]:
        """The keys (content hashes) of the questions of a split."""
        return {question.key for question in self.questions(split)}


@dataclass(frozen=True)
class MethodRuns:
    """Runs that differ only in seed or fold. They make one row of the matrix."""

    label: str
    seeds: Sequence[SeedRuns]

    @classmethod
    def of(cls, runs: Sequence[RunScores], label: str = "") -> Self:
        """Group runs into seeds: the nth seed has the nth run of each fold. Of identical runs, the first counts."""
        by_fingerprint: dict[str, RunScores] = {}  # Identical runs have the same fingerprint.
        for scores in runs:
            by_fingerprint.setdefault(scores.run.record.fingerprint, scores)
        distinct = list(by_fingerprint.values())

        by_fold: dict[int, list[RunScores]] = {}
        for scores in distinct:
            spec = scores.run.spec
            fold = spec["fold"] if spec.get("folds") else 0
            by_fold.setdefault(fold, []).append(scores)
        folds = list(by_fold.values())
        if len(folds) > 1:
            for fold_runs in folds:
                fold_runs.sort(key=lambda scores: scores.run.spec["seed"])
        seeds = []
        for n in range(max(map(len, folds))):
            seeds.append(SeedRuns([fold_runs[n] for fold_runs in folds if n < len(fold_runs)]))

        if not label:
            ids = " ".join(str(scores.run.id) for scores in distinct)
            label = f"runs {ids}" if len(distinct) > 1 else f"run {ids}"
        return cls(label, seeds)

    @property
    def first_run_scores(self) -> RunScores:
        """The scores of the method's first run, which stands for the others."""
        return self.seeds[0].folds[0]

    @property
    def runs(self) -> list[Run]:
        return [fold.run for seed in self.seeds for fold in seed.folds]

    @property
    def name(self) -> str:
        return group_name([run.name for run in self.runs])

    @property
    def datasets(self) -> list[str]:
        """The names of the method's test data sets, or else of its val data sets."""
        seed = self.seeds[0]
        return list(dict.fromkeys(question.dataset for question in seed.questions(seed.main_split)))


def methods_of(runs: Sequence[RunScores], group_seeds: bool | None = None) -> list[MethodRuns]:
    """Group runs into the rows of a matrix: one for each method with `group_seeds`, or one for each run without.

    By default seeds are grouped, unless all the runs are of one method. Then each seed has its own row. A method's runs
    differ only in seed or fold.
    """
    if group_seeds is False:
        return [MethodRuns.of([scores]) for scores in runs]
    by_method: dict[Hashable, list[RunScores]] = {}
    for scores in runs:
        by_method.setdefault(scores.method_key, []).append(scores)
    methods = [MethodRuns.of(method_runs) for method_runs in by_method.values()]
    if len(methods) > 1 or group_seeds:
        return methods
    (only_method,) = methods
    has_folds = any(len(seed.folds) > 1 for seed in only_method.seeds)
    if has_folds:  # The folds of one seed stay together in its row.
        return [MethodRuns.of(seed.folds) for seed in only_method.seeds]
    return [MethodRuns.of([scores]) for scores in runs]


class NoSharedQuestions(InputError):
    """The methods have no question in common, or only questions that some of them trained on."""


class QuestionAlignment(NamedTuple):
    """The questions that all of some methods were scored on."""

    questions: Sequence[ScoredQuestion]
    splits: list[list[str]]
    """For each method and each of its seeds, the split that holds the questions."""


def align_questions(methods: Sequence[MethodRuns], dataset: str | None, main_split: bool) -> QuestionAlignment:
    """Find the questions that every seed of every method has, of one `dataset` or of all. Raises if there are none.

    They come from the first run's val or test data: whichever has the larger share in all the other runs, or test on
    a tie. The others may have them in either split. With `main_split`, each run uses only test, or else val.
    """
    first_seed = methods[0].seeds[0]
    best = None
    best_coverage = 0.0
    for split in _candidate_splits(first_seed, main_split):
        questions = first_seed.questions(split)
        if dataset is not None:
            questions = [question for question in questions if question.dataset == dataset]
        alignment = _narrow_to_shared(questions, methods, main_split)
        if not alignment.questions:
            continue
        coverage = len(alignment.questions) / len(questions)
        if coverage > best_coverage:
            best = alignment
            best_coverage = coverage
    if best is None:
        raise _nothing_in_common_error(methods)
    return best


def _candidate_splits(seed: SeedRuns, main_split: bool) -> list[str]:
    """The splits in which to look for shared questions: all of the seed's, or only its main one (test, or else val)."""
    return [seed.main_split] if main_split else seed.split_names


def _narrow_to_shared(
    questions: Sequence[ScoredQuestion], methods: Sequence[MethodRuns], main_split: bool
) -> QuestionAlignment:
    """Keep those of the questions that every seed has. Each seed in turn uses its split that has the most of them.

    With `main_split`, a seed may use only its test data, or else its val data.
    """
    splits = []
    for method in methods:
        method_splits = []
        for seed in method.seeds:
            shared = {split: _also_in_split(questions, seed, split) for split in _candidate_splits(seed, main_split)}
            best_split = max(shared, key=lambda split: len(shared[split]))
            method_splits.append(best_split)
            questions = shared[best_split]
        splits.append(method_splits)
    return QuestionAlignment(questions, splits)


def _also_in_split(questions: Sequence[ScoredQuestion], seed: SeedRuns, split: str) -> Sequence[ScoredQuestion]:
    """Keep the questions that one seed's runs were also scored on in `split`, which is val or test.

    If that is all of them, the same list object is returned, so that later steps can skip matching with an `is` check.
    """
    if seed.questions(split) is questions:
        return questions
    keys = seed.keys(split)
    shared = [question for question in questions if question.key in keys]
    return shared if len(shared) < len(questions) else questions


def relabelled_questions(methods: Sequence[MethodRuns]) -> int:
    """How many of the first method's questions another method has too, but with different gold answers.

    A question's `identity` is its passage and its text. Its `key` also covers its gold answers.
    """
    keys_by_identity: dict[tuple[str, str], set[str]] = {}
    for question in _questions_of_all_splits(methods[0]):
        keys_by_identity.setdefault(question.identity, set()).add(question.key)
    relabelled = set()
    for method in methods[1:]:
        for question in _questions_of_all_splits(method):
            first_methods_keys = keys_by_identity.get(question.identity)
            if first_methods_keys and question.key not in first_methods_keys:
                relabelled.add(question.identity)
    return len(relabelled)


def _questions_of_all_splits(method: MethodRuns) -> Iterator[ScoredQuestion]:
    seed = method.seeds[0]
    for split in seed.split_names:
        yield from seed.questions(split)


def _nothing_in_common_error(methods: Sequence[MethodRuns]) -> NoSharedQuestions:
    """An error that names the different data that the runs were scored on."""
    first_run_by_data: dict[str, Run] = {}
    for method in methods:
        for seed in method.seeds:
            for fold in seed.folds:
                data = ", ".join(entry for split in fold.splits for entry in fold.run.spec[split])
                first_run_by_data.setdefault(data, fold.run)
    listed = "; ".join(f"run {run.id} on {data}" for data, run in first_run_by_data.items())
    message = f"These runs have no question in common ({listed})."
    relabelled = relabelled_questions(methods)
    if relabelled:
        message += f" {relabelled:,} are asked in more than one run, but with other gold answers: give --labels DATA."
    message += " Score them on the same data with `rqa run eval --from RUN --val DATA`, or give --by-dataset."
    return NoSharedQuestions(message)
