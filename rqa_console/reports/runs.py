"""The table of runs and the table of one run's scores, with the cells and notes that other tables share."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.display import format_count
from engine.evaluation.diagnosis import out_of_patience
from engine.evaluation.metric_registry import FOR_FREE_TEXT, FOR_SEVERAL_ANSWERS, RETRIEVAL_RECALL
from engine.evaluation.trivial import NEVER_ANSWERING
from engine.events import ALL_DATASETS, NO_DECODER, Score
from rqa_console.reports.render.table import COUNT, SCORE, Cell, Column, Table
from rqa_console.reports.render.terminal import STATUS_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.render.text import format_duration, rough_duration
from rqa_console.workspace.forecast import Forecast, TimeEstimate
from rqa_console.workspace.run import Run

OWN_CUT_NOTE = (
    "The data was split by `rqa data fetch`. That split differs from the paper's, "
    "so these scores are not comparable with published ones."
)
SEVERAL_ANSWERS_NOTE = "A question's gold answers are parts of one, so F1 and EM are against all of them together."
ANSWERABILITY_GROUP = "answerability"
"""The group of the has-answer and no-answer columns, which stay together when a wide table is split."""
_DEFAULT_DECODER = "exact"
_MAX_IDS_LISTED = 20


def format_steps(run: Run, estimate: TimeEstimate | None = None) -> str:
    """A run's step and total, such as `120/500`, or the estimated total while the real one is unknown."""
    if run.total_steps:
        return f"{run.step:,}/{run.total_steps:,}"
    return estimated_steps(estimate)


def estimated_steps(estimate: TimeEstimate | None) -> str:
    """A queued run's expected number of steps, such as `~1,200`, or "" if it is unknown."""
    if estimate and estimate.steps:
        return f"~{estimate.steps:,}"
    return ""


def estimated_time(estimate: TimeEstimate | None) -> str:
    """How long a queued run is expected to take, such as `~20m`, or "" if that is unknown."""
    if estimate and estimate.seconds:
        return f"~{rough_duration(estimate.seconds)}"
    return ""


def format_slurm_job(run: Run) -> str:
    """A run's Slurm job and, once it has started, its node. Empty for a local run."""
    if run.node:
        return f"{run.job} on {run.node}"
    return run.job or ""


def format_run_time(run: Run, estimate: TimeEstimate | None = None) -> str:
    """A queued run's estimated time, a running one's time left, or else the time that the run took."""
    if run.status == "queued":
        return estimated_time(estimate)
    if run.status == "running" and run.seconds_left is not None:
        return f"{format_duration(run.seconds_left)} left"
    if run.seconds is not None:
        return format_duration(run.seconds)
    return ""


def answerability_columns(even_if_all_answerable: bool = False) -> list[Column]:
    """Columns for a score's has-answer F1, no-answer F1 and share of abstentions.

    Their cells are empty where every question has an answer, unless `even_if_all_answerable` is set.
    """
    columns = [
        Column("Has-answer F1", SCORE, group=ANSWERABILITY_GROUP, key="has_answer_f1"),
        Column("No-answer F1", SCORE, group=ANSWERABILITY_GROUP, key="no_answer_f1"),
        Column("Abstained %", ".1f", group=ANSWERABILITY_GROUP, key="abstained"),
    ]
    if even_if_all_answerable:
        return columns
    # `of` passes each score through this function first, and None gives an empty cell.
    return [column.of(lambda score: score if _has_unanswerable(score) else None) for column in columns]


def describe_answerability(score: Mapping[str, Any]) -> str:
    """A score's has-answer and no-answer F1 as a phrase, or "" if every question has an answer."""
    if not _has_unanswerable(score):
        return ""
    parts = []
    if score["has_answer_f1"] is not None:
        parts.append(f"has answer {score['has_answer_f1']:.2f}")
    parts.append(f"no answer {score['no_answer_f1']:.2f}")
    parts.append(f"abstained {score['abstained']:.0f}%")
    return f"{', '.join(parts)}; never answering {score['never_f1']:.2f}"


def _has_unanswerable(score: Mapping[str, Any]) -> bool:
    """Whether any of the scored questions has no answer. The F1 of never answering is their share."""
    return bool(score.get("never_f1"))


