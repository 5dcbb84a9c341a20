"""A search's table of trials, and its figure of the score against each setting. Both show only validation scores."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from engine.events import HAS_AND_NO_ANSWER_F1
from rqa_console.analysis.verdicts import has_broken_run
from rqa_console.reports.figure import Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, Column, Table
from rqa_console.reports.render.terminal import WARNINGS_COLUMN
from rqa_console.reports.runs import half_columns, never_notes, steps, warning_kinds, warning_notes
from rqa_console.reports.scores.columns import TUNED
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.settings import shown
from rqa_console.studies.planned_runs import BestOf, SeedGroup, entry_name
from rqa_console.studies.report.section import Section, SectionInputs, field_columns
from rqa_console.studies.search import Categorical, Range, Space
from rqa_console.workspace.views import Run

_NOTES = [
    f"{TUNED} Trials are ranked on these questions, which flatters the best. Test data gives it a clean score.",
    "A trial that collapsed ranks below those that did not, and one that diverged ranks last.",
]
_EDGE = 0.1


class _Trial(NamedTuple):
    entry: SeedGroup
    runs: Sequence[Run]
    """Empty until all are done."""
    rank: int | None
    metric: str
    score: float | None
    """By the metric that ranks the trials."""

    @property
    def metric_title(self) -> str:
        return self.metric.upper() if self.metric in ("f1", "em") else self.metric

    @property
    def halves(self) -> dict[str, float | None]:
        return {name: self.mean(name) for name in (*HAS_AND_NO_ANSWER_F1, "never_f1")}

    def mean(self, figure: str) -> float | None:
        values = [getattr(run, figure) for run in self.runs]
        return fmean(values) if values and None not in values else None

    @property
    def is_dead(self) -> bool:
        return not self.runs or has_broken_run(self.runs)


def search_section(contents: SectionInputs) -> Section:
    (stage,) = contents.keys.stages
    searches, space = contents.plan.searches[stage], contents.plan.spaces[stage]
    trials = [trial for search in searches for trial in _trials(contents, search)]
    fields = list(dict.fromkeys([*contents.fields([search.entries[0] for search in searches]), "trial", *space]))
    fields = [name for name in fields if name != "stage"]
    metric = searches[0].metric
    columns = [column.of(lambda trial: trial.entry[0]) for column in field_columns(fields)]
    columns += [
        Column("Rank", "d", cell=lambda trial: trial.rank),
        Column("F1", SCORE, cell=lambda trial: trial.mean("f1")),
        Column("EM", SCORE, cell=lambda trial: trial.mean("em")),
    ]
    if metric not in ("f1", "em"):
        columns.append(Column(metric, SCORE, cell=lambda trial: trial.score))
    columns += [
        Column("Tuned", cell=lambda trial: TUNED if trial.runs else None),
        Column(
            "Steps", "", cell=lambda trial: steps(min(trial.runs, key=lambda run: run.step)) if trial.runs else None
        ),
        Column(WARNINGS_COLUMN, wraps=True, cell=lambda trial: warning_kinds(trial.runs)),
        *(column.of(lambda trial: trial.halves) for column in half_columns()),
    ]
    runs = [run for trial in trials for run in trial.runs]
    repeated = ", as a mean over seeds and folds" * (len(trials[0].entry) > 1)
    notes = [f"Scores are on {', '.join(trials[0].entry[0].spec.val)}{repeated}.", *_NOTES, *warning_notes(runs)]
    notes += never_notes(runs[0].never_f1 if runs and len(searches) == 1 else None)
    notes += ["A trial with fewer steps than its total stopped early."] * any(run.stopped_early for run in runs)
    best = [trial for trial in trials if trial.rank == 1]
    verdict = Conclusion(
        [sentence for trial in best for sentence in _sentences(trial, trials, space, len(searches) == 1)]
    )
    figure = _figure(contents, [trial for trial in trials if trial.rank], space)
    return contents.section(
        Table.of(contents.title, columns, trials, notes), [t.entry for t in trials], figure, verdict
    )


def _trials(contents: SectionInputs, search: BestOf) -> list[_Trial]:
    merits = {index: merit for index, merit in enumerate(search.merits) if merit is not None}
    best_first = sorted(merits, key=merits.__getitem__, reverse=True)
    ranks = {index: rank for rank, index in enumerate(best_first, 1)}
    trials = []
    for index, entry in enumerate(search.entries):
        runs = [contents.runs[run] for run in contents.finished(entry) if run in contents.runs]
        score = merits[index].score if runs and index in merits else None
        trials.append(_Trial(entry, runs, ranks.get(index), search.metric, score))
    return trials


def _sentences(best: _Trial, trials: Sequence[_Trial], space: Space, is_alone: bool) -> list[str]:
    if best.is_dead:
        return [f"Even the best trial, {entry_name(best.entry)}, collapsed or diverged."]
    so_far = " so far" * any(trial.rank is None for trial in trials)
    score = f"{best.metric_title} of {best.score:.2f}{TUNED}"
    found = [f"The best trial{so_far} is {entry_name(best.entry)}, with a validation {score}."]
    found += [warning["message"] for run in best.runs for warning in run.warnings][:1]
    for name, one in space.items() if is_alone else ():
        value = best.entry[0].value(name)
        if isinstance(one, Range) and not one.at(_EDGE) <= value <= one.at(1 - _EDGE):
            found.append(f"Its {name} is near an end of the range, so a better one may lie outside it.")
    return found


def _figure(contents: SectionInputs, trials: Sequence[_Trial], space: Space) -> Figure | None:
    groups: dict[str, list[_Trial]] = {"trial": [], "best": [], "collapsed or diverged": []}
    for trial in trials:
        groups["collapsed or diverged" if trial.is_dead else "best" if trial.rank == 1 else "trial"].append(trial)

    def panel(name: str, one: Range | Categorical) -> Panel:
        def x(trial: _Trial) -> Any:
            value = trial.entry[0].fields[name]
            return one.values.index(value) if isinstance(one, Categorical) else value

        series = [Series(label, [(x(t), t.score or 0) for t in own], joined=False) for label, own in groups.items()]
        if isinstance(one, Categorical):
            return Panel(
                name, f"val {trials[0].metric_title}", series, categories=[shown(value) for value in one.values]
            )
        return Panel(name, f"val {trials[0].metric_title}", series, log_x=one.log)

    failed = ["A trial whose loss became NaN is drawn at 0."] * any(not trial.runs for trial in trials)
    return (
        Figure(contents.title, [panel(*pair) for pair in space.items()], [*contents.caveats, *failed])
        if trials
        else None
    )
