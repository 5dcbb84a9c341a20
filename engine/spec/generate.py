"""The spec of the recipe `generate`, which writes questions for passages that have none."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Formatter
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from engine.errors import InputError
from engine.model.source import read_config
from engine.run_files import GENERATOR
from engine.spec.base import Model, Train, Val
from engine.spec.marks import Flag, FreeText, Reads
from engine.spec.reader import ReaderSpec
from engine.workload import DataSize, Workload

DEFAULT_GENERATOR = "google/flan-t5-base"
DEFAULT_READER = "deepset/roberta-base-squad2"
_PLACEHOLDERS = ("answer", "context", "before", "after")


class GenerateSpec(ReaderSpec):
    """Write questions for unlabelled passages, and keep those that a reader answers correctly."""

    reads_passages_only: ClassVar[bool] = True
    is_scored: ClassVar[bool] = False

    recipe: Literal["generate"] = "generate"
    model: Model = DEFAULT_READER
    train: Annotated[Train, Field(description="The passages to write questions for: any data, or plain text.")] = (
        "oodomain_train",
    )
    val: Annotated[Val, Field(description="Validation data. No question is written for its passages.")] = (
        "oodomain_val",
    )
    test: Annotated[Val, Field(description="Test data. No question is written for its passages.")] = ()
    generator: Annotated[str, Flag("NAME_OR_FOLDER"), Reads(GENERATOR)] = Field(
        DEFAULT_GENERATOR, min_length=1, description="The sequence-to-sequence model that writes the questions."
    )
    per_100_words: Annotated[float, Flag("N")] = Field(
        2.0,
        gt=0,
        le=100,
        description="Questions to write for every 100 words of a passage. A short passage still gets one.",
    )
    min_f1: Annotated[float, Flag("F1")] = Field(
        80.0,
        ge=0,
        le=100,
        description="Keep a question only if the QA model's answer has at least this F1 against the intended answer.",
    )
    prompt: Annotated[str, FreeText()] = Field(
        "{context}\n\nWrite a question about this text whose answer is: {answer}",
        description="The generator's prompt. It may use {answer} and {context}, or {before} and {after} for the "
        "context on each side of the answer.",
    )

    @field_validator("prompt")
    @classmethod
    def _check_placeholders(cls, typed: str) -> str:
        """Require at least one placeholder. Each must be a known name, with no format spec or conversion."""
        are_valid = [
            name in _PLACEHOLDERS and not format_spec and not conversion
            for _text, name, format_spec, conversion in Formatter().parse(typed)
            if name is not None
        ]
        if not are_valid or not all(are_valid):
            allowed = ", ".join("{" + name + "}" for name in _PLACEHOLDERS)
            raise ValueError(f"the template must contain at least one of {allowed}, and no other placeholder")
        return typed

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload:
        raise InputError("rqa cannot estimate how long generating questions takes.")

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        """Also raise an InputError unless the generator, the model that writes the questions, is an encoder-decoder."""
        super().check_inputs(inputs)
        (folder,) = inputs[GENERATOR]
        if not read_config(folder).get("is_encoder_decoder"):
            raise InputError(f"The generator must be a sequence-to-sequence model, such as {DEFAULT_GENERATOR}.")
