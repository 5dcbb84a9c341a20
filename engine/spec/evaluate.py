"""The spec of the recipe `eval`, which scores a model without training it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from engine.augment.probes import all_probes
from engine.plugins import unknown_choice
from engine.spec.base import Spec, asks_only_for_test
from engine.spec.marks import Flag
from engine.spec.reader import ReaderSpec


class ScoringSpec(ReaderSpec):
    """Base class of the recipes that score a model without training it. With test data, they need no val data."""

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that depend on the user's `fields`. A run that is given test data gets no default val data."""
        if asks_only_for_test(fields):
            return {"val": ()}
        return super().dependent_defaults(fields)


class ProbedSpec(Spec):
    """Base class of the recipes that can score on altered data."""

    probe: Annotated[str | None, Flag(choices=all_probes)] = Field(
        None,
        description="Test robustness: change the questions or passages in this way before scoring. Such a run keeps "
        "no weights. `rqa probe` tries every probe.",
    )

    @field_validator("probe")
    @classmethod
    def _check_probe_name(cls, typed: str | None) -> str | None:
        """Require the name of a known probe, which is a way to alter the data in order to test robustness."""
        if typed is None:
            return None
        name = typed.strip().lower()
        if name and name not in all_probes():
            raise unknown_choice(all_probes())
        return name

    @property
    def plugin_entries_used(self) -> dict[str, Sequence[str]]:
        """The names in this spec that a plug-in may supply, by kind. This class adds its robustness test (probe)."""
        return super().plugin_entries_used | {"PROBES": [self.probe or ""]}


class EvalSpec(ProbedSpec, ScoringSpec):
    """Score a run or a model, with no training."""

    requires_data_to_score: ClassVar[bool] = True

    recipe: Literal["eval"] = "eval"

    @model_validator(mode="after")
    def _check_probe_has_one_passage(self) -> Self:
        if self.probe and self.collection:
            raise ValueError("a probe changes each question's own passage, so it needs --set collection=false")
        return self
