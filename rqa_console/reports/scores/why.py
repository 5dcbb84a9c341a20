"""Tables that explain a score or a difference: by kind of mistake, and by slice of the questions."""

from collections.abc import Sequence

from engine.evaluation.mistakes import NOT_RETRIEVED
from engine.events import NO_DECODER
from rqa_console.analysis.comparison import ComparisonRow
from rqa_console.analysis.mistakes import KIND, Reason, count_mistakes, too_long_to_match
from rqa_console.analysis.slices import Slice
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Column, Table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

NOTHING_TO_EXPLAIN = "There is no significant difference in F1 to explain."
_SLICES_SHOWN = 6


def mistakes_table(run: Run, answers: Sequence[Answer]) -> Table:
    """A table that counts a run's wrong answers by kind of mistake."""
    columns = [
        Column("Cause", cell=lambda row: _cause(row["kind"]) if run.uses_retrieval else None),
        Column("Kind", cell=lambda row: None if row["kind"] == NOT_RETRIEVED else row["kind"]),
        Column("Questions", COUNT, key="count"),
        Column("% of all", SCORE, cell=lambda row: 100 * row["count"] / len(answers)),
    ]
    rows = [{"kind": kind, "count": count} for kind, count in count_mistakes(answers).items()]
    notes = []
    too_long = too_long_to_match(run, answers)
    if too_long:
        notes.append(f"Questions whose every gold answer is longer than max_answer_length: {too_long:,}")
    return Table.of("Wrong answers", columns, rows, notes).without_empty_columns()


def _cause(kind: str) -> str:
    """Whether a kind of mistake is the search's, or that of the model which read what was found."""
    return kind if kind == NOT_RETRIEVED else "misread"


def breakdown_table(slices: Sequence[Slice], split: str, decoder: str, other_columns: Sequence[str] = ()) -> Table:
    """A table of a run's scores on each slice. `other_columns` are the data's columns that it could be sliced by."""
    columns = [
        Column("By", key="by"),
        Column("Group", key="group"),
        Column("Questions", COUNT, key="n"),
        Column("F1", SCORE, key="f1"),
        Column("EM", SCORE, key="em"),
    ]
    notes = []
    if other_columns:
        notes.append(f"`rqa show RUN --slice COLUMN` breaks the score down by: {', '.join(other_columns)}.")
    # The decoder (the rule that turns logits into an answer) is named only if there is one besides the default.
    scope = split if decoder in ("exact", NO_DECODER) else f"{split}, {decoder} decoder"
    return Table.of(f"Breakdown ({scope})", columns, slices, notes)


def reasons_table(row: ComparisonRow, reasons: Sequence[Reason], all_slices: bool, labels: Sequence[str] = ()) -> Table:
    """A table of what each kind of mistake and each slice contributes to a row's ΔF1 from the reference.

    A slice is a group of questions, such as those that ask "who".
    Without `all_slices`, only the slices that contribute most are shown. `labels` has a name for each compared row.
    """
    kinds = [reason for reason in reasons if reason["by"] == KIND]
    slices = [reason for reason in reasons if reason["by"] != KIND]
    columns = [
        Column("By", key="by"),
        Column("Group", wraps=True, key="group"),
        Column("Questions", "", cell=_question_counts),
        Column("Contribution to ΔF1", SIGNED, key="delta_f1"),
    ]
    labels = labels or [method.label for method in row.matrix.methods]
    label = labels[row.index]
    differs = "differ" if label.startswith("runs ") else "differs"
    note = "The contributions of the kinds of mistake add up to ΔF1."

    # With too few seeds, an interval leaves out their variation, so chance differences would look like causes.
    if row.finding and row.finding.case.contrast.has_enough_seeds:
        title = f"Why {label} {differs} from {labels[0]}"
        columns += [Column("95% low", SIGNED, key="delta_f1_low"), Column("95% high", SIGNED, key="delta_f1_high")]
        note += " The intervals are not corrected for the number of rows."
    else:
        title = f"Where {label} {differs} from {labels[0]}"
        note += " With other seeds, the differences may lie elsewhere."
    if not all_slices:
        slices = sorted(slices, key=lambda reason: -abs(reason["delta_f1"]))[:_SLICES_SHOWN]
        note += " Only the slices that contribute most are shown."
    return Table.of(title, columns, [*kinds, *slices], [note])


def _question_counts(reason: Reason) -> str:
    """A slice's number of questions or, for a kind of mistake, its count in the reference and then in the row."""
    if reason["by"] == KIND:
        return f"{reason['before']:,.0f} → {reason['after']:,.0f}"
    return f"{reason['before']:,.0f}"
