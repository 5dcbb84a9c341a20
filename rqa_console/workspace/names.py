"""The name of a group of runs that differ only in seed or fold."""

import re
from collections.abc import Sequence

_REPEAT = re.compile(r"-(parent\.)*(seed|fold)\d+")


def stem(name: str) -> str:
    """A run's name without the seed and the fold that a sweep put in it."""
    return _REPEAT.sub("", name)


def group_name(names: Sequence[str]) -> str:
    """What several runs are called together. Commands that compare runs take that name for them."""
    stems = set(map(stem, names))
    return stems.pop() if len(names) > 1 and len(stems) == 1 else names[0]
