"""Reading runs' per-question scores, for a comparison."""

from collections.abc import Mapping, Sequence
from functools import cache

from engine.errors import InputError
from engine.evaluation.languages import metric_name
from rqa_console.store import queries
from rqa_console.store.database import Store
from rqa_console.workspace.answers import Graded
from rqa_console.workspace.views import Run


def graded_runs(
    store: Store,
    runs: Sequence[Run],
    everything: Mapping[int, Run],
    split: str | None = None,
    decoder: str | None = None,
    winners: Mapping[int, Sequence[int]] | None = None,
) -> list[Graded]:
    """Every run stores `course`, so that is the decoder where their own differ. `winners` adds to `chosen_by`."""
    own = {run.spec["decoder"] for run in runs}
    chosen = decoder or (own.pop() if len(own) == 1 else "course")
    for other in runs:
        if _scoring_rule(other) != _scoring_rule(runs[0]):
            raise InputError(
                f"{runs[0].title} is scored by {_scoring_rule(runs[0])}, and run {other.id} ({other.name}) is scored "
                f"by {_scoring_rule(other)}, so they cannot be compared.",
                "`rqa run eval --from RUN --val DATA --language CODE` scores a run again.",
            )
    ids_by_uuid = queries.ids_by_uuid(store)

    @cache
    def val_questions(run_id: int) -> frozenset[str]:
        return frozenset(queries.grades(store, run_id, "val", everything[run_id].spec["decoder"]))

    @cache
    def chosen_on(run_id: int) -> frozenset[str]:
        if (run := everything.get(run_id)) is None:
            return frozenset()
        judges = [ids_by_uuid.get(uuid, 0) for uuid in (run.record.study.chosen_by if run.record.study else ())]
        is_trial = run.record.study and run.record.study.trial
        judges += [*(winners or {}).get(run_id, ()), *([run_id] if run.chose_weights or is_trial else ())]
        questions = [val_questions(judge) for judge in judges if judge in everything]
        read = (ids_by_uuid.get(one.name, 0) for some in (run.record.inputs or {}).values() for one in some)
        return frozenset().union(*questions, *map(chosen_on, {*run.parents, *read}))

    def graded(run: Run) -> Graded:
        # A run that leaves a data set out is there to be judged on that one, and not on the others in its val data.
        names = run.scored_splits(split, chosen)[: 1 if run.spec.get("leave_out") else None]
        splits = {name: queries.grades(store, run.id, name, chosen) for name in names}
        if not all(splits.values()):
            raise InputError(f"{run.title} has scores, but not the answers behind them. `rqa doctor` may say why.")
        # The stored flags outlast the ancestors. Runs from before 0.3 have none, so the ancestors are asked too.
        tuned_on = chosen_on(run.id) | queries.flagged_questions(store, run.id, "chosen_on")
        return Graded(run, chosen, splits, tuned_on, trained_on=queries.flagged_questions(store, run.id, "trained_on"))

    return list(map(graded, runs))


def _scoring_rule(run: Run) -> str:
    language = run.spec.get("language")
    if language == "ko" and "preset" not in run.spec:
        return "rqa 0.2's rule for Korean"
    return metric_name(language)