def never_notes(never_f1: float | None, where: str = "") -> list[str]:
    """A note on what never answering would score, if that is above 0. `where` is a suffix such as " on val"."""
    if not never_f1:
        return []
    return [f"Never answering would score {never_f1:.2f}{where}."]


def trivial_baseline_notes(score: Mapping[str, Any], where: str = "") -> list[str]:
    """A note with the F1 of the best trivial baseline, such as copying each passage's first five words as the answer.

    There is none if the best baseline is never to answer. `where` is a suffix such as " on val".
    """
    system = score.get("trivial_system")
    if not system or system == NEVER_ANSWERING:
        return []
    return [f"Copying {system} would score {score['trivial_f1']:.2f}{where}."]


def warning_kinds(runs: Sequence[Run]) -> str:
    """The distinct kinds of warning that the runs have, as the text of a cell."""
    kinds = [warning["kind"].replace("_", " ") for run in runs for warning in run.warnings]
    return ", ".join(dict.fromkeys(kinds))


def warning_notes(runs: Sequence[Run]) -> list[str]:
    """A note for each kind of warning, with the first run's message and the ids of the other runs that have it."""
    messages_by_kind: dict[str, dict[int, str]] = {}
    for run in runs:
        for warning in run.warnings:
            messages_by_kind.setdefault(warning["kind"], {})[run.id] = f"{run.title}: {warning['message']}"

    notes = []
    for message_by_run in messages_by_kind.values():
        first_id, *other_ids = message_by_run
        note = message_by_run[first_id]
        if other_ids:
            note += f" The same kind of warning applies to {_list_runs(other_ids)}."
        notes.append(note)
    return notes


def _list_runs(ids: Sequence[int]) -> str:
    """Run ids as a phrase, such as "run 3" or "runs 3, 4". A long list is cut short."""
    noun = "run" if len(ids) == 1 else "runs"
    phrase = f"{noun} {', '.join(map(str, ids[:_MAX_IDS_LISTED]))}"
    if len(ids) > _MAX_IDS_LISTED:
        phrase += f" and {len(ids) - _MAX_IDS_LISTED:,} more"
    return phrase


def runs_table(runs: Sequence[Run], forecast: Forecast | None = None) -> Table:
    """The table of `rqa ls`, with a row for each run. A `forecast` adds estimates for the queued ones."""
    estimates = forecast.queued if forecast else {}
    # A table that is too wide is split between groups. The columns of group None repeat in every part.
    columns = [
        Column("Id", "d", group=None, cell=lambda run: run.id),
        Column("Name", wraps=True, group=None, cell=lambda run: run.name),
        Column("Recipe", cell=lambda run: run.recipe),
        Column("From", cell=lambda run: ",".join(map(str, run.parents))),
        Column(STATUS_COLUMN, cell=lambda run: run.status),
        Column("Step", "", cell=lambda run: format_steps(run, estimates.get(run.id))),
        Column("F1", SCORE, group="scores", cell=lambda run: run.f1),
        Column("EM", SCORE, group="scores", cell=lambda run: run.em),
        Column("Scored on", wraps=True, group="scores", cell=_scored_on),
        Column("Test F1", SCORE, group="test", cell=_separate_test_f1),
        Column("Tested on", wraps=True, group="test", cell=_tested_on),
        # These columns read keys such as "has_answer_f1" from a dict, and `vars(run)` has the same keys.
        *(column.of(vars) for column in answerability_columns()),
        Column(WARNINGS_COLUMN, wraps=True, cell=lambda run: warning_kinds([run])),
        Column("Time", "", cell=lambda run: format_run_time(run, estimates.get(run.id))),
        Column("Job", "", cell=lambda run: run.job),
        Column("Node", cell=lambda run: run.node),
        Column("Tags", wraps=True, cell=lambda run: ", ".join(run.tags)),
    ]
    notes = [*_status_notes(runs), *warning_notes(runs), *_forecast_notes(runs, forecast), *_comparability_notes(runs)]
    return Table.of("", columns, runs, notes).without_empty_columns()


