"""The spec of the recipe `combine`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from engine.errors import InputError
from engine.model.combination import MAX_MEMBERS
from engine.run_files import MEMBER
from engine.spec.base import Lineage, T
from engine.spec.marks import Flag, Needs
from engine.spec.recipes import ScoringSpec

# From 1e10 on, a number would be written with a plus sign of its own, which here parts the shares.
MAX_SHARE = 1_000_000_000


class CombineSpec(ScoringSpec):
    """Join runs into an ensemble, a weight average or a set of experts, and score that."""

    joins_parents: ClassVar[bool] = True

    recipe: Literal["combine"] = "combine"
    method: Annotated[Literal["ensemble", "average", "experts"], Flag()] = Field(
        "ensemble", description="Mean logits, mean weights, or a run for each data set. A lone run joins its own start."
    )
    shares: Annotated[str | None, Flag("A+B+..."), Needs("method", ("ensemble", "average"))] = Field(
        None, description="Each member's share, if not equal. For two, the second's alone will do: 0.3."
    )
    experts: Annotated[str | None, Flag("NAME+NAME+..."), Needs("method", ("experts",))] = Field(
        None, description="A name for each --from. A data set goes to the expert of its name."
    )
    default_expert: Annotated[str | None, Flag("NAME"), Needs("method", ("experts",))] = Field(
        None, description="The expert for other data, and for `ask`, if not the first."
    )

    @field_validator("shares", mode="before")
    @classmethod
    def _shares_are_numbers(cls, typed: object) -> str | None:
        if str(typed).lower() in ("", "none"):
            return None
        try:
            numbers = [float(part) for part in str(typed).split("+")]
        except ValueError:
            numbers = [math.nan]
        if not all(0 <= n < math.inf for n in numbers) or (numbers[0] > 1 if len(numbers) == 1 else not any(numbers)):
            raise ValueError("give one number from 0 to 1, or a number for each member, as in 2+1+1")
        if max(numbers) > MAX_SHARE:
            raise ValueError(f"a share can be at most {MAX_SHARE:,}")
        return "+".join(f"{number:.10g}" for number in numbers)

    @property
    def expert_names(self) -> list[str]:
        return [name.strip().lower() for name in (self.experts or "").split("+")]

    @property
    def default_expert_name(self) -> str:
        return (self.default_expert or self.expert_names[0]).strip().lower()

    def shares_of(self, members: int) -> list[float]:
        numbers = [float(part) for part in self.shares.split("+")] if self.shares else [1.0] * members
        numbers = [1 - numbers[0], *numbers] if len(numbers) == 1 else numbers
        if len(numbers) != members:
            raise InputError(f"shares is for {len(numbers)} members, but there are {members}. Give a number for each.")
        return [number / sum(numbers) for number in numbers]

    @property
    def makes_several_models(self) -> bool:
        return self.method != "average"

    def encoders(self, of_parents: Sequence[int]) -> int:
        if self.method != "ensemble":
            return super().encoders(of_parents)
        return sum(of_parents) + (len(of_parents) == 1)  # A lone run joins its own start.

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        return {MEMBER: [*lineage.parents_starts, *lineage.starts] if len(lineage.starts) == 1 else lineage.starts}

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        self._check_member_count(len(inputs[MEMBER]))

    def check_parent_count(self, count: int) -> None:
        if not 1 <= count <= MAX_MEMBERS:
            raise InputError(f"The recipe combine joins 1 to {MAX_MEMBERS} runs. Give --from for each.")
        # How many starts a lone parent brings with it is known only once the inputs are.
        listed = self.expert_names if self.method == "experts" else (self.shares or "").split("+")
        self._check_member_count(count if count > 1 else max(2, len(listed)))

    def _check_member_count(self, members: int) -> None:
        names = self.expert_names
        if members > MAX_MEMBERS:
            raise InputError(f"With its starts, that run makes {members} members, and the limit is {MAX_MEMBERS}.")
        if self.method != "experts":
            self.shares_of(members)
        elif not all(names) or not len(set(names)) == len(names) == members:
            raise InputError(f"experts needs {members} different names, one for each member, as in general+race.")
        elif self.default_expert_name not in names:
            raise InputError(f"default_expert cannot be {self.default_expert!r}. Choose one of: {', '.join(names)}.")
