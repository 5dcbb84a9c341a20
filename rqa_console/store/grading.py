"""Reading runs' per-question scores, for a comparison."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from engine.data.examples import Example
from engine.errors import InputError
from engine.evaluation.languages import metric_name
from engine.evaluation.metric_registry import EM, F1, FOR_FREE_TEXT, Metric
from engine.evaluation.mistakes import KINDS
from engine.events import NO_DECODER
from engine.gc_pause import gc_paused
from engine.systems.base import Prediction
from rqa_console.analysis.intervals import Floats
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.run_scores import RunScores, SplitScores
from rqa_console.store import queries
from rqa_console.store.database import Store
from rqa_console.workspace.answers import Answer, ScoredQuestion
from rqa_console.workspace.views import Run

_NUMBER_OF_KIND = {kind: number for number, kind in enumerate([None, *KINDS], -1)}


@gc_paused()
def read_run_scores(
    store: Store,
    runs: Sequence[Run],
    lineages: Lineages,
    split: str | None = None,
    decoder: str | None = None,
    metric: Metric = F1,
    winners: Mapping[int, Sequence[int]] | None = None,
) -> list[RunScores]:
    """Each run by its own decoder, unless one is given. `winners` are more runs whose val data chose its settings."""
    _check_same_rule(runs)
    computed = _metrics_to_compute(runs, metric)
    ids_by_uuid = queries.ids_by_uuid(store)
    read_questions: list[tuple[object, list[ScoredQuestion]]] = []

    @cache
    def val_questions(run_id: int) -> frozenset[str]:
        return queries.question_keys(store, run_id, "val", lineages.runs[run_id].decoder)

    @cache
    def chosen_on(run_id: int) -> frozenset[str]:
        """The stored flags outlast the ancestors. Runs from before 0.3 have none, so the ancestors are asked too."""
        run = lineages.runs.get(run_id)
        if run is None:
            return frozenset()
        study = run.record.study
        judges = [ids_by_uuid.get(uuid, 0) for uuid in (study.chosen_by if study else ())]
        judges += (winners or {}).get(run_id, ())
        if run.chose_weights or (study and study.trial):
            judges.append(run_id)
        own = [val_questions(judge) for judge in judges if judge in lineages.runs]
        inherited = [chosen_on(source.id) for source in lineages.sources(run) if isinstance(source, Run)]
        return frozenset().union(*own, *inherited)

    def split_scores(run: Run, name: str, own_decoder: str) -> SplitScores:
        columns = queries.prediction_columns(store, run.id, name, own_decoder)
        if not columns["key"]:
            raise InputError(f"{run.title} has scores, but not the answers behind them. `rqa doctor` may say why.")
        # Runs mostly have the same questions, which then are read once. A probe keeps the keys, but not the texts.
        asked = [run.spec.get("probe"), columns["key"], columns["dataset"], columns["columns"]]
        questions = next((known for same, known in read_questions if same == asked), None)
        if questions is None:
            questions = queries.questions(store, run.id, name, own_decoder, columns)
            read_questions.append((asked, questions))

        ones = np.ones(len(questions))
        metrics = {stored.name: (np.array(columns[stored.name], dtype=float), ones) for stored in (F1, EM)}
        if computed:
            answers = queries.answers(store, run.id, name, own_decoder)
            metrics |= _computed(computed, answers, run.spec.get("language"))
        flags = {flag: np.array(columns[flag], dtype=bool) for flag in ("abstained", "trained_on", "chosen_on")}
        mistakes = np.array([_NUMBER_OF_KIND[kind] for kind in columns["mistake"]])
        tuned_on = chosen_on(run.id)
        if tuned_on:
            flags["chosen_on"] |= np.array([question.key.rstrip("+") in tuned_on for question in questions])
        return SplitScores(questions, metrics, mistakes, **flags)

    found = []
    for run in runs:
        own_decoder = run.decoder_for(decoder)
        names = run.scored_splits(split, own_decoder)
        if run.spec.get("leave_out"):
            # The run is there to be judged on that data set, and not on the others in its val data.
            names = names[:1]
        splits = {name: split_scores(run, name, own_decoder) for name in names}
        found.append(RunScores(run, own_decoder, splits, lineages.method_key(run), lineages.training(run)))
    return found


def _metrics_to_compute(runs: Sequence[Run], metric: Metric) -> list[Metric]:
    """F1 and EM are stored with each answer. Any other is computed from its text, so a new one serves old runs too."""
    wanted = [metric]
    if metric in FOR_FREE_TEXT or any(run.decoder == NO_DECODER for run in runs):
        wanted += FOR_FREE_TEXT
    return [one for one in dict.fromkeys(wanted) if one not in (F1, EM)]


def _computed(
    metrics: Sequence[Metric], answers: Sequence[Answer], language: str | None
) -> dict[str, tuple[Floats, Floats]]:
    predictions = [Prediction(answer.text, answer.start, is_missing=answer.mistake == "missing") for answer in answers]
    examples = [
        Example(answer.id, answer.question, answer.passage, tuple(answer.gold), columns=tuple(answer.columns.items()))
        for answer in answers
    ]
    found = {}
    for metric in metrics:
        scores, weights = metric.per_question(predictions, examples, language)
        found[metric.name] = np.array(scores), np.array(weights)
    return found


def _check_same_rule(runs: Sequence[Run]) -> None:
    for other in runs:
        if _scoring_rule(other) != _scoring_rule(runs[0]):
            raise InputError(
                f"{runs[0].title} is scored by {_scoring_rule(runs[0])}, and run {other.id} ({other.name}) is scored "
                f"by {_scoring_rule(other)}, so they cannot be compared.",
                "`rqa run eval --from RUN --val DATA --language CODE` scores a run again, and `rqa score` a file.",
            )


def _scoring_rule(run: Run) -> str:
    language = run.spec.get("language")
    if language == "ko" and "preset" not in run.spec:
        return "rqa 0.2's rule for Korean"
    return metric_name(language)