def _scored_on(run: Run) -> Cell:
    """The data on which a run's F1 and EM were measured, or None if it has no F1 yet."""
    if run.f1 is None:
        return None
    scored_on = run.scored_on
    return str(scored_on) if scored_on else None


def _separate_test_f1(run: Run) -> float | None:
    """A run's test F1, or None if its main F1 is already the one on the test data."""
    if run.test_f1 is None or run.scored_on == run.tested_on:
        return None
    return run.test_f1


def _tested_on(run: Run) -> Cell:
    """The name of a run's test data, if its test F1 has a column of its own."""
    if _separate_test_f1(run) is None:
        return None
    return str(run.tested_on).removeprefix("test: ")


def _status_notes(runs: Sequence[Run]) -> list[str]:
    """Notes on why runs failed, wait or stopped early. They go under the table, where sentences have room."""
    ids_by_reason: dict[str, list[int]] = {}
    for run in runs:
        reason = run.error
        # The activity says what a queued run waits for, or for how long a running one has shown no sign of life.
        if not reason and (run.status == "queued" or run.is_silent):
            reason = run.activity
        if reason:
            ids_by_reason.setdefault(f"{run.status}: {reason.splitlines()[0]}", []).append(run.id)
    notes = [f"{_list_runs(ids).capitalize()} {reason}" for reason, ids in ids_by_reason.items()]

    early_ids = [run.id for run in runs if run.stopped_early]
    if early_ids:
        notes.append(f"{_list_runs(early_ids).capitalize()} stopped early, because the val score stopped improving.")
    return notes


def _forecast_notes(runs: Sequence[Run], forecast: Forecast | None) -> list[str]:
    """A note that explains the estimates and says when the queue ends, if any of the runs has an estimate."""
    if not forecast or not any(run.id in forecast.queued for run in runs):
        return []
    if forecast.seconds:
        return [f"~ marks an estimate. What is queued now ends in about {rough_duration(forecast.seconds)}."]
    return ["~ marks an estimate. Times can be estimated once a run of the same model has been timed."]


def _comparability_notes(runs: Sequence[Run]) -> list[str]:
    """Notes for runs whose scores come from different decoders, or from different languages' scoring rules."""
    notes = []
    for field in ("decoder", "language"):
        values = {run.spec[field] for run in runs if run.f1 is not None and field in run.spec}
        if len(values) > 1:
            notes.append(f"These runs use different {field}s, so their scores are not comparable.")
    return notes


def scores_table(run: Run, on_screen: bool = False) -> Table:
    """A finished run's scores, with a row for each split and data set, and an F1 and EM column for each decoder.

    A decoder is a rule for turning logits into an answer. With `on_screen`, only the run's own is shown, unless the
    data is a benchmark's, whose published scores come from the decoder named `course`.
    """
    decoders = list(dict.fromkeys(score["decoder"] for score in run.results))  # The run's own comes first.
    if on_screen and not run.is_on_the_benchmark:
        decoders = decoders[:1]
    scores = [score for score in run.results if score["decoder"] == decoders[0]]
    splits = list(dict.fromkeys(score["split"] for score in scores))
    # Within a split, the score over all its data sets comes last.
    scores.sort(key=lambda score: (splits.index(score["split"]), score["dataset"] == ALL_DATASETS))

    columns = [
        Column("Split", group=None, key="split"),
        Column("Data set", wraps=True, group=None, key="dataset"),
        Column("Questions", COUNT, key="n"),
    ]
    for decoder in decoders:
        columns += _decoder_columns(run, decoder)
    columns += _extra_metric_columns(run, scores)

    notes = [warning["message"] for warning in run.warnings]
    notes += _trivial_baseline_notes(scores)
    notes += _model_selection_notes(run)
    notes += _data_notes(run)
    if run.uses_own_cut:  # rqa split the benchmark's data itself, unlike in the published results.
        notes.append(OWN_CUT_NOTE)
    elif len(decoders) > 1:
        notes.append("Only the `course` decoder's scores are comparable with the benchmark's published ones.")
    return Table.of(f"{run.title}: scores", columns, scores, notes)


