"""A search's cells. A trial stays undecided until the trials that it learns from have finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rqa_console.studies.cells import UNDECIDED, Cell, Contest, Entry, Outcomes
from rqa_console.studies.search import Sampler, SearchKeys, Space

Maker = Callable[[Mapping[str, Any]], Cell]
"""From the searched fields' values to the cell of one seed and fold."""


def trials_of(keys: SearchKeys, space: Space, makers: Sequence[Maker], outcomes: Outcomes) -> list[Entry]:
    sampler, trials, told = Sampler(keys, space), list[Entry](), 0
    for index in range(keys.trials):
        later = index - len(sampler.first)
        learns_from = index - later % keys.at_once if later >= 0 and keys.sampler == "tpe" else 0
        contest = Contest(trials[:learns_from], outcomes, keys.metric or "") if learns_from else None
        is_decided = not contest or contest.winner is not None
        while contest and is_decided and told < learns_from:
            merit = contest.merits[told]
            sampler.tell(told, merit.as_number if merit else 0.0)
            told += 1
        settings = sampler.ask() if is_decided else sampler.first[0]
        trials.append([_as_trial(make(settings), index + 1, space, contest) for make in makers])
    return trials


def _as_trial(cell: Cell, number: int, space: Space, contest: Contest | None) -> Cell:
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
