"""Reading runs' per-question scores, for a comparison."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import get_args

from engine.errors import InputError
from engine.spec import Decoder
from rqa_console.store import queries
from rqa_console.store.database import Store
from rqa_console.workspace.views import Graded, Run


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
    ids_by_uuid = queries.ids_by_uuid(store)

    @cache
    def val_questions(run_id: int) -> frozenset[str]:
        return frozenset(queries.grades(store, run_id, "val", everything[run_id].spec["decoder"]))

    @cache
    def chosen_on(run_id: int) -> frozenset[str]:
        if (run := everything.get(run_id)) is None:
            return frozenset()
        judges = [ids_by_uuid.get(uuid, 0) for uuid in (run.record.study.chosen_by if run.record.study else ())]
        judges += [*(winners or {}).get(run_id, ()), *([run_id] if run.chose_weights else ())]
        questions = [val_questions(judge) for judge in judges if judge in everything]
        return frozenset().union(*questions, *map(chosen_on, run.parents))

    def graded(run: Run) -> Graded:
        splits = {name: queries.grades(store, run.id, name, chosen) for name in scored_splits(run, split, chosen)}
        return Graded(run, chosen, splits, chosen_on(run.id))

    return list(map(graded, runs))


def scored_splits(run: Run, split: str | None, decoder: str) -> list[str]:
    """Test comes first. Refuses a run that lacks what is asked for."""
    if split not in (None, "val", "test"):
        raise InputError(f"There is no split {split!r}. Choose val or test.")
    if decoder not in get_args(Decoder):
        raise InputError(f"There is no decoder {decoder!r}. Choose one of: {', '.join(get_args(Decoder))}.")
    if not run.results:
        why = "it has no val or test data" if run.status == "done" else f"its status is {run.status}"
        raise InputError(f"{run.title} has no scores: {why}.")
    splits = sorted({score["split"] for score in run.results if score["decoder"] == decoder})
    if not splits:
        raise InputError(
            f"{run.title} has no {decoder} scores. `rqa run eval --from {run.id} --decoder {decoder}` makes them."
        )
    if split and split not in splits:
        raise InputError(f"{run.title} has no {split} data. Leave out --split to match questions by content.")
    return [split] if split else splits
