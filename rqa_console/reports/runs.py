"""The list of runs, and one run's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.evaluation.diagnosis import out_of_patience
from engine.evaluation.metric_registry import FOR_FREE_TEXT
from engine.evaluation.trivial import NEVER_ANSWERING
from engine.events import NO_DECODER, POOLED
from rqa_console.reports.render.table import COUNT, SCORE, Cell, Column, Table
from rqa_console.reports.render.terminal import STATUS_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.render.text import counted, duration, rough_duration
from rqa_console.workspace.pace import Forecast, TimeEstimate
from rqa_console.workspace.views import Run, RunState

_MAX_IDS = 20
OWN_CUT_NOTE = (
    "The data was cut by `rqa data fetch`. It differs from the paper's, so scores cannot be set against published ones."
)


def steps(run: RunState, estimate: TimeEstimate | None = None) -> str:
    return f"{run.step:,}/{run.total_steps:,}" if run.total_steps else estimated_steps(estimate)


def estimated_steps(estimate: TimeEstimate | None) -> str:
    return f"~{estimate.steps:,}" if estimate and estimate.steps else ""


def estimated_time(estimate: TimeEstimate | None) -> str:
    return f"~{rough_duration(estimate.seconds)}" if estimate and estimate.seconds else ""


def placement(run: RunState) -> str:
    return f"{run.job} on {run.node}" if run.node else run.job or ""


def timing(run: RunState, estimate: TimeEstimate | None = None) -> str:
    if run.status == "queued":
        return estimated_time(estimate)
    if run.status == "running" and run.seconds_left is not None:
        return f"{duration(run.seconds_left)} left"
    return duration(run.seconds) if run.seconds is not None else ""


def half_columns(even_if_all_answerable: bool = False) -> list[Column]:
    """Their items are scores. They are empty for data in which every question has an answer."""
    columns = [
        Column("Has-answer F1", SCORE, group="halves", key="has_answer_f1"),
        Column("No-answer F1", SCORE, group="halves", key="no_answer_f1"),
        Column("Abstained %", ".1f", group="halves", key="abstained"),
    ]
    if even_if_all_answerable:
        return columns
    return [column.of(lambda score: score if score.get("never_f1") else None) for column in columns]


def half_cells(score: Mapping[str, Any]) -> list[Cell]:
    return [column.cell_of(score) for column in half_columns()]


def free_text_columns() -> list[Column]:
    """Their items are scores."""
    columns = [Column(metric.title, SCORE, group="free text", key=metric.name) for metric in FOR_FREE_TEXT]
    return [column.of(lambda score: score.get("metrics")) for column in columns]


def halves_in_words(score: Mapping[str, Any]) -> str:
    if not score.get("never_f1"):
        return ""
    has_answer = "" if score["has_answer_f1"] is None else f"has answer {score['has_answer_f1']:.2f}, "
    return (
        has_answer
        + "no answer {no_answer_f1:.2f}, abstained {abstained:.0f}%; never answering {never_f1:.2f}".format_map(score)
    )


def never_notes(never_f1: float | None, where: str = "") -> list[str]:
    return [f"Never answering would score {never_f1:.2f}{where}."] if never_f1 else []


def copying_notes(score: Mapping[str, Any], where: str = "") -> list[str]:
    """The best trivial system's score, if that system copies from the passage. `never_notes` covers the other."""
    system = score.get("trivial_system")
    if not system or system == NEVER_ANSWERING:
        return []
    return [f"Copying {system} would score {score['trivial_f1']:.2f}{where}."]


def warning_kinds(runs: Sequence[RunState]) -> str:
    return ", ".join(dict.fromkeys(warning["kind"].replace("_", " ") for run in runs for warning in run.warnings))


def warning_notes(runs: Sequence[RunState]) -> list[str]:
    """For each kind of warning, the runs that have it, and the first one's message."""
    kinds: dict[str, dict[int, str]] = {}
    for run in runs:
        for warning in run.warnings:
            kinds.setdefault(warning["kind"], {})[run.id] = f"{run.title}: {warning['message']}"
    notes = []
    for messages in kinds.values():
        first, *others = messages
        notes.append(messages[first] + f" The same kind of warning holds for {_some(others)}." * bool(others))
    return notes


