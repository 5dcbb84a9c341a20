"""Walking over a run's ancestors, and finding the base model that it descends from."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input
from rqa_console.workspace.run_folder import RunFolder, find_run

if TYPE_CHECKING:
    from engine.spec import Lineage

T = TypeVar("T")


def walk_ancestors(
    starts: Iterable[T],
    parents: Callable[[T], Iterable[T]],
    key: Callable[[T], Hashable] = lambda node: node,
    parents_first: bool = False,
) -> Iterator[T]:
    """Yield the `starts` and all their ancestors, depth first and each once, even if the graph has a cycle.

    `parents` gives a node's parents. To stop the walk at a node, give it none. Nodes with equal `key`s are the same.
    A node comes as soon as the walk reaches it or, with `parents_first`, after all its ancestors.
    """
    visited = set()
    # Each entry is a node, and whether its ancestors have been walked. The last entry is taken first.
    stack = [(node, False) for node in reversed(list(starts))]
    while stack:
        node, ancestors_are_done = stack.pop()
        if ancestors_are_done:
            yield node
        elif key(node) not in visited:
            visited.add(key(node))
            if parents_first:
                stack.append((node, True))
            else:
                yield node
            stack += [(parent, False) for parent in reversed(list(parents(node)))]


def lineage_of(workspace: Workspace, starts: list[Input]) -> "Lineage[Input]":
    """The ancestry of a run, given what it starts from: `starts` is its base model, or else its parent runs.

    Returns `starts`, what the first of them started from, and the original base model. That model is found by
    following first parents. If a run on the way has been removed, `starts[0]` stands in for the model.
    """
    from engine.spec import Lineage

    def starts_of(source: Input) -> list[Input]:
        run = find_run(workspace, source)
        return run.record.starts if run else []

    *_, oldest = walk_ancestors(starts[:1], lambda source: starts_of(source)[:1])
    first_model = starts[0] if oldest.kind == "run" else oldest
    return Lineage(starts, starts_of(starts[0]), first_model)


def base_model_of(workspace: Workspace, run: RunFolder) -> str:
    """The name of the base model that the run descends from."""
    if run.record.workload:  # The run's stored estimate of its work names the model, even if its ancestors are gone.
        return run.record.workload.model
    return lineage_of(workspace, run.record.starts).first_model.name
