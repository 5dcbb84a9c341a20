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
    for other in (run for run in runs if run.spec.get("language") != runs[0].spec.get("language")):
        first, second = (
            f"{run.title} is scored by {metric_name(run.spec.get('language'))}" for run in (runs[0], other)
        )
        raise InputError(
            f"{first}, and r{second[1:]}, so they cannot be compared.",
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
        return Graded(run, chosen, splits, chosen_on(run.id))

    return list(map(graded, runs))
