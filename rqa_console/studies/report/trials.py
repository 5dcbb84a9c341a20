"""A search's table of trials, and its figure of the score against each setting. Both show only validation scores."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from engine.events import HAS_AND_NO_ANSWER_F1
from rqa_console.analysis.verdicts import has_broken_run
from rqa_console.reports.figure import Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, Cell, Column, Table
from rqa_console.reports.render.terminal import WARNINGS_COLUMN
from rqa_console.reports.runs import answerability_columns, format_steps, never_notes, warning_kinds, warning_notes
from rqa_console.reports.scores.columns import TUNED
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.settings import format_setting
from rqa_console.studies.planned_runs import BestOf, SeedGroup, seed_group_name
from rqa_console.studies.report.section import Section, SectionInputs, field_columns
from rqa_console.studies.search import Categorical, Range, Space
from rqa_console.workspace.run import Run

_RANKING_NOTES = [
    f"{TUNED} Trials are ranked on these questions, so the best one's score is optimistic. "
    "Give the stage test data for an unbiased score.",
    "A trial that collapsed ranks below those that did not, and one that diverged ranks last.",
]
# A best value within this fraction of either end of its range gets a remark.
_EDGE_FRACTION = 0.1


class _TrialResult(NamedTuple):
    """One trial of a search, with its results so far."""

    group: SeedGroup
    runs: Sequence[Run]
    """The trial's runs. It is empty until all are done, and stays so if one failed."""
    rank: int | None
    """1 for the best trial, and None for one that has not finished."""
    metric: str
    """The metric that ranks the trials."""
    score: float | None

    @property
    def metric_title(self) -> str:
        return self.metric.upper() if self.metric in ("f1", "em") else self.metric

    @property
    def answerability_scores(self) -> dict[str, float | None]:
        """The mean has-answer and no-answer scores, and the F1 for never answering."""
        return {name: self.mean(name) for name in (*HAS_AND_NO_ANSWER_F1, "never_f1")}

    def mean(self, attribute: str) -> float | None:
        """The mean of a `Run` attribute such as `f1` over the trial's runs, or None if any lacks it."""
        values = [getattr(run, attribute) for run in self.runs]
        if not values or None in values:
            return None
        return fmean(values)

    @property
    def is_broken(self) -> bool:
        """Whether a trial that has ended failed, which leaves `runs` empty, or has a run that collapsed or diverged."""
        return not self.runs or has_broken_run(self.runs)


def search_section(inputs: SectionInputs) -> Section:
    """A table with a row for each trial of the one stage that `inputs` names."""
    (stage,) = inputs.options.stages
    searches = inputs.plan.searches[stage]
    space = inputs.plan.spaces[stage]
    is_only_search = len(searches) == 1
    trials = [trial for search in searches for trial in _trial_results(inputs, search)]

    # A row is named by what tells the stage's searches apart, the trial's number, and the searched fields.
    grid_fields = inputs.naming_fields([search.candidates[0] for search in searches])
    fields = [name for name in dict.fromkeys([*grid_fields, "trial", *space]) if name != "stage"]
    table = Table.of(inputs.title, _columns(fields, searches[0].metric), trials, _notes(trials, is_only_search))

    sentences = []
    for trial in trials:
        if trial.rank == 1:
            sentences += _describe_best_trial(trial, trials)
            if is_only_search and not trial.is_broken:
                sentences += _range_edge_remarks(trial, space)
    figure = _figure(inputs, [trial for trial in trials if trial.rank], space)
    return inputs.make_section(table, [trial.group for trial in trials], figure, Conclusion(sentences))


def _trial_results(inputs: SectionInputs, search: BestOf) -> list[_TrialResult]:
    """One search's trials in order, each with its runs and its rank among those that have finished."""
    scores = {index: score for index, score in enumerate(search.scores) if score is not None}
    # These are `RankingScore`s, which put healthy trials above broken ones, and then compare the val score.
    best_first = sorted(scores, key=lambda index: scores[index], reverse=True)
    ranks = {index: rank for rank, index in enumerate(best_first, 1)}
    trials = []
    for index, group in enumerate(search.candidates):
        runs = [inputs.runs[run_id] for run_id in inputs.finished_run_ids(group) if run_id in inputs.runs]
        # A trial that failed by diverging has a rank, but no finished runs and so no score to show.
        score = scores[index].score if runs and index in scores else None
        trials.append(_TrialResult(group, runs, ranks.get(index), search.metric, score))
    return trials


