"""A folder of several models, and the file in it that says how they combine. No torch."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from engine.errors import InputError

COMBINATION = "combination.json"
MAX_MEMBERS = 64


@dataclass(frozen=True)
class Combination:
    method: Literal["ensemble", "experts"]
    members: int
    """They are in the folders member-1, member-2 and so on. Each is a transformers folder or another combination."""
    shares: list[float] = field(default_factory=list)
    """An ensemble's, one for each member."""
    experts: dict[str, int] = field(default_factory=dict)
    """From a name to a member's number."""
    default: str = ""

    def folders(self, folder: Path) -> list[Path]:
        return [folder / f"member-{number}" for number in range(1, self.members + 1)]

    def write(self, folder: Path) -> None:
        (folder / COMBINATION).write_text(json.dumps(asdict(self), indent=2) + "\n")

    def _is_sound(self) -> bool:
        if not 1 <= self.members <= MAX_MEMBERS:
            return False
        if self.method == "ensemble":
            return len(self.shares) == self.members and min(self.shares) >= 0 and abs(sum(self.shares) - 1) < 1e-6
        numbers = range(1, self.members + 1)
        return (
            self.method == "experts"
            and self.default in self.experts
            and all(n in numbers for n in self.experts.values())
        )


def read_combination(folder: Path) -> Combination | None:
    """None for a folder of one model."""
    if not (path := folder / COMBINATION).exists():
        return None
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        stored = json.loads(path.read_bytes())
        combination = Combination(**{key: stored[key] for key in Combination.__dataclass_fields__ if key in stored})
        if type(combination.members) is int and combination._is_sound():
            return combination
    raise InputError(f"{path} does not say how its models combine. Export or copy the folder again.")


def single_models(folder: Path) -> list[Path]:
    """The transformers folders in it, however deep."""
    if (combination := read_combination(folder)) is None:
        return [folder]
    members = combination.folders(folder)
    if linked := [member for member in members if member.is_symlink() and read_combination(member)]:
        raise InputError(f"{linked[0]} is a link, which could lead back to its own folder. Put a copy in its place.")
    return [model for member in members for model in single_models(member)]
