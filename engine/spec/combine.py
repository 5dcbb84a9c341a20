"""The spec of the recipe `combine`, which joins several runs into one system."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from engine.errors import InputError
from engine.model.combination import MAX_MEMBERS
from engine.run_files import ENSEMBLE_MEMBER_ROLE
from engine.spec.base import Lineage, T, spells_none
from engine.spec.evaluate import ScoringSpec
from engine.spec.marks import Flag, Needs

# A larger share would be formatted like 1e+10, and its plus sign would be read as the separator between shares.
_MAX_SHARE = 1_000_000_000
_SHARES_HINT = "give one number from 0 to 1, or a number for each member, as in 2+1+1"


class CombineSpec(ScoringSpec):
    """Join runs into an ensemble, a weight average or a set of experts, and score the result."""

    joins_parents: ClassVar[bool] = True

    recipe: Literal["combine"] = "combine"
    method: Annotated[Literal["ensemble", "average", "experts"], Flag()] = Field(
        "ensemble",
        description="ensemble averages the runs' logits, average their weights, and experts sends each data set to "
        "one run. A single run is joined with the model that it started from.",
    )
    shares: Annotated[str | None, Flag("A+B+..."), Needs("method", ("ensemble", "average"))] = Field(
        None,
        description="The weight of each joined model, as in 2+1+1, if they are not equal. For two models, one number "
        "such as 0.3 is the second's share.",
    )
    experts: Annotated[str | None, Flag("NAME+NAME+..."), Needs("method", ("experts",))] = Field(
        None, description="A name for each --from run. A data set is answered by the expert that has its name."
    )
    default_expert: Annotated[str | None, Flag("NAME"), Needs("method", ("experts",))] = Field(
        None,
        description="The expert that answers `rqa ask`, and any data set that has no expert of its name. "
        "By default it is the first.",
    )

    @field_validator("shares", mode="before")
    @classmethod
    def _normalize_shares(cls, typed: object) -> str | None:
        """Check that the shares are numbers that can weight the members, and write them in a standard form."""
        if spells_none(typed):
            return None
        try:
            shares = [float(part) for part in str(typed).split("+")]
        except ValueError:
            raise ValueError(_SHARES_HINT) from None
        if not all(0 <= share < math.inf for share in shares):
            raise ValueError(_SHARES_HINT)
        if len(shares) == 1 and shares[0] > 1:
            raise ValueError(_SHARES_HINT)
        if len(shares) > 1 and not any(shares):
            raise ValueError(_SHARES_HINT)
        if max(shares) > _MAX_SHARE:
            raise ValueError(f"a member's weight can be at most {_MAX_SHARE:,}")
        return "+".join(f"{share:.10g}" for share in shares)

    @property
    def expert_names(self) -> list[str]:
        """The name of each joined model, which is also the name of the data set that it answers."""
        return [name.strip().lower() for name in (self.experts or "").split("+")]

    @property
    def default_expert_name(self) -> str:
        """The name of the joined model that answers any data set with no model of its own."""
        return (self.default_expert or self.expert_names[0]).strip().lower()

    def shares_of(self, members: int) -> list[float]:
        """The share of each of `members` models, adding up to 1. Raises an InputError if `shares` has another count."""
        weights = [1.0] * members
        if self.shares:
            weights = [float(part) for part in self.shares.split("+")]
        if len(weights) == 1:  # A single number is the share of the second of two members.
            weights = [1 - weights[0], weights[0]]
        if len(weights) != members:
            raise InputError(
                f"--shares is for {len(weights)} members, but there are {members}. Give a number for each."
            )
        return [weight / sum(weights) for weight in weights]

    @property
    def makes_several_models(self) -> bool:
        return self.method != "average"  # Averaging the weights gives one model. The other methods keep them all.

    def encoders(self, of_parents: Sequence[int]) -> int:
        """How many models read each token, for the time estimate. An ensemble runs all of its members.

        `of_parents` has that number for each run to join.
        """
        if self.method != "ensemble":
            return super().encoders(of_parents)
        if len(of_parents) == 1:  # A single run is joined with the model that it started from.
            return of_parents[0] + 1
        return sum(of_parents)

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        """The models to join (the members), which are the runs given with --from.

        A single run is joined with whatever it started from, and comes last.
        """
        given_runs = lineage.starts
        if len(given_runs) == 1:
            return {ENSEMBLE_MEMBER_ROLE: [*lineage.parents_starts, *given_runs]}
        return {ENSEMBLE_MEMBER_ROLE: given_runs}

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        self._check_member_count(len(inputs[ENSEMBLE_MEMBER_ROLE]))

    def check_parent_count(self, count: int) -> None:
        """Raise an InputError unless `count` runs can be joined, with the weights or names that the user listed."""
        if not 1 <= count <= MAX_MEMBERS:
            raise InputError(f"The recipe combine joins 1 to {MAX_MEMBERS} runs. Give --from for each.")
        if count > 1:
            self._check_member_count(count)
            return
        # A single run is joined with the models that it started from, so there are at least 2. Their number is not
        # known yet, so assume that the user listed one name or share for each.
        listed = self.expert_names if self.method == "experts" else (self.shares or "").split("+")
        self._check_member_count(max(2, len(listed)))

    def _check_member_count(self, members: int) -> None:
        """Raise an InputError if there are too many models to join, or not one weight or one name for each.

        The method `experts` needs names, since each model answers the data set that has its name.
        """
        if members > MAX_MEMBERS:
            raise InputError(
                f"That run and the models that it started from make {members} members, and the limit is {MAX_MEMBERS}."
            )
        if self.method != "experts":
            self.shares_of(members)  # Raises if the count is wrong.
            return
        names = self.expert_names
        has_duplicates = len(set(names)) < len(names)
        if not all(names) or has_duplicates or len(names) != members:
            raise InputError(f"--experts needs {members} different names, one for each member, as in general+race.")
        if self.default_expert_name not in names:
            raise InputError(f"default_expert cannot be {self.default_expert!r}. Choose one of: {', '.join(names)}.")
