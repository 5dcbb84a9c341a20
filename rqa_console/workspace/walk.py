"""A walk over ancestors, for runs in whatever form the caller has them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def walk_ancestors(
    starts: Iterable[T], parents: Callable[[T], Iterable[T]], key: Callable[[T], Hashable] = lambda node: node
) -> Iterator[T]:
    """Yield the `starts` and all their ancestors, depth first and each once, even if the graph has a cycle.

    `parents` gives a node's parents. To stop the walk at a node, give it none. Nodes with equal `key`s are the same.
    """
    visited = set()
    stack = list(starts)[::-1]
    while stack:
        node = stack.pop()
        if key(node) in visited:
            continue
        visited.add(key(node))
        yield node
        stack += list(parents(node))[::-1]