def runs_table(runs: Sequence[Run], forecast: Forecast | None = None) -> Table:
    estimates = forecast.queued if forecast else {}
    columns = [
        Column("Id", "d", group=None),
        Column("Name", wraps=True, group=None),
        Column("Recipe"),
        Column("From"),
        Column(STATUS_COLUMN),
        Column("Step", ""),
        Column("F1", SCORE, group="scores"),
        Column("EM", SCORE, group="scores"),
        Column("Scored on", wraps=True, group="scores"),
        Column("Test F1", SCORE, group="test"),
        Column("Tested on", wraps=True, group="test"),
        *half_columns(),
        Column(WARNINGS_COLUMN, wraps=True),
        Column("Time", ""),
        Column("Job", ""),
        Column("Node"),
        Column("Tags", wraps=True),
    ]
    rows: list[list[Cell]] = [
        [
            *(run.id, run.name, run.recipe, ",".join(map(str, run.parents)), run.status),
            *(
                steps(run, estimates.get(run.id)),
                run.f1,
                run.em,
                *_score_sources(run),
                *half_cells(vars(run)),
                warning_kinds([run]),
                timing(run, estimates.get(run.id)),
                run.job,
                run.node,
                ", ".join(run.tags),
            ),
        ]
        for run in runs
    ]
    # Reasons are sentences, so they go under the table, where they have the terminal's whole width.
    reasons: dict[str, list[int]] = {}
    for run in runs:
        if reason := run.error or ((run.status == "queued" or run.is_silent) and run.activity):
            reasons.setdefault(f"{run.status}: {reason.splitlines()[0]}", []).append(run.id)
    notes = [f"{_some(ids)} {reason}" for reason, ids in reasons.items()]
    if early := [run.id for run in runs if run.stopped_early]:
        notes.append(f"{_some(early)} stopped early, for want of a new best.")
    notes += warning_notes(runs)
    if forecast and any(run.id in estimates for run in runs):
        known = f"What is queued now ends in about {rough_duration(forecast.seconds or 0)}."
        notes.append(f"~ marks an estimate. {known if forecast.seconds else 'A time needs a run of the same model.'}")
    for field in ("decoder", "language"):
        if len({run.spec[field] for run in runs if run.f1 is not None and field in run.spec}) > 1:
            notes.append(f"These runs use different {field}s, so their scores are not comparable.")
    return Table("", columns, rows, notes).without_empty_columns()


def _score_sources(run: Run) -> list[Cell]:
    """What its F1 is of and, where that is val data, its test F1 and what that is of."""
    scored_on = str(run.scored_on) if run.scored_on and run.f1 is not None else None
    if run.test_f1 is None or run.scored_on == run.tested_on:
        return [scored_on, None, None]
    return [scored_on, run.test_f1, str(run.tested_on).removeprefix("test: ")]


def _some(ids: Sequence[int]) -> str:
    return ", ".join(map(str, ids[:_MAX_IDS])) + f" and {len(ids) - _MAX_IDS:,} more" * (len(ids) > _MAX_IDS)


def scores_table(run: Run, on_screen: bool = False) -> Table:
    """On screen, the course decoder is shown only where there are published scores to set it against."""
    decoders = list(dict.fromkeys(score["decoder"] for score in run.results))
    decoders = decoders[:1] if on_screen and not run.is_on_the_benchmark else decoders
    by_place = {(score["split"], score["dataset"], score["decoder"]): score for score in run.results}
    own = [score for score in run.results if score["decoder"] == decoders[0]]
    splits = list(dict.fromkeys(score["split"] for score in own))
    own.sort(key=lambda score: (splits.index(score["split"]), score["dataset"] == POOLED))

    def by_decoder(metric: str, decoder: str) -> Column:
        title = metric if decoder == NO_DECODER else f"{metric} ({decoder})"
        column = Column(title, SCORE, key=metric.lower())
        return column.of(lambda score: by_place.get((score["split"], score["dataset"], decoder)))

    columns = [Column("Split", group=None, key="split"), Column("Data set", wraps=True, group=None, key="dataset")]
    columns.append(Column("Questions", COUNT, key="n"))
    columns += [by_decoder(metric, decoder) for decoder in decoders for metric in ("F1", "EM")]
    best_by = run.spec.get("best_by")
    if own and best_by in own[0].get("metrics", {}):
        columns.append(Column(best_by, SCORE, key=best_by).of(lambda score: score.get("metrics")))
    if any(score.get("never_f1") for score in own):
        columns += half_columns()
    if run.decoder == NO_DECODER:
        columns += free_text_columns()
    notes = [warning["message"] for warning in run.warnings]
    for (split, dataset, decoder), score in by_place.items():
        if (dataset, decoder) == (POOLED, decoders[0]):
            notes += never_notes(score.get("never_f1"), f" on {split}")
            notes += copying_notes(score, f" on {split}")
    if run.stopped_early and (patience := run.spec.get("patience")):
        notes.append(out_of_patience(run.step, run.total_steps or 0, patience))
    if run.chose_weights:
        notes.append(f"The weights (step {run.kept_step:,}) were chosen on the val questions, which flatters val.")
    if language := run.spec.get("language"):
        notes.append(f"Answers are scored by the rule for the language {language}.")
    notes += _partition_notes(run)
    if limit := run.spec["limit"]:
        notes.append(f"At most {limit:,} questions of each data set were used.")
    if run.uses_own_cut:
        notes.append(OWN_CUT_NOTE)
    elif len(decoders) > 1:
        notes.append("Set only the course decoder's scores against published ones.")
    return Table.of(f"{run.title}: scores", columns, own, notes)


def _partition_notes(run: Run) -> list[str]:
    """How its val data was kept apart from the training data."""
    spec = run.spec
    units = "passages" if spec.get("group", "passage") == "passage" else f"documents (by {spec['group']})"
    notes = []
    if spec.get("folds"):
        notes.append(f"val is fold {spec['fold']} of {spec['folds']}, whose {units} were left out of training.")
    elif spec.get("holdout"):
        notes.append(f"val is the held-out part of the data, whose {units} were left out of training.")
    if run.excluded_from_training:
        questions = counted(run.excluded_from_training, "question")
        notes.append(f"Left out of training: {questions} on passages of the val or test data.")
    return notes
