"""Reading the answers behind a score, and the breakdown that leads to them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rqa_console.analysis.answer_selection import AnswerSelection, AnswerSource
from rqa_console.analysis.answer_sheet import AnswerSheet
from rqa_console.analysis.regrading import by_shared_rule
from rqa_console.lab.comparing import run_score_matrix
from rqa_console.reports.render.table import COUNT, SCORE, Column, Table
from rqa_console.workspace.answers import Answer, dict_with_unique_keys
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
    first_runs = lab.find([source.run_ids[0] for source in sources])
    answers_by_source = []
    for source in sources:
        answers = _answers_by_key(lab, source, first_runs)
        if selection.keys is not None:
            answers = {key: answer for key, answer in answers.items() if key in selection.keys}
        answers_by_source.append(answers)
    decoder = first_runs[0].decoder_for(sources[0].decoder)
    return AnswerSheet.of(first_runs, str(sources[0].split), decoder, answers_by_source)


def _answers_by_key(lab: "Lab", source: AnswerSource, compared_runs: Sequence[Run] = ()) -> dict[str, Answer]:
    """A source's answers, under the keys that a score matrix gives their questions."""
    by_key: dict[str, Answer] = {}
    for run in lab.find(source.run_ids):
        answers = by_shared_rule(lab.answers(run, str(source.split), source.decoder), run, compared_runs)
        if source.labels:
            answers = [source.labels.rescore(answer, run.spec.get("language")) for answer in answers]
        by_key |= dict_with_unique_keys((answer.key, answer) for answer in answers)
    return by_key


def _with_splits(lab: "Lab", sources: Sequence[AnswerSource]) -> list[AnswerSource]:
    """The sources, each with a split. One run's val questions may be another's test questions, so those can differ."""
    runs = lab.find([source.run_ids[0] for source in sources])
    if len(sources) > 1 and not any(source.split for source in sources):
        rows = lab.compare(*runs, decoder=sources[0].decoder, group_seeds=False).comparison.rows
        return [source._replace(split=row.splits[0]) for source, row in zip(sources, rows, strict=True)]

    first = sources[0]._replace(split=runs[0].scored_splits(sources[0].split, sources[0].decoder)[0])

    def shared_question_count(source: AnswerSource) -> int:
        return len(_answers_by_key(lab, first).keys() & _answers_by_key(lab, source).keys())

    completed = [first]
    for run, source in zip(runs[1:], sources[1:], strict=True):
        candidates = [source._replace(split=split) for split in run.scored_splits(source.split, source.decoder)]
        completed.append(max(candidates, key=shared_question_count) if len(candidates) > 1 else candidates[0])
    return completed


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
