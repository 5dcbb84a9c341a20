"""Comparing runs: judging the differences between methods, and explaining them."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.errors import InputError
from engine.gc_pause import gc_paused
from rqa_console.datasets.in_memory import Data
from rqa_console.lab.plotting import method_colours
from rqa_console.lab.reading import RunRef, as_list, find_with_seeds, flatten_refs, lineages_of, run_scores
from rqa_console.lab.seeding import describe_seed_plan
from rqa_console.workspace.answers import Answer, dict_with_unique_keys
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.analysis.comparison import ComparisonRow
    from rqa_console.analysis.mistakes import Reason
    from rqa_console.analysis.score_matrix import ScoreMatrix
    from rqa_console.lab import Lab
    from rqa_console.reports.scores.by_dataset import DatasetTable
    from rqa_console.reports.scores.cascade import CascadeReport
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.reports.scores.diff import Diff


@gc_paused()
def compare(
    lab: "Lab",
    *refs: RunRef,
    split: str | None = None,
    decoder: str | None = None,
    group_seeds: bool | None = None,
    metric: str = "f1",
    seeds: int | None = None,
    labels: Data = None,
) -> "RunComparison":
    """Compare each method with the first, on the questions that all of them scored.

    Returns a row of scores for each method, with its difference from the first, an interval and a verdict. A name also
    stands for its finished seeds and folds, such as NAME-seed2.

    `split` is "val" or "test", and `decoder` defaults to each run's own. Runs that differ only in seed or fold are one
    method and share a row, unless there is no other method. `group_seeds` forces or forbids that. With `seeds`, the
    runs that each trained method lacks to have so many seeds are first queued and waited for. With `labels`, the stored
    predictions are scored against that data's gold answers, where it has their questions.
    """
    from engine.evaluation.metric_registry import find_metric
    from rqa_console.analysis.alignment import methods_of
    from rqa_console.analysis.comparison import Comparison
    from rqa_console.analysis.score_matrix import ScoreMatrix
    from rqa_console.reports.scores.comparison_tables import RunComparison

    compared_metric = find_metric(metric)
    if seeds is not None:
        lab.compare(*refs, split=split, decoder=decoder, labels=labels)  # Any refusal comes before the training.
        refs = tuple(_train_missing_seeds(lab, refs, seeds))
    lineages = lineages_of(lab)
    runs = find_with_seeds(lab, refs, lineages, exact_names=group_seeds is False)
    scores = run_scores(lab, runs, lineages, split, decoder, compared_metric, labels=labels)
    methods = methods_of(scores, group_seeds)
    used_ids = {run.id for method in methods for run in method.runs}
    duplicate_ids = {run.id for run in runs} - used_ids  # These repeat a seed that their method already has.
    return RunComparison(Comparison.of(ScoreMatrix(methods), compared_metric), lineages, sorted(duplicate_ids))


def compare_by_dataset(
    lab: "Lab",
    *refs: RunRef,
    split: str | None = None,
    decoder: str | None = None,
    metric: str = "f1",
    labels: Data = None,
) -> "DatasetTable":
    """Compare methods on each data set. Returns a table with a row for each method and a column for each data set.

    Runs that differ only in their data and seed are one method, and the first method is the reference. `split` is "val"
    or "test", and `decoder` defaults to each run's own.
    """
    from engine.evaluation.metric_registry import find_metric
    from rqa_console.analysis.grids import dataset_grid
    from rqa_console.reports.scores.by_dataset import DatasetTable, methods_across_data
    from rqa_console.reports.scores.comparison_tables import seeds_hint

    compared_metric = find_metric(metric)
    lineages = lineages_of(lab)
    runs = find_with_seeds(lab, refs, lineages)
    scores = run_scores(lab, runs, lineages, split, decoder, compared_metric, labels=labels)
    methods = methods_across_data(scores, lineages)
    reference_row = 0
    grid = dataset_grid(methods, reference_row, compared_metric)
    colours = method_colours(lineages).colours_for([method.runs[0] for method in methods])
    return DatasetTable(methods, grid, reference_row, seeds_hint(methods), colours)


def diff(lab: "Lab", first: RunRef, second: RunRef, *, split: str | None = None, decoder: str | None = None) -> "Diff":
    """Compare two runs question by question. Returns the answers that got better or worse from `first` to `second`.

    A name that stands for several seeds means the first of them. `split` is "val" or "test", and `decoder` defaults to
    each run's own.
    """
    from rqa_console.analysis.alignment import MethodRuns
    from rqa_console.analysis.comparison import Comparison
    from rqa_console.analysis.score_matrix import ScoreMatrix
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.reports.scores.diff import Diff

    lineages = lineages_of(lab)
    first_runs = find_with_seeds(lab, [first], lineages, exact_names=True)
    second_runs = find_with_seeds(lab, [second], lineages, exact_names=True)
    scores = run_scores(lab, [*first_runs, *second_runs], lineages, split, decoder)

    methods = []
    first_scores = scores[: len(first_runs)]
    second_scores = scores[len(first_runs) :]
    for scores_of_one_ref in (first_scores, second_scores):
        # `MethodRuns` groups runs by seed. Each seed has one run, or one for each cross-validation fold.
        first_seed = MethodRuns.of(scores_of_one_ref).seeds[0]
        methods.append(MethodRuns.of(first_seed.folds))
    pair = RunComparison(Comparison.of(ScoreMatrix(methods)), lineages)
    first_answers, second_answers = [_first_seed_answers(lab, row) for row in pair.comparison.rows]
    return Diff.of(pair, first_answers, second_answers)


def cascade(
    lab: "Lab",
    small: RunRef | Sequence[RunRef],
    large: RunRef | Sequence[RunRef],
    *,
    split: str | None = None,
    decoder: str | None = None,
    labels: Data = None,
) -> "CascadeReport":
    """Find how many of its least confident questions `small` must pass on to `large`, to be as good as that.

    Each is a run, or the seeds of one method. It uses their stored answers. The result has a `table()`, a `figure()`
    and `as_dict()`.
    """
    from rqa_console.analysis.alignment import methods_of
    from rqa_console.analysis.cascade import Cascade
    from rqa_console.analysis.score_matrix import ScoreMatrix
    from rqa_console.reports.scores.cascade import CascadeReport

    lineages = lineages_of(lab)
    small_runs, large_runs = (find_with_seeds(lab, flatten_refs([side]), lineages) for side in (small, large))
    scores = run_scores(lab, [*small_runs, *large_runs], lineages, split, decoder, labels=labels)
    methods = methods_of(scores[: len(small_runs)], group_seeds=True)
    methods += methods_of(scores[len(small_runs) :], group_seeds=True)
    if len(methods) != 2:
        raise InputError("A cascade takes two models: the small one, and then the large one.")
    return CascadeReport(Cascade.of(ScoreMatrix(methods)))


def explain_difference(
    lab: "Lab", compared: "RunComparison", row: int = 1, columns: Sequence[str] = ()
) -> list["Reason"]:
    """The kinds of mistake and the slices of the data that account for a row's difference from the first row.

    `columns` names columns of the data to slice by.
    """
    from rqa_console.analysis.mistakes import split_difference

    return split_difference(compared.comparison.matrix, row, as_list(columns))


def run_score_matrix(lab: "Lab", run: Run, split: str, decoder: str | None = None) -> "ScoreMatrix":
    """One run's score on each question of a split, including any that it trained on, for a breakdown by slices."""
    from rqa_console.analysis.alignment import MethodRuns
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.analysis.score_matrix import ScoreMatrix

    scores = run_scores(lab, [run], Lineages({run.id: run}), split, decoder)
    return ScoreMatrix([MethodRuns.of(scores)], with_trained_on=True)


