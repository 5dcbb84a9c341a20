"""Which runs the table shows, and in what order."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rqa_console.workspace.views import ListedRun

FAMILY = "Family"
_STATUS_ORDER = ("running", "queued", "failed", "interrupted", "cancelled", "done")
_MAX_INDENT = 6

# Each gives a key that puts first what one would look for first, or None for a run that goes last either way.
ORDERS: dict[str, Callable[[ListedRun], Any]] = {
    "Id": lambda run: -run.id,
    "Name": lambda run: run.name.casefold(),
    "Recipe": lambda run: run.recipe,
    "Status": lambda run: _STATUS_ORDER.index(run.status),
    "Progress": lambda run: -run.step / run.total_steps if run.total_steps else None,
    "Time": lambda run: -run.seconds if run.seconds is not None and run.ended else None,
    "F1": lambda run: None if run.f1 is None else -run.f1,
    "EM": lambda run: None if run.em is None else -run.em,
    "Loss": lambda run: run.loss,
    "Study": lambda run: run.study,
}


class Placed(NamedTuple):
    id: int
    branch: str = ""
    """The lines that lead to it from its parent."""


@dataclass(frozen=True)
class Arrangement:
    order: str = FAMILY
    reverse: bool = False
    words: str = ""

    def apply(self, runs: Mapping[int, ListedRun]) -> list[Placed]:
        words = self.words.casefold().split()
        kept = [runs[run_id] for run_id in sorted(runs, reverse=True) if not words or _matches(runs[run_id], words)]
        if self.order == FAMILY:
            return _as_families(kept, self.reverse)
        keys = {run.id: ORDERS[self.order](run) for run in kept}
        known = sorted((run for run in keys if keys[run] is not None), key=keys.__getitem__, reverse=self.reverse)
        return [*map(Placed, known), *(Placed(run) for run in keys if keys[run] is None)]


def _matches(run: ListedRun, words: Sequence[str]) -> bool:
    text = " ".join([str(run.id), run.name, run.recipe, run.status, run.study or "", run.note, *run.tags]).casefold()
    return all(word in text for word in words)


def _as_families(newest_first: Sequence[ListedRun], reverse: bool) -> list[Placed]:
    """Each run under its first parent. The family with the newest run comes first."""
    latest = {run.id: run.id for run in newest_first}
    children: dict[int | None, list[int]] = defaultdict(list)
    for run in newest_first:
        parent = next((parent for parent in run.parents if parent in latest and parent < run.id), None)
        children[parent].append(run.id)
        if parent:
            latest[parent] = max(latest[parent], latest[run.id])
    placed = []
    stack = [(run, "", "") for run in sorted(children[None], key=latest.__getitem__, reverse=reverse)]
    while stack:
        run_id, branch, indent = stack.pop()
        placed.append(Placed(run_id, branch))
        if run_id in children:
            last, *others = sorted(children[run_id], key=latest.__getitem__, reverse=reverse)
            indent = indent[-2 * _MAX_INDENT :]
            stack += [(last, f"{indent}└ ", f"{indent}  "), *((run, f"{indent}├ ", f"{indent}│ ") for run in others)]
    return placed
