"""The two tables of a study's claims: their verdicts, and the comparisons behind those."""

from collections.abc import Sequence

from engine.display import format_count
from rqa_console.analysis.claims import ClaimTest
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Column, Table
from rqa_console.reports.render.terminal import VERDICT_COLUMN
from rqa_console.reports.runs import warning_notes
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.notes import scope_notes
from rqa_console.studies.report.claims import Claim, ClaimComparison, metric_title
from rqa_console.studies.report.section import Section


def verdicts_section(claims: Sequence[Claim], caveats: Sequence[str]) -> Section:
    """A table with a row for each claim: its verdict, and the difference in its weakest comparison."""
    rows = []
    notes = list(caveats)
    for number, claim in enumerate(claims, 1):
        rows.append({"numbered": f"{number}. {claim.definition.claim}", **claim.as_dict()})
        if claim.remarks:
            notes.append(f"{number}. {' '.join(claim.remarks)}")
    tests = [comparison.test for claim in claims for comparison in claim.comparisons if comparison.test]
    if tests:
        notes += _test_notes(tests, len(claims))

    columns = [Column("Claim", wraps=True, group=None, key="numbered"), *_result_columns(claims)]
    table = Table.of("Claims", columns, rows, notes).without_empty_columns()
    weakest_comparisons = [claim.deciding_comparison for claim in claims]
    run_ids = [_first_run_id(comparison) for comparison in weakest_comparisons]  # The run that each row opens.
    conclusion = Conclusion([claim.sentence for claim in claims], is_list=True)
    return Section(table, run_ids, verdict=conclusion)


def _test_notes(tests: Sequence[ClaimTest], claim_count: int) -> list[str]:
    """Notes on which questions the tests used, what their intervals mean, and the compared runs' warnings."""
    # The first of a test's scope notes gives the number of its questions and their data sets.
    which_questions = [scope_notes(test.comparison.matrix)[0] for test in tests]
    notes = list(dict.fromkeys(which_questions))
    notes.append(
        "The intervals cover the variation over questions and seeds. They are widened to have joint 95% coverage "
        f"over the comparisons of {format_count(claim_count, 'claim')} (Bonferroni)."
    )
    rows = [row for test in tests for row in test.comparison.rows]
    runs_by_id = {run.id: run for row in rows for run in row.runs}
    return notes + warning_notes(list(runs_by_id.values()))


def comparisons_section(claims: Sequence[Claim]) -> Section:
    """A table with a row for each comparison of each claim."""
    metric = _metrics_title(claims)
    columns = [
        Column("Claim", COUNT, group=None, key="number"),
        Column("Runs", wraps=True, group=None, key="runs"),
        Column("Against", wraps=True, group=None, key="against"),
        Column(metric, SCORE, key="value"),
        Column(f"Their {metric}", SCORE, key="their_value"),
        *_result_columns(claims),
    ]
    rows = []
    for number, claim in enumerate(claims, 1):
        for record in claim.as_dict()["comparisons"]:
            rows.append({"number": number, "margin": claim.definition.margin, **record})
    table = Table.of("The comparisons behind the claims", columns, rows).without_empty_columns()
    # Selecting a row in the console opens this run.
    run_ids = [_first_run_id(comparison) for claim in claims for comparison in claim.comparisons]
    return Section(table, run_ids)


def _result_columns(claims: Sequence[Claim]) -> list[Column]:
    """The columns that the table of claims and the table of their comparisons share.

    They are the difference, its interval, the margin (the gain that is too small to matter) and the verdict.
    """
    return [
        Column(f"Δ{_metrics_title(claims)}", SIGNED, key="delta"),
        Column("Low", SIGNED, key="delta_low"),
        Column("High", SIGNED, key="delta_high"),
        Column("Margin", SCORE, key="margin"),
        Column(VERDICT_COLUMN, key="verdict"),
    ]


def _metrics_title(claims: Sequence[Claim]) -> str:
    """The claims' metrics as a column's title, such as "F1" or "F1 or EM"."""
    return " or ".join(dict.fromkeys(metric_title(claim.definition.metric) for claim in claims))


def _first_run_id(comparison: ClaimComparison | None) -> int | None:
    """The id of the first run of A in a comparison of "A against B". None until the comparison has been tested."""
    if not comparison or not comparison.test:
        return None
    claim_side = comparison.test.comparison.rows[0]
    return claim_side.runs[0].id
