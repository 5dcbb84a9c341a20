"""A search's cells. A trial stays undecided until the trials that it learns from have finished."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from engine.errors import InputError
from rqa_console.studies.planned_runs import UNDECIDED, BestOf, PlannedRun, RunOutcomes, SeedGroup
from rqa_console.studies.sampler import Sampler, Usability
from rqa_console.studies.search import SearchKeys, Settings, Space, combinations

Maker = Callable[[Mapping[str, Any]], PlannedRun]
"""From the searched fields' values to the cell of one seed and fold. Raises an InputError if they are impossible."""


def trials_of(
    keys: SearchKeys, space: Space, makers: Sequence[Maker], outcomes: RunOutcomes, allow_repeats: bool
) -> list[SeedGroup]:
    """There are fewer than `keys.trials` if the space has fewer possible settings that give different runs."""
    made: list[list[PlannedRun]] = []
    fingerprints: set[str] = set()

    def accept(settings: Settings) -> Usability:
        try:
            cells = [make(settings) for make in makers]
        except InputError:
            return "impossible"
        # By fingerprint, since settings that differ only in a field with no effect are the same run too.
        if cells[0].fingerprint in fingerprints and not allow_repeats:
            return "repeated"
        fingerprints.add(cells[0].fingerprint)
        made.append(cells)
        return "new"

    sampler = Sampler(keys, space)
    trials: list[SeedGroup] = []
    told = 0
    count = keys.trials if allow_repeats else int(min(keys.trials, combinations(space)))
    for index in range(count):
        learns_from = sampler.results_needed(index)
        contest = BestOf(trials[:learns_from], outcomes, keys.metric or "") if learns_from else None
        if contest and contest.winner is None:
            cells = made[0]  # They stand in until its settings are known.
        else:
            while contest and told < learns_from:
                merit = contest.merits[told]
                sampler.tell(told, merit.as_number if merit else 0.0)
                told += 1
            if not sampler.draw(accept):
                break
            cells = made[-1]
        trials.append([_as_trial(cell, index + 1, space, contest) for cell in cells])
    return trials


def first_possible(makers: Sequence[Maker], candidates: Iterable[Settings]) -> list[PlannedRun]:
    """The cells of the first candidate that suits every maker. If none does, it raises the first one's error."""
    errors = []
    for settings in candidates:
        try:
            return [make(settings) for make in makers]
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _as_trial(cell: PlannedRun, number: int, space: Space, contest: BestOf | None) -> PlannedRun:
    labels = {f"parent.{name}" if name == "trial" else name: value for name, value in cell.labels.items()}
    settings = {field: UNDECIDED if contest and not contest.winner else labels[field] for field in space}
    return replace(
        cell,
        labels={name: value for name, value in labels.items() if name not in space} | {"trial": number, **settings},
        contests=cell.contests.union([contest] if contest else []),
        chosen=cell.chosen.union(space),
        repeats=False,
        trial=number,
    )
