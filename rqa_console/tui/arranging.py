"""Which rows the table of runs shows, and in what order. Whatever runs comes first."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rqa_console.tui.grouping import STATUS_ORDER, Group, batches, repeats
from rqa_console.workspace.run_filter import where
from rqa_console.workspace.scored_on import ScoredOn
from rqa_console.workspace.views import ListedRun

FAMILY = "Family"
_MAX_INDENT = 6
_LARGEST_OPEN_GROUP = 8
_AHEAD_OF_ANY_ID = 1 << 62

# Each gives a key that puts first what one would look for first, or None for a run that goes last either way.
ORDERS: dict[str, Callable[[ListedRun], Any]] = {
    "Id": lambda run: -run.id,
    "Name": lambda run: run.name.casefold(),
    "Recipe": lambda run: run.recipe,
    "Status": lambda run: STATUS_ORDER.index(run.status),
    "Progress": lambda run: -run.step / run.total_steps if run.total_steps else None,
    "Time": lambda run: -run.seconds if run.seconds is not None and run.ended else None,
    "F1": lambda run: None if run.f1 is None else -run.f1,
    "Test F1": lambda run: None if run.test_f1 is None else -run.test_f1,
    "EM": lambda run: None if run.em is None else -run.em,
    "Loss": lambda run: run.loss,
    "Study": lambda run: run.study,
}
# For each order by a score, the questions that the score is of.
_QUESTIONS_OF: dict[str, Callable[[ListedRun], ScoredOn | None]] = {
    "F1": lambda run: run.scored_on,
    "EM": lambda run: run.scored_on,
    "Test F1": lambda run: run.tested_on,
}


class ArrangedRow(NamedTuple):
    """A row: a run, or a group with the run that sums it up."""

    run: ListedRun
    branch: str = ""
    """The lines that lead to it from its parent."""
    group: Group | None = None
    is_open: bool = False

    @property
    def key(self) -> int | str:
        return self.group.key if self.group else self.run.id

    @property
    def runs(self) -> Sequence[ListedRun]:
        """Oldest first."""
        return self.group.runs[::-1] if self.group else [self.run]


@dataclass(frozen=True)
class Arrangement:
    order: str = FAMILY
    reverse: bool = False
    words: str = ""
    grouped: bool = True
    opened: Mapping[str, bool] = field(default_factory=dict)
    """By its key, each group that the user has opened or folded."""

    def apply(self, runs: Mapping[int, ListedRun]) -> list[ArrangedRow]:
        """A filter lists the runs that it finds one by one. A ranking looks across studies and sweeps."""
        kept = where((runs[run_id] for run_id in sorted(runs, reverse=True)), self.words)
        if self.words or not self.grouped:
            return list(self._rows(kept, ""))
        return list(self._rows(batches(kept) if self.order == FAMILY else repeats(kept), ""))

    def _rows(self, members: Sequence[ListedRun | Group], indent: str) -> Iterator[ArrangedRow]:
        groups = {member.summary.id: member for member in members if isinstance(member, Group)}
        runs = [member.summary if isinstance(member, Group) else member for member in members]
        runs.sort(key=lambda run: -run.id)
        stand_ins = {run.id: first for first, group in groups.items() for run in group.runs}
        ordered = _as_families(runs, stand_ins, self.reverse) if self.order == FAMILY else self._ranked(runs)
        for run, branch, beneath in ordered:
            if not (group := groups.get(run.id)):
                yield ArrangedRow(run, indent + branch)
                continue
            is_small = group.kind != "repeats" and len(group.runs) <= _LARGEST_OPEN_GROUP
            yield ArrangedRow(run, indent + branch, group, is_open := self.opened.get(group.key, is_small))
            inner: Sequence[ListedRun | Group] = [one for one in group.runs if one.status == "running"]
            if is_open:
                inner = group.runs if group.kind == "repeats" else repeats(group.runs)
            yield from self._rows(inner, f"{indent}{beneath}  ")

    def _ranked(self, runs: Sequence[ListedRun]) -> list[tuple[ListedRun, str, str]]:
        keys = {run.id: ORDERS[self.order](run) for run in runs}
        known = sorted(
            (run for run in runs if keys[run.id] is not None), key=lambda r: keys[r.id], reverse=self.reverse
        )
        if self.order in _QUESTIONS_OF:
            known = _by_questions(known, _QUESTIONS_OF[self.order])
        ranked = [*known, *(run for run in runs if keys[run.id] is None)]
        return [(run, "", "") for run in sorted(ranked, key=lambda run: run.status != "running")]

    def with_group(self, group: Group, is_open: bool) -> "Arrangement":
        return replace(self, opened={**self.opened, group.key: is_open})


def _by_questions(ranked: Sequence[ListedRun], questions_of: Callable[[ListedRun], ScoredOn | None]) -> list[ListedRun]:
    """Keep the ranking only among runs scored on the same questions. The block with the newest run comes first."""
    blocks: dict[str | None, list[ListedRun]] = defaultdict(list)
    for run in ranked:
        questions = questions_of(run)
        blocks[questions.identity if questions else None].append(run)
    newest_first = sorted(blocks.values(), key=lambda block: -max(run.id for run in block))
    return [run for block in newest_first for run in block]


def _as_families(
    newest_first: Sequence[ListedRun], stand_ins: Mapping[int, int], reverse: bool
) -> Iterator[tuple[ListedRun, str, str]]:
    """Each run under its first parent, with the lines before it and beneath it. The newest family comes first."""
    by_id = {run.id: run for run in newest_first}
    groups = set(stand_ins.values())  # One that is under way keeps its place between two of its runs.
    urgency = {
        run.id: (run.status == "running") + (run.status == "running" or (run.active and run.id in groups))
        for run in newest_first
    }
    latest = {run.id: run.id + _AHEAD_OF_ANY_ID * urgency[run.id] for run in newest_first}
    children: dict[int | None, list[int]] = defaultdict(list)
    for run in newest_first:
        parents = (stand_ins.get(parent, parent) for parent in run.parents)
        parent = next((parent for parent in parents if parent in latest and parent < run.id), None)
        children[parent].append(run.id)
        if parent:
            latest[parent] = max(latest[parent], latest[run.id])

    def last_first(ids: Sequence[int]) -> list[int]:
        return sorted(ids, key=lambda one: (latest[one] // _AHEAD_OF_ANY_ID, -latest[one] if reverse else latest[one]))

    stack = [(run, "", "") for run in last_first(children[None])]
    while stack:
        run_id, branch, indent = stack.pop()
        yield by_id[run_id], branch, indent
        if run_id in children:
            last, *others = last_first(children[run_id])
            indent = indent[-2 * _MAX_INDENT :]
            stack += [(last, f"{indent}└ ", f"{indent}  "), *((run, f"{indent}├ ", f"{indent}│ ") for run in others)]
