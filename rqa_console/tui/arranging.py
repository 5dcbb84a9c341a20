"""Which rows the table of runs shows, and in what order. Running runs always come first."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rqa_console.tui.grouping import STATUS_ORDER, FoldingGroup, group_repeats, group_studies_and_sweeps
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_filter import filter_runs
from rqa_console.workspace.scored_on import ScoredOn
from rqa_console.workspace.study_progress import StudyProgress

TREE_ORDER = "Family"
"""The default order, a tree with each run under its parent."""
_MAX_TREE_DEPTH = 6
_MAX_RUNS_IN_OPEN_GROUP = 8

# The sort key of each other order. The best or newest run sorts first. A run whose key is None always goes last.
SORT_KEYS: dict[str, Callable[[Run], Any]] = {
    "Id": lambda run: -run.id,
    "Name": lambda run: run.name.casefold(),
    "Recipe": lambda run: run.recipe,
    "Status": lambda run: STATUS_ORDER.index(run.status),
    "Progress": lambda run: -run.step / run.total_steps if run.total_steps else None,
    "Time": lambda run: _descending(run.seconds) if run.ended else None,
    "F1": lambda run: _descending(run.f1),
    "Test F1": lambda run: _descending(run.test_f1),
    "EM": lambda run: _descending(run.em),
    "Loss": lambda run: run.loss,
    "Study": lambda run: run.study,
}
# For each order by a score, the questions that the score was measured on.
_SCORED_QUESTIONS: dict[str, Callable[[Run], ScoredOn | None]] = {
    "F1": lambda run: run.scored_on,
    "EM": lambda run: run.scored_on,
    "Test F1": lambda run: run.tested_on,
}


def _descending(value: float | None) -> float | None:
    return None if value is None else -value


class ArrangedRow(NamedTuple):
    """A row of the table of runs: either one run, or a group of runs."""

    run: Run
    """The run, or the group's summary."""
    tree_lines: str = ""
    """The indentation and lines, such as "│ └ ", that lead to the row from its parent."""
    group: FoldingGroup | None = None
    is_open: bool = False

    @property
    def key(self) -> int | str:
        return self.group.key if self.group else self.run.id

    @property
    def runs(self) -> Sequence[Run]:
        """The runs that the row stands for, oldest first."""
        return self.group.runs[::-1] if self.group else [self.run]


class _PlacedRun(NamedTuple):
    """A run's place in the tree of runs."""

    run: Run
    depth: int = 0
    tree_lines: str = ""
    """What is drawn before its own row."""
    member_tree_lines: str = ""
    """What is drawn before the rows beneath it."""


@dataclass(frozen=True)
class RunTableLayout:
    """How the user has sorted, filtered and grouped the table of runs."""

    order: str = TREE_ORDER
    reverse: bool = False
    filter_text: str = ""
    grouped: bool = True
    open_groups: Mapping[str, bool] = field(default_factory=dict)
    """Whether each group is open, by its key. It holds only groups that the user has opened or folded."""

    def apply(self, runs: Mapping[int, Run], studies: Mapping[str, StudyProgress]) -> list[ArrangedRow]:
        """Filter, group and sort the runs into rows."""
        newest_first = (runs[run_id] for run_id in sorted(runs, reverse=True))
        matching = filter_runs(newest_first, self.filter_text)
        members: Sequence[Run | FoldingGroup]
        if self.filter_text or not self.grouped:
            members = matching
        elif self.order == TREE_ORDER:
            members = group_studies_and_sweeps(runs, studies)
        else:
            # Sorting by a column ranks the runs of all studies and sweeps together, so those get no groups.
            members = group_repeats(matching)  # Groups runs that differ only in seed or fold.
        return list(self._rows(members, indent=""))

    def with_group(self, group: FoldingGroup, is_open: bool) -> "RunTableLayout":
        """A copy in which one group is opened or folded."""
        return replace(self, open_groups={**self.open_groups, group.key: is_open})

    def _rows(self, members: Sequence[Run | FoldingGroup], indent: str) -> Iterator[ArrangedRow]:
        """Yield a row for each run or group in order, and after each group the rows of its visible members.

        A group is sorted as its `summary`, a stand-in run that has the id of the group's oldest run.
        """
        groups = {member.summary.id: member for member in members if isinstance(member, FoldingGroup)}
        runs = [member.summary if isinstance(member, FoldingGroup) else member for member in members]
        runs.sort(key=lambda run: -run.id)
        if self.order == TREE_ORDER:  # Each run goes under the run that it started from.
            group_id_of_run = {run.id: group_id for group_id, group in groups.items() for run in group.runs}
            placed_runs = list(_family_tree(runs, group_id_of_run, self.reverse))
        else:
            placed_runs = [_PlacedRun(run) for run in self._rank(runs)]

        remaining = deque(placed_runs)
        while remaining:
            run, depth, tree_lines, member_tree_lines = remaining.popleft()
            group = groups.get(run.id)
            if not group:
                yield ArrangedRow(run, indent + tree_lines)
                continue
            # "repeats" are runs that differ only in seed or fold. Their group's row shows their mean scores.
            opens_by_default = group.kind != "repeats" and len(group.runs) <= _MAX_RUNS_IN_OPEN_GROUP
            is_open = self.open_groups.get(group.key, opens_by_default)
            yield ArrangedRow(run, indent + tree_lines, group, is_open)
            beneath = list(_visible_members(group, is_open))
            # What started from an open group's runs moves inside it, where it stands under its own parent.
            while is_open and remaining and remaining[0].depth > depth:
                descendant = remaining.popleft().run
                beneath.append(groups.get(descendant.id, descendant))
            yield from self._rows(beneath, f"{indent}{member_tree_lines}  ")

    def _rank(self, runs: Sequence[Run]) -> list[Run]:
        """Sort runs by the chosen order. Running runs come first, and runs that lack the value come last."""
        keys = {run.id: SORT_KEYS[self.order](run) for run in runs}
        ranked = [run for run in runs if keys[run.id] is not None]
        ranked.sort(key=lambda run: keys[run.id], reverse=self.reverse)
        if self.order in _SCORED_QUESTIONS:  # The order is by a score, and scores on different data do not compare.
            ranked = _separate_by_questions(ranked, _SCORED_QUESTIONS[self.order])
        ranked += [run for run in runs if keys[run.id] is None]
        ranked.sort(key=lambda run: run.status != "running")
        return ranked


