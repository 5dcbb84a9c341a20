"""The spec of the recipe `score`, which stores another system's predictions as a run."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from engine.errors import InputError
from engine.spec.base import Answers, Lineage, Spec, T, asks_only_for_test
from engine.spec.marks import Flag, FreeText, Reads

PREDICTIONS = "predictions"
"""The role of the file of predictions among the run's inputs."""
WORDING_SEPARATOR = "|"
"""Separates the phrases in the field `no_answer_text`."""


def split_wordings(no_answer_text: str | None) -> list[str]:
    """The phrases in the value of the field `no_answer_text`."""
    return [text for text in (no_answer_text or "").split(WORDING_SEPARATOR) if text.strip()]


class ScoreSpec(Spec):
    """Score a file of predictions from any other system."""

    unused_fields: ClassVar[frozenset[str]] = frozenset({"model", "seed", "preset"})
    requires_data_to_score: ClassVar[bool] = True
    keeps_weights: ClassVar[bool] = False

    recipe: Literal["score"] = "score"
    predictions: Annotated[str | None, Flag("FILE"), Reads(PREDICTIONS, "file", required=True)] = Field(
        None, description="The file of predictions: a JSON object of {id: answer}, JSON rows, or a table."
    )
    prediction_column: Annotated[str | None, Flag("NAME")] = Field(
        None,
        description="The column that holds the predictions. Without --val or --test, the gold answers are read from "
        "the same file.",
    )
    confidence_column: Annotated[str | None, Flag("NAME")] = Field(
        None, description="The column that holds each prediction's confidence, if rqa does not recognize its name."
    )
    no_answer_text: Annotated[str | None, Flag("TEXT"), FreeText()] = Field(
        None,
        description=f'Predictions that mean "no answer", besides the usual ones. Separate them by {WORDING_SEPARATOR}.',
    )
    answers: Answers = "one"

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Choose the default val data: none if there is test data, or the predictions' file if a column is named."""
        if asks_only_for_test(fields):
            return {"val": ()}
        if fields.get("prediction_column") and fields.get("predictions"):
            return {"val": fields["predictions"]}
        return super().dependent_defaults(fields)

    @property
    def no_answer_texts(self) -> list[str]:
        """The phrases of `no_answer_text`, as a list."""
        return split_wordings(self.no_answer_text)

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        """The earlier runs or models whose weights the run reads: none, since it only scores a file."""
        return {}

    def check_parent_count(self, count: int) -> None:
        if count or self.model:
            raise InputError("The recipe score reads a file of predictions, so it takes no --from or --model.")
