"""Reading the answers behind a score, and the breakdown that leads to them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rqa_console.analysis.answer_selection import AnswerSelection, AnswerSource
from rqa_console.analysis.answer_sheet import AnswerSheet
from rqa_console.lab.comparing import run_score_matrix
from rqa_console.reports.render.table import COUNT, SCORE, Column, Table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab


class RunBreakdown(NamedTuple):
    """A finished run's scores by group of questions, and how its error rate falls as it answers fewer."""

    table: Table
    selections: Sequence[AnswerSelection]
    """The answers behind each row of `table`."""
    risk_table: Table


def answer_sheet(lab: "Lab", selection: AnswerSelection, seed_index: int = 0) -> AnswerSheet:
    """Read the selected answers of one seed. With two methods, only questions that both answered are kept."""
    sources = _with_splits(lab, selection.sources(seed_index))
    runs_by_source = [lab.find(source.run_ids) for source in sources]
    answers_by_source = []
    for source, runs in zip(sources, runs_by_source, strict=True):
        answers = _answers_of_folds(lab, runs, source)
        if selection.keys is not None:
            answers = [answer for answer in answers if answer.key in selection.keys]
        answers_by_source.append(answers)
    first_runs = [runs[0] for runs in runs_by_source]
    decoder = first_runs[0].decoder_for(sources[0].decoder)
    return AnswerSheet.of(first_runs, str(sources[0].split), decoder, answers_by_source)


def _with_splits(lab: "Lab", sources: Sequence[AnswerSource]) -> list[AnswerSource]:
    """The sources, each with its split: the one that it names, or else the one that `compare` would use."""
    runs = lab.find([source.run_ids[0] for source in sources])
    if len(sources) == 1 or all(source.split for source in sources):
        pairs = zip(runs, sources, strict=True)
        splits = [run.scored_splits(source.split, source.decoder)[0] for run, source in pairs]
    else:  # One run's val questions may be another's test questions, so each run has its own split.
        rows = lab.compare(*runs, decoder=sources[0].decoder, group_seeds=False).comparison.rows
        splits = [row.splits[0] for row in rows]
    return [source._replace(split=split) for source, split in zip(sources, splits, strict=True)]


def _answers_of_folds(lab: "Lab", folds: Sequence[Run], source: AnswerSource) -> list[Answer]:
    """The answers of a seed's runs. A question that several folds answered, as in test data, comes from the first."""
    answers: list[Answer] = []
    for run in folds:
        earlier_keys = {answer.key for answer in answers}
        fold_answers = lab.answers(run, str(source.split), source.decoder)
        answers += [answer for answer in fold_answers if answer.key not in earlier_keys]
    return answers


def run_breakdown(lab: "Lab", run: Run) -> RunBreakdown:
    """Break a finished run's scores down by kind of mistake and by slice, on its test data or else its val data."""
    from rqa_console.analysis.mistakes import KIND, count_mistakes
    from rqa_console.analysis.slices import scores_by_slice
    from rqa_console.reports.scores.calibration import risk_table
    from rqa_console.reports.scores.why import mistakes_table

    split = run.scored_splits()[0]
    answers = lab.answers(run, split)
    matrix = run_score_matrix(lab, run, split)
    groups: list[dict[str, object]] = []
    for kind, count in count_mistakes(answers).items():
        f1 = sum(answer.f1 for answer in answers if answer.mistake == kind) / count
        groups.append({"by": KIND, "group": kind, "n": count, "f1": f1})
    groups += [dict(scores) for scores in scores_by_slice(matrix)]

    columns = [
        Column("By", group=None, key="by"),
        Column("Group", group=None, key="group"),
        Column("Questions", COUNT, key="n"),
        Column("% of all", ".1f", cell=lambda group: 100 * group["n"] / len(answers)),
        Column("F1", SCORE, key="f1"),
        Column("EM", SCORE, key="em"),
    ]
    notes = [f"These are the {split} questions.", *mistakes_table(run, answers).notes]
    all_answers = AnswerSelection.of_runs(run.id, split=split)
    selections = [all_answers.in_group(matrix, str(group["by"]), str(group["group"])) for group in groups]
    return RunBreakdown(Table.of("", columns, groups, notes), selections, risk_table(answers))
