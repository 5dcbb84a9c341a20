"""Where a label came from. It is kept in two of a question's columns, which go wherever the question goes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from engine.data.examples import Example

Origin = Literal["person", "accepted", "model-labelled"]
"""Entered by a person, accepted by a person from a model's suggestion, or given by a model alone."""
ORIGIN_COLUMN = "label_origin"
MODEL_COLUMN = "label_model"
"""The model that gave or suggested the label."""


def with_origin(example: Example, origin: Origin, model: str = "") -> Example:
    """The example with columns that say where its label came from, in place of any that it had."""
    columns = {name: value for name, value in example.columns if name not in (ORIGIN_COLUMN, MODEL_COLUMN)}
    columns[ORIGIN_COLUMN] = origin
    if model:
        columns[MODEL_COLUMN] = model
    return replace(example, columns=tuple(columns.items()))


def origin_of(columns: Mapping[str, str]) -> tuple[str, str]:
    """A label's origin and its model, from its question's columns. Each is empty if it is not recorded."""
    if ORIGIN_COLUMN not in columns and columns.get("label") == "model-labelled":  # As `rqa data generate` writes it.
        return "model-labelled", columns.get("generator", "")
    return columns.get(ORIGIN_COLUMN, ""), columns.get(MODEL_COLUMN, "")
