"""The recipe `score`, which makes a run of predictions that another system gave."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from engine.errors import InputError
from engine.spec.base import Lineage, Spec, T
from engine.spec.marks import Flag, FreeText, Reads

PREDICTIONS = "predictions"
"""The role of the file among the run's inputs."""
WORDING_SEPARATOR = "|"


class ScoreSpec(Spec):
    """Score a file of predictions from any other system."""

    unused_fields: ClassVar[frozenset[str]] = frozenset({"model", "seed", "preset"})

    recipe: Literal["score"] = "score"
    predictions: Annotated[str | None, Flag("FILE"), Reads(PREDICTIONS, "file", required=True)] = Field(
        None, description="An {id: answer} object, JSON rows, or a table."
    )
    prediction_column: Annotated[str | None, Flag("NAME")] = Field(
        None, description="The column of the predictions. With no val or test data, the file has the gold answers too."
    )
    confidence_column: Annotated[str | None, Flag("NAME")] = Field(
        None, description="The column of their confidences, if it has no usual name."
    )
    no_answer_text: Annotated[str | None, Flag("TEXT"), FreeText()] = Field(
        None, description=f"Further wordings that mean no answer, with {WORDING_SEPARATOR} between them."
    )

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        if fields.get("test") and not fields.get("folds"):
            return {"val": ()}
        if fields.get("prediction_column") and fields.get("predictions"):
            return {"val": fields["predictions"]}
        return super().dependent_defaults(fields)

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.val and not self.test:
            raise ValueError("there is nothing to score; give val or test data")
        return self

    @property
    def no_answer_texts(self) -> list[str]:
        return [text for text in (self.no_answer_text or "").split(WORDING_SEPARATOR) if text.strip()]

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        return {}

    def check_parent_count(self, count: int) -> None:
        if count or self.model:
            raise InputError("The recipe score reads a file of predictions, and takes no --from or --model.")
