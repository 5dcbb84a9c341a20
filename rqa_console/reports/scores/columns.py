"""The columns of a comparison's table. A study's table may have a row with no scores yet, which is None."""

from collections.abc import Callable, Sequence

from engine.evaluation.metric_registry import EM, F1, FOR_FREE_TEXT, Metric
from rqa_console.analysis.comparison import ComparisonRow
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.reports.render.table import COUNT, P_VALUE, SCORE, SIGNED, Cell, Column
from rqa_console.reports.render.terminal import VERDICT_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.runs import half_columns, warning_kinds

TUNED = "†"
_HALVES = ("has_answer_f1", "no_answer_f1")
_RATIO_OF_TOKENS_WORTH_SHOWING = 1.1


def score_columns(rows: Sequence[ComparisonRow], metric: Metric) -> list[Column]:
    """F1, EM and whatever other metrics the rows have, with what should make one doubt them."""
    has_seeds = any(len(row.method.seeds) > 1 for row in rows)
    columns = [Column("Seeds", "d", cell=lambda row: len(row.method.seeds) if has_seeds else None)]
    for one in dict.fromkeys([F1, EM, metric]):
        if one.name not in _HALVES:  # They have their own columns below.
            columns.append(Column(one.title, SCORE, cell=_mean_by(one)))
            columns.append(Column(f"{one.title} sd", SCORE, cell=_sd_by(one)))
    columns.append(Column("Tuned", cell=lambda row: TUNED if row.tuned else None))
    columns.append(Column(WARNINGS_COLUMN, wraps=True, cell=lambda row: warning_kinds(row.runs)))
    columns += [
        column.of(lambda row: row.halves) for column in half_columns(even_if_all_answerable=metric.name in _HALVES)
    ]
    for one in free_text_metrics(rows):
        if one != metric:
            columns.append(Column(one.title, SCORE, group="free text", cell=_mean_by(one)))
    return columns


def free_text_metrics(rows: Sequence[ComparisonRow]) -> list[Metric]:
    """They are read only where a system is no span reader, or one of them was asked for."""
    if not rows:
        return []
    split = next(iter(rows[0].method.first.splits.values()))
    return [metric for metric in FOR_FREE_TEXT if metric.name in split.metrics]


def difference_columns(metric: Metric, group: str = "") -> list[Column]:
    def of_finding(title: str, number_format: str, cell: Callable[[JudgedDifference], Cell]) -> Column:
        return Column(title, number_format, group=group, cell=cell).of(lambda row: row.finding)

    return [
        of_finding(f"Δ{metric.title}", SIGNED, lambda finding: finding.difference.delta),
        of_finding("95% low", SIGNED, lambda finding: finding.difference.low),
        of_finding("95% high", SIGNED, lambda finding: finding.difference.high),
        of_finding("p", P_VALUE, lambda finding: finding.p_holm),
        Column(VERDICT_COLUMN, group=group, cell=lambda row: row.verdict),
    ]


def budget_columns(rows: Sequence[ComparisonRow], lineages: Lineages) -> list[Column]:
    """The steps and the tokens, where trained rows differ in them. A gain may come from nothing else."""

    def tokens(row: ComparisonRow) -> int | None:
        count = lineages.tokens_trained_on(row.runs[0])
        return int(float(f"{count:.2g}")) if count else None  # It is an estimate.

    columns = []
    if len({row.steps for row in rows} - {0}) > 1:
        columns.append(Column("steps", COUNT, group="settings", cell=lambda row: row.steps))
    counts = list(filter(None, map(tokens, rows)))
    if counts and max(counts) > _RATIO_OF_TOKENS_WORTH_SHOWING * min(counts):
        columns.append(Column("~tokens", COUNT, group="settings", cell=tokens))
    return columns


def _mean_by(metric: Metric) -> Callable[[ComparisonRow], Cell]:
    return lambda row: row.mean(metric)


def _sd_by(metric: Metric) -> Callable[[ComparisonRow], Cell]:
    return lambda row: row.sd(metric)
