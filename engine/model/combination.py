"""A folder of several models, and the file in it that says how they combine. This module loads no torch."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Literal

from engine.errors import InputError

COMBINATION = "combination.json"
MAX_MEMBERS = 64


@dataclass(frozen=True)
class Combination:
    """The content of combination.json: how a folder's models form an ensemble or a set of experts."""

    method: Literal["ensemble", "experts"]
    members: int
    """The number of models, in the folders member-1, member-2 and so on. A member may itself be a combination."""
    shares: list[float] = field(default_factory=list)
    """For an ensemble, each member's weight. They add up to 1."""
    experts: dict[str, int] = field(default_factory=dict)
    """For a set of experts, the member's number for each data set's name."""
    default: str = ""
    """For a set of experts, the name of the expert that answers any other data set."""

    def member_folders(self, folder: Path) -> list[Path]:
        return [folder / f"member-{number}" for number in range(1, self.members + 1)]

    def write(self, folder: Path) -> None:
        (folder / COMBINATION).write_text(json.dumps(asdict(self), indent=2) + "\n")

    def is_valid(self) -> bool:
        """Whether the fields agree with each other. They come from a file, which may be damaged."""
        if type(self.members) is not int or not 1 <= self.members <= MAX_MEMBERS:
            return False
        if self.method == "ensemble":
            return len(self.shares) == self.members and min(self.shares) >= 0 and abs(sum(self.shares) - 1) < 1e-6
        if self.method == "experts":  # `experts` maps a data set's name to the number of the member that answers it.
            member_numbers = range(1, self.members + 1)
            return self.default in self.experts and all(number in member_numbers for number in self.experts.values())
        return False


def read_combination(folder: Path) -> Combination | None:
    """How the models in `folder` combine, or None if it holds a single model."""
    path = folder / COMBINATION
    if not path.exists():
        return None
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        stored = json.loads(path.read_bytes())
        known_keys = [known.name for known in fields(Combination)]
        combination = Combination(**{key: stored[key] for key in known_keys if key in stored})
        if combination.is_valid():
            return combination
    raise InputError(f"{path} does not say how its models combine. Export or copy the folder again.")


def single_model_folders(folder: Path) -> list[Path]:
    """The folder of each single model that `folder` combines, however deeply nested, or else `folder` itself."""
    combination = read_combination(folder)
    if combination is None:
        return [folder]
    folders = []
    for member in combination.member_folders(folder):
        if member.is_symlink() and read_combination(member):
            raise InputError(f"{member} is a link, which could lead back to its own folder. Put a copy in its place.")
        folders += single_model_folders(member)
    return folders