def _visible_members(group: FoldingGroup, is_open: bool) -> Sequence[Run | FoldingGroup]:
    """What is listed under a group's row. A folded group still shows its running runs."""
    if not is_open:
        return [run for run in group.runs if run.status == "running"]
    if group.kind == "repeats":  # Its runs differ only in seed or fold, so there is nothing left to group.
        return group.runs
    return group_repeats(group.runs)


def _separate_by_questions(ranked: Sequence[Run], scored_questions: Callable[[Run], ScoredOn | None]) -> list[Run]:
    """Reorder a ranking so that runs scored on the same questions stand together, still ranked among themselves.

    `scored_questions` says which questions a run was scored on. The block with the newest run comes first.
    """
    blocks: dict[str | None, list[Run]] = defaultdict(list)
    for run in ranked:
        questions = scored_questions(run)
        identity = questions.identity if questions else None
        blocks[identity].append(run)
    newest_first = sorted(blocks.values(), key=lambda block: -max(run.id for run in block))
    return [run for block in newest_first for run in block]


def _family_tree(
    newest_first: Sequence[Run], group_id_of_run: Mapping[int, int], reverse: bool
) -> Iterator[_PlacedRun]:
    """Walk the runs as a tree, each under its first listed parent. Running families come first, then the newest.

    `group_id_of_run` maps each run in a group to the id of the group's summary, which takes its place as a parent.
    """
    runs_by_id = {run.id: run for run in newest_first}
    summary_ids = set(group_id_of_run.values())
    # A run's (urgency, id) says how high its row belongs. The loop passes each run's priority up to its parent, so
    # that a running or new run lifts its whole family. Children are newer, so they are seen before their parents.
    priorities = {run.id: (_urgency(run, is_group=run.id in summary_ids), run.id) for run in newest_first}
    children: dict[int | None, list[int]] = defaultdict(list)
    for run in newest_first:
        parent_ids = (group_id_of_run.get(parent_id, parent_id) for parent_id in run.parents)
        # Only an older row can be the parent, which rules out cycles through groups. None means the top level.
        parent_id = next((other for other in parent_ids if other in runs_by_id and other < run.id), None)
        children[parent_id].append(run.id)
        if parent_id is not None:
            priorities[parent_id] = max(priorities[parent_id], priorities[run.id])

    def sort_key(run_id: int) -> tuple[int, int]:
        urgency, newest_id = priorities[run_id]
        return urgency, -newest_id if reverse else newest_id

    # Siblings are pushed bottom row first, so that the top row is popped first.
    stack = [_PlacedRun(runs_by_id[run_id]) for run_id in sorted(children[None], key=sort_key)]
    while stack:
        placed = stack.pop()
        yield placed
        if placed.run.id in children:
            bottom_child, *other_children = sorted(children[placed.run.id], key=sort_key)
            depth = placed.depth + 1
            indent = placed.member_tree_lines[-2 * _MAX_TREE_DEPTH :]  # Each level is two characters wide.
            stack.append(_PlacedRun(runs_by_id[bottom_child], depth, f"{indent}└ ", f"{indent}  "))
            stack += [_PlacedRun(runs_by_id[child], depth, f"{indent}├ ", f"{indent}│ ") for child in other_children]


def _urgency(run: Run, is_group: bool) -> int:
    """How far up the table a row belongs: 2 if it is running, 1 for a group with queued runs, and otherwise 0.

    For a group, `run` is its summary. The 1 keeps it near the top while it waits for its next run to start.
    """
    if run.status == "running":
        return 2
    if is_group and run.active:
        return 1
    return 0
