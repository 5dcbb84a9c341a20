"""A table of a run's val scores by data set at one evaluation, for following it while it trains."""

from engine.events import ALL_DATASETS
from rqa_console.reports.render.table import SCORE, SIGNED, Column, Table
from rqa_console.workspace.curves import Curves, Evaluation


def evaluation_table(curves: Curves, step: float | None = None) -> Table | None:
    """The scores of the last evaluation up to `step`, or of the latest, with their change since the first one.

    Returns None if there has been no evaluation.
    """
    steps = sorted({evaluation.step for evaluation in curves.evaluations})
    if not steps:
        return None
    first_step = steps[0]
    shown_step = max((logged for logged in steps if step is None or logged <= step), default=first_step)
    first_f1 = {evaluation.dataset: evaluation.f1 for evaluation in curves.evaluations if evaluation.step == first_step}

    def change(evaluation: Evaluation) -> float | None:
        if shown_step == first_step or evaluation.dataset not in first_f1:
            return None
        return evaluation.f1 - first_f1[evaluation.dataset]

    rows = [evaluation for evaluation in curves.evaluations if evaluation.step == shown_step]
    rows.sort(key=lambda evaluation: evaluation.dataset == ALL_DATASETS)
    columns = [
        Column("Split", group=None, cell=lambda _: "val"),
        Column("Data set", wraps=True, group=None, cell=lambda evaluation: evaluation.dataset),
        Column("At step", ",d", cell=lambda evaluation: evaluation.step),
        Column("F1", SCORE, cell=lambda evaluation: evaluation.f1),
        Column("EM", SCORE, cell=lambda evaluation: evaluation.em),
        Column(f"F1 since step {first_step:,}", SIGNED, cell=change),
    ]
    return Table.of("", columns, rows).without_empty_columns()