def _decoder_columns(run: Run, decoder: str) -> list[Column]:
    """The F1 and EM columns of one decoder, which is a rule for turning logits into an answer.

    A table row names a split and a data set. The columns look up this decoder's score for that pair.
    """
    scores = {(score["split"], score["dataset"]): score for score in run.results if score["decoder"] == decoder}
    columns = []
    for metric in ("F1", "EM"):
        # CSV and JSON always name the decoder, if the run has one. The screen does not name the default one.
        export_title = metric if decoder == NO_DECODER else f"{metric} ({decoder})"
        title = metric if decoder == _DEFAULT_DECODER else export_title
        column = Column(title, SCORE, key=metric.lower(), export_title=export_title)
        columns.append(column.of(lambda row: scores.get((row["split"], row["dataset"]))))
    return columns


def _extra_metric_columns(run: Run, scores: Sequence[Score]) -> list[Column]:
    """Columns for the metrics besides F1 and EM that matter for this run."""

    def other_metrics(score: Score) -> dict[str, float | None] | None:
        return score.get("metrics")

    columns = []
    for metric in (*FOR_SEVERAL_ANSWERS, RETRIEVAL_RECALL):
        if scores and metric.name in scores[0]:
            columns.append(Column(metric.title, SCORE, key=metric.name))
    best_by = run.spec.get("best_by")  # The metric by which the run selects its best weights.
    if scores and isinstance(best_by, str) and best_by in scores[0].get("metrics", {}).keys() - scores[0].keys():
        columns.append(Column(best_by, SCORE, key=best_by).of(other_metrics))
    if any(map(_has_unanswerable, scores)):
        columns += answerability_columns()
    if run.decoder == NO_DECODER:  # The system is not a span reader, so its answers may be free text.
        for metric in FOR_FREE_TEXT:
            columns.append(Column(metric.title, SCORE, group="free text", key=metric.name).of(other_metrics))
    return columns


def _trivial_baseline_notes(scores: Sequence[Score]) -> list[str]:
    """Notes on what systems that ignore the question would score on each split."""
    notes = []
    for score in scores:
        covers_whole_split = score["dataset"] == ALL_DATASETS
        if covers_whole_split:
            where = f" on {score['split']}"
            notes += never_notes(score.get("never_f1"), where)
            notes += trivial_baseline_notes(score, where)
    return notes


def _model_selection_notes(run: Run) -> list[str]:
    """Notes on early stopping, and on weights that were selected by their val score."""
    notes = []
    patience = run.spec.get("patience")
    if run.stopped_early and patience:
        notes.append(out_of_patience(run.step, run.total_steps or 0, patience))
    if run.chose_weights:
        notes.append(
            f"The weights of step {run.kept_step:,} were selected on the val questions, so the val score is optimistic."
        )
    return notes


def _data_notes(run: Run) -> list[str]:
    """Notes on how a run's questions were scored and chosen, and how they were kept apart from its training data."""
    spec = run.spec
    notes = []
    if spec.get("language"):
        notes.append(f"Answers are scored by the rule for the language {spec['language']}.")
    if run.has_several_answers:
        notes.append(SEVERAL_ANSWERS_NOTE)
    if run.uses_retrieval:
        windows = format_count(spec["top_windows"], "best-ranked window") if spec["top_windows"] else "windows"
        source = "all the data's documents" if spec["collection"] else "its own passage"
        notes.append(
            f"Each question read the {windows} of {source}. Retrieval recall is how often they held its answer."
        )

    # What stays whole when the data is split: a passage, or the document that this data column names.
    group = spec.get("group", "passage")
    units = "passages" if group == "passage" else f"documents (by {group})"
    if spec.get("folds"):
        notes.append(f"val is fold {spec['fold']} of {spec['folds']}, whose {units} were left out of training.")
    elif spec.get("holdout"):
        notes.append(f"val is the held-out part of the data, whose {units} were left out of training.")
    if run.excluded_from_training:
        questions = format_count(run.excluded_from_training, "question")
        notes.append(f"Left out of training: {questions} on passages of the val or test data.")

    if spec["limit"]:
        notes.append(f"At most {spec['limit']:,} questions of each data set were used.")
    return notes
