"""The tables behind a score: its kinds of mistake, its slices, and their parts of a difference."""

from collections.abc import Sequence

from engine.events import NO_DECODER
from rqa_console.analysis.comparison import ComparisonRow
from rqa_console.analysis.mistakes import KIND, Reason, mistakes, too_long_to_match
from rqa_console.analysis.slices import Slice
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Column, Table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

NOTHING_TO_EXPLAIN = "No difference in F1 is shown, so there is none to explain."
_SLICES_SHOWN = 6


def mistakes_table(run: Run, answers: Sequence[Answer]) -> Table:
    columns = [
        Column("Kind", cell=lambda pair: pair[0]),
        Column("Questions", COUNT, cell=lambda pair: pair[1]),
        Column("% of all", SCORE, cell=lambda pair: 100 * pair[1] / len(answers)),
    ]
    too_long = too_long_to_match(run, answers)
    notes = [f"Questions whose every gold answer is longer than max_answer_length: {too_long:,}"] if too_long else []
    return Table.of("Wrong answers", columns, mistakes(answers).items(), notes)


def breakdown_table(slices: Sequence[Slice], split: str, decoder: str, other: Sequence[str] = ()) -> Table:
    columns = [
        Column("By", key="by"),
        Column("Group", key="group"),
        Column("Questions", COUNT, key="n"),
        Column("F1", SCORE, key="f1"),
        Column("EM", SCORE, key="em"),
    ]
    notes = [f"`rqa show RUN --slice COLUMN` breaks it down by: {', '.join(other)}."] if other else []
    scope = split if decoder in ("exact", NO_DECODER) else f"{split}, {decoder} decoder"
    return Table.of(f"Breakdown ({scope})", columns, slices, notes)


def reasons_table(row: ComparisonRow, reasons: Sequence[Reason], all_slices: bool, labels: Sequence[str] = ()) -> Table:
    """A row's difference from the reference, in parts. `labels` are what the title calls each row."""

    def questions(reason: Reason) -> str:
        after = f" → {reason['after']:,.0f}" if reason["by"] == KIND else ""
        return f"{reason['before']:,.0f}{after}"

    kinds = [reason for reason in reasons if reason["by"] == KIND]
    slices = [reason for reason in reasons if reason["by"] != KIND]
    note = "The kinds add up to ΔF1. The intervals are not corrected for the number of rows."
    if not all_slices:
        slices = sorted(slices, key=lambda reason: -abs(reason["delta_f1"]))[:_SLICES_SHOWN]
        note += " Only the largest slices are shown."
    columns = [
        Column("By", key="by"),
        Column("Group", wraps=True, key="group"),
        Column("Questions", "", cell=questions),
    ]
    columns.append(Column("Part of ΔF1", SIGNED, key="delta_f1"))

    labels = labels or [method.label for method in row.matrix.methods]
    differs = "differ" if labels[row.index].startswith("runs ") else "differs"
    if row.finding and row.finding.case.contrast.has_enough_seeds:
        title = f"Why {labels[row.index]} {differs} from {labels[0]}"
        columns += [Column("95% low", SIGNED, key="delta_f1_low"), Column("95% high", SIGNED, key="delta_f1_high")]
    else:
        # An interval without the seeds would present their noise as a reason.
        title = f"Where {labels[row.index]} {differs} from {labels[0]}"
        note = note.replace(
            "The intervals are not corrected for the number of rows.", "Other seeds may differ elsewhere."
        )
    return Table.of(title, columns, [*kinds, *slices], [note])