def _columns(fields: Sequence[str], metric: str) -> list[Column]:
    """The columns of a table that has a row for each of a search's trials. `metric` is the one that ranks them."""

    def fewest_steps(trial: _TrialResult) -> Cell:
        """The steps of the trial's shortest run. Early stopping can end its seeds and folds at different steps."""
        if not trial.runs:
            return None
        return format_steps(min(trial.runs, key=lambda run: run.step))

    columns = [column.of(lambda trial: trial.group) for column in field_columns(fields)]
    columns += [
        Column("Rank", "d", cell=lambda trial: trial.rank),
        Column("F1", SCORE, cell=lambda trial: trial.mean("f1")),
        Column("EM", SCORE, cell=lambda trial: trial.mean("em")),
    ]
    if metric not in ("f1", "em"):
        columns.append(Column(metric, SCORE, cell=lambda trial: trial.score))
    columns += [
        # This mark says that the score is optimistic, since the trials are ranked on the same questions.
        Column("Tuned", cell=lambda trial: TUNED if trial.runs else None),
        Column("Steps", "", cell=fewest_steps),
        Column(WARNINGS_COLUMN, wraps=True, cell=lambda trial: warning_kinds(trial.runs)),
    ]
    columns += [column.of(lambda trial: trial.answerability_scores) for column in answerability_columns()]
    return columns


def _notes(trials: Sequence[_TrialResult], is_only_search: bool) -> list[str]:
    """The notes under a table of trials. With several searches, the trials may have been scored on different data."""
    runs = [run for trial in trials for run in trial.runs]
    first_group = trials[0].group
    scope = f"Scores are on {', '.join(first_group[0].spec.val)}"
    if len(first_group) > 1:
        scope += ", as a mean over seeds and folds"
    notes = [f"{scope}.", *_RANKING_NOTES, *warning_notes(runs)]
    if runs and is_only_search:
        notes += never_notes(runs[0].never_f1)  # What a model would score by never answering.
    if any(run.stopped_early for run in runs):
        notes.append("A trial that took fewer steps than planned was ended by early stopping.")
    return notes


def _describe_best_trial(best: _TrialResult, trials: Sequence[_TrialResult]) -> list[str]:
    """A sentence that names the best trial and its score, followed by its first warning if it has any."""
    name = seed_group_name(best.group)
    if best.is_broken:
        return [f"Even the best trial, {name}, collapsed or diverged."]
    is_unfinished = any(trial.rank is None for trial in trials)
    subject = "The best trial so far" if is_unfinished else "The best trial"
    sentence = f"{subject} is {name}, with a validation {best.metric_title} of {best.score:.2f}{TUNED}."
    warnings = [warning["message"] for run in best.runs for warning in run.warnings]
    return [sentence, *warnings[:1]]


def _range_edge_remarks(best: _TrialResult, space: Space) -> list[str]:
    """A sentence for each searched range in which the best trial's value lies near an end."""
    remarks = []
    for name, dimension in space.items():
        if not isinstance(dimension, Range):
            continue
        value = best.group[0].value(name)
        if not dimension.at(_EDGE_FRACTION) <= value <= dimension.at(1 - _EDGE_FRACTION):
            remarks.append(f"The best {name} is near an end of the range, so a better one may lie outside it.")
    return remarks


def _figure(inputs: SectionInputs, trials: Sequence[_TrialResult], space: Space) -> Figure | None:
    """A scatter plot of the ranked `trials`' scores against each searched field."""
    if not trials:
        return None
    panels = [_scatter_panel(trials, name, dimension) for name, dimension in space.items()]
    notes = list(inputs.caveats)
    if any(not trial.runs for trial in trials):  # A ranked trial lacks finished runs only if it failed by diverging.
        notes.append("A trial whose loss became NaN is drawn at 0.")
    return Figure(inputs.title, panels, notes)


def _scatter_panel(trials: Sequence[_TrialResult], field: str, dimension: Range | Categorical) -> Panel:
    """The trials' scores against one searched field, with the best and the broken trials in series of their own."""
    points: dict[str, list[tuple[float, float]]] = {"trial": [], "best": [], "collapsed or diverged": []}
    for trial in trials:
        if trial.is_broken:
            label = "collapsed or diverged"
        elif trial.rank == 1:
            label = "best"
        else:
            label = "trial"
        value = trial.group[0].fields[field]
        x = dimension.values.index(value) if isinstance(dimension, Categorical) else value
        points[label].append((x, trial.score or 0))

    series = [Series(label, series_points, joined=False) for label, series_points in points.items()]
    y_label = f"val {trials[0].metric_title}"
    if isinstance(dimension, Categorical):
        return Panel(field, y_label, series, categories=[format_setting(value) for value in dimension.values])
    return Panel(field, y_label, series, log_x=dimension.log)
