"""Comparing runs."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from engine.errors import InputError
from engine.gc_pause import gc_paused
from rqa_console.lab.reading import RunRef, several
from rqa_console.workspace.answers import Answer, keyed
from rqa_console.workspace.names import stem
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from engine.evaluation.metric_registry import Metric
    from rqa_console.analysis.comparison import ComparisonRow
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.analysis.mistakes import Reason
    from rqa_console.analysis.run_scores import RunScores
    from rqa_console.analysis.score_matrix import ScoreMatrix
    from rqa_console.lab import Lab
    from rqa_console.reports.scores.by_dataset import DatasetTable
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
) -> "RunComparison":
    """Each method against the first, on the questions that all of them scored.

    Runs that differ only in seed or fold share a row, unless there is nothing else or `group_seeds` is False.
    With `seeds`, it first queues the seeds that each trained method lacks, and waits for them.
    """
    from engine.evaluation.metric_registry import metric_named
    from rqa_console.analysis.comparison import Comparison
    from rqa_console.analysis.score_matrix import ScoreMatrix, methods_of
    from rqa_console.reports.scores.comparison_tables import RunComparison

    chosen = metric_named(metric)
    if seeds is not None:
        lab.compare(*refs, split=split, decoder=decoder)  # What cannot be compared is not worth training again.
        refs = tuple(_with_enough_seeds(lab, refs, seeds))
    lineages = lineages_of(lab)
    runs = find_with_seeds(lab, refs, lineages, exact_names=group_seeds is False)
    methods = methods_of(run_scores(lab, runs, lineages, split, decoder, chosen), group_seeds)
    repeats = {run.id for run in runs} - {run.id for method in methods for run in method.runs}
    return RunComparison(Comparison.of(ScoreMatrix(methods), chosen), lineages, sorted(repeats))


def compare_by_dataset(
    lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None, metric: str = "f1"
) -> "DatasetTable":
    """A row for each method and a column for each data set. Runs that differ only in data and seed are one method."""
    from engine.evaluation.metric_registry import metric_named
    from rqa_console.analysis.grids import dataset_grid
    from rqa_console.reports.scores.by_dataset import DatasetTable, methods_across_data
    from rqa_console.reports.scores.comparison_tables import seeds_hint

    chosen = metric_named(metric)
    lineages = lineages_of(lab)
    scores = run_scores(lab, find_with_seeds(lab, refs, lineages), lineages, split, decoder, chosen)
    methods = methods_across_data(scores, lineages)
    return DatasetTable(methods, dataset_grid(methods, 0, chosen), 0, seeds_hint(methods))


def diff(lab: "Lab", first: RunRef, second: RunRef, *, split: str | None = None, decoder: str | None = None) -> "Diff":
    """Two models, question by question. A name for several seeds stands for the first of them."""
    from rqa_console.analysis.comparison import Comparison
    from rqa_console.analysis.score_matrix import MethodRuns, ScoreMatrix
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.reports.scores.diff import Diff

    lineages = lineages_of(lab)
    sides = [find_with_seeds(lab, [ref], lineages, exact_names=True) for ref in (first, second)]
    scores = run_scores(lab, [*sides[0], *sides[1]], lineages, split, decoder)
    methods = [
        MethodRuns.of(MethodRuns.of(own).seeds[0].folds) for own in (scores[: len(sides[0])], scores[len(sides[0]) :])
    ]
    pair = RunComparison(Comparison.of(ScoreMatrix(methods)), lineages)
    return Diff.of(pair, *(_answers_of(lab, row) for row in pair.comparison.rows))


def why(lab: "Lab", compared: "RunComparison", row: int = 1, columns: Sequence[str] = ()) -> list["Reason"]:
    """The kinds of mistake and the slices that account for a row's difference from the first."""
    from rqa_console.analysis.mistakes import reasons

    return reasons(compared.comparison.matrix, row, several(columns))


def matrix_of(lab: "Lab", run: Run, split: str, decoder: str | None = None) -> "ScoreMatrix":
    """One run's scores on all the questions of a split, to break them down."""
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.analysis.score_matrix import MethodRuns, ScoreMatrix

    scores = run_scores(lab, [run], Lineages({run.id: run}), split, decoder)
    return ScoreMatrix([MethodRuns.of(scores)], with_trained_on=True)


def metric_titles(lab: "Lab") -> dict[str, str]:
    """By name, each metric that runs can be compared by."""
    from engine.evaluation.metric_registry import all_metrics

    return {name: metric.title for name, metric in all_metrics().items()}


def lineages_of(lab: "Lab") -> "Lineages":
    from rqa_console.analysis.lineage import Lineages

    return Lineages({run.id: run for run in lab.runs()})


def find_with_seeds(lab: "Lab", refs: Sequence[RunRef], lineages: "Lineages", exact_names: bool = False) -> list[Run]:
    """The runs, where a name also stands for its finished seeds and folds, such as NAME-seed2.

    With `exact_names`, it does so only if no run has that very name.
    """
    refs = [one for ref in refs for one in (ref if isinstance(ref, list | tuple) else [ref])]
    if not refs:
        raise InputError("Name the runs to compare.")
    latest = {run.name: run for run in lineages.runs.values()}
    groups: list[list[RunRef]] = []
    for ref in refs:
        name = ref.strip() if isinstance(ref, str) else ""
        named = [latest[name]] if name in latest else []
        repeats = [run for run in latest.values() if run.name != name and stem(run.name) == name and run.results]
        if not repeats or (named and exact_names):
            groups.append([ref])
            continue
        key = lineages.method_key(named[0] if named else max(repeats, key=lambda run: run.id))
        others = [run for run in repeats if lineages.method_key(run) == key and run.name not in refs]
        groups.append([*named, *sorted(others, key=lambda run: run.id)])
    return lab.find([ref for group in groups for ref in group])


def run_scores(
    lab: "Lab",
    runs: Sequence[Run],
    lineages: "Lineages",
    split: str | None = None,
    decoder: str | None = None,
    metric: "Metric | None" = None,
    winners: Mapping[int, Sequence[int]] | None = None,
) -> list["RunScores"]:
    from engine.evaluation.metric_registry import F1
    from rqa_console.store.grading import read_run_scores

    return lab.index.read(lambda store: read_run_scores(store, runs, lineages, split, decoder, metric or F1, winners))


def _with_enough_seeds(lab: "Lab", refs: Sequence[RunRef], seeds: int) -> list[Run]:
    from rqa_console.lab.seeding import describe_seed_plan

    plan = lab.plan_seeds(*refs, seeds=seeds)
    if plan.repeats and lab.progress:
        print(describe_seed_plan(plan), file=sys.stderr)
    return lab.wait(*lab.add_seeds(plan))


def _answers_of(lab: "Lab", row: "ComparisonRow") -> list[Answer]:
    """Its first seed's answer to each of the compared questions, from the first fold that has it."""
    split = row.splits[0]
    by_key: dict[str, Answer] = {}
    for scores in reversed(row.method.seeds[0].folds):
        by_key |= keyed((answer.key, answer) for answer in lab.answers(scores.run, split, scores.decoder))
    return [by_key[question.key] for question in row.matrix.questions]
