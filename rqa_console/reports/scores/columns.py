"""The columns of a comparison's table. Their items are `ComparisonRow`s, or None for a row with no scores yet."""

from collections.abc import Callable, Sequence

from engine.evaluation.metric_registry import EM, F1, FOR_FREE_TEXT, FOR_SEVERAL_ANSWERS, RETRIEVAL_RECALL, Metric
from rqa_console.analysis.comparison import ComparisonRow
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.reports.render.table import COUNT, P_VALUE, SCORE, SIGNED, Cell, Column
from rqa_console.reports.render.terminal import VERDICT_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.runs import answerability_columns, warning_kinds

TUNED = "†"
"""Marks a score on questions that were also used for model selection."""
_ANSWERABILITY_METRICS = ("has_answer_f1", "no_answer_f1")
_RATIO_OF_TOKENS_WORTH_SHOWING = 1.1


def score_columns(rows: Sequence[ComparisonRow], metric: Metric) -> list[Column]:
    """Columns for F1, EM, `metric` and any other metrics that the rows have, and for their warnings.

    The column "Tuned" marks a row whose weights or settings were selected on these same questions.
    """
    has_several_seeds = any(len(row.method.seeds) > 1 for row in rows)
    columns = [Column("Seeds", "d", cell=lambda row: len(row.method.seeds) if has_several_seeds else None)]
    for shown_metric in dict.fromkeys([F1, EM, metric, *_loaded(rows, FOR_SEVERAL_ANSWERS)]):
        if shown_metric.name not in _ANSWERABILITY_METRICS:  # Those have their own columns below.
            columns += [_mean_column(shown_metric), _sd_column(shown_metric)]
    columns.append(Column("Tuned", cell=lambda row: TUNED if row.tuned else None))
    columns.append(Column(WARNINGS_COLUMN, wraps=True, cell=lambda row: warning_kinds(row.runs)))

    for column in answerability_columns(even_if_all_answerable=metric.name in _ANSWERABILITY_METRICS):
        columns.append(column.of(lambda row: row.answerability_scores))
    if metric != RETRIEVAL_RECALL:
        columns += [_mean_column(recall, group="retrieval") for recall in _loaded(rows, [RETRIEVAL_RECALL])]
    for free_text_metric in free_text_metrics(rows):
        if free_text_metric != metric:
            columns.append(_mean_column(free_text_metric, group="free text"))
    return columns + _cost_columns(rows)


def _cost_columns(rows: Sequence[ComparisonRow]) -> list[Column]:
    """Columns for what a question costs, if the rows are different kinds of model, or if the user has given prices."""
    workloads = [row.runs[0].record.workload for row in rows]
    kinds_of_model = {(workload.model, workload.encoders) for workload in workloads if workload}
    has_prompted_model = any(row.runs[0].recipe == "prompt" for row in rows)
    if len(kinds_of_model) <= 1 and not has_prompted_model and all(row.cost.money is None for row in rows):
        return []

    def money_per_thousand(row: ComparisonRow) -> float | None:
        return None if row.cost.money is None else 1000 * row.cost.money

    return [
        Column("s/question", ".3f", group="cost", cell=lambda row: row.cost.seconds),
        Column("Tokens in", ",.0f", group="cost", cell=lambda row: row.cost.input_tokens),
        Column("Tokens out", ",.0f", group="cost", cell=lambda row: row.cost.output_tokens or None),
        Column("Price/1,000", ".4f", group="cost", cell=money_per_thousand),
    ]


def free_text_metrics(rows: Sequence[ComparisonRow]) -> list[Metric]:
    """The metrics for free-text answers that were loaded for these rows.

    They are loaded only if a compared system writes its answers rather than picking spans, or if the user asked.
    """
    return _loaded(rows, FOR_FREE_TEXT)


def _loaded(rows: Sequence[ComparisonRow], metrics: Sequence[Metric]) -> list[Metric]:
    """Those of the metrics that were loaded for these rows."""
    if not rows:
        return []
    first_run = rows[0].method.first_run_scores
    split_scores = next(iter(first_run.splits.values()))  # Any one split shows which metrics were loaded.
    return [metric for metric in metrics if metric.name in split_scores.metrics]


def difference_columns(metric: Metric, group: str = "") -> list[Column]:
    """Columns for a row's difference from the reference, its interval, its corrected p-value and its verdict."""

    def column(title: str, number_format: str, cell: Callable[[JudgedDifference], Cell]) -> Column:
        return Column(title, number_format, group=group, cell=cell).of(lambda row: row.finding)

    return [
        column(f"Δ{metric.title}", SIGNED, lambda finding: finding.difference.delta),
        column("95% low", SIGNED, lambda finding: finding.difference.low),
        column("95% high", SIGNED, lambda finding: finding.difference.high),
        column("p", P_VALUE, lambda finding: finding.p_holm),
        Column(VERDICT_COLUMN, group=group, cell=lambda row: row.verdict),
    ]


def training_length_columns(rows: Sequence[ComparisonRow], lineages: Lineages) -> list[Column]:
    """Columns for training steps and tokens, if the rows differ in them. More training alone can explain a gain."""

    def rounded_tokens(row: ComparisonRow) -> int | None:
        count = lineages.tokens_trained_on(row.runs[0])
        if not count:
            return None
        return int(float(f"{count:.2g}"))  # The count is an estimate, so two digits will do.

    columns = []
    step_counts = {row.steps for row in rows if row.steps}
    if len(step_counts) > 1:
        columns.append(Column("steps", COUNT, group="settings", cell=lambda row: row.steps))
    token_counts = [count for count in map(rounded_tokens, rows) if count]
    if token_counts and max(token_counts) > _RATIO_OF_TOKENS_WORTH_SHOWING * min(token_counts):
        columns.append(Column("~tokens", COUNT, group="settings", cell=rounded_tokens))
    return columns


def _mean_column(metric: Metric, group: str = "") -> Column:
    return Column(metric.title, SCORE, group=group, cell=lambda row: row.mean(metric))


def _sd_column(metric: Metric) -> Column:
    """A column for the metric's standard deviation over seeds."""
    return Column(f"{metric.title} sd", SCORE, cell=lambda row: row.sd(metric))