def metric_titles(lab: "Lab") -> dict[str, str]:
    """The title of each metric that runs can be compared by, keyed by the metric's name."""
    from engine.evaluation.metric_registry import all_metrics

    return {name: metric.title for name, metric in all_metrics().items()}


def _train_missing_seeds(lab: "Lab", refs: Sequence[RunRef], seeds: int) -> list[Run]:
    """Queue the runs that bring each trained method to `seeds` seeds, and wait. Returns all the runs to compare.

    A method is a set of runs that differ only in seed or fold.
    """
    plan = lab.plan_seeds(*refs, seeds=seeds)
    if plan.repeats and lab.progress:
        print(describe_seed_plan(plan), file=sys.stderr)
    return lab.wait(*lab.add_seeds(plan))


def _first_seed_answers(lab: "Lab", row: "ComparisonRow") -> list[Answer]:
    """The answer of a row's first seed to each compared question, from the first fold that has the question.

    A row is one method. Each of its seeds has a run for each cross-validation fold, or one run if there are no
    folds.
    """
    from rqa_console.analysis.regrading import by_shared_rule

    split = row.splits[0]
    compared_runs = [method.runs[0] for method in row.matrix.methods]
    by_key: dict[str, Answer] = {}
    for fold in reversed(row.method.seeds[0].folds):  # In reverse, so that earlier folds overwrite later ones.
        answers = by_shared_rule(lab.answers(fold.run, split, fold.decoder), fold.run, compared_runs)
        # A question that is asked twice keeps both entries.
        by_key |= dict_with_unique_keys((answer.key, answer) for answer in answers)
    return [by_key[question.key] for question in row.matrix.questions]
