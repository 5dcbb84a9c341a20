"""The spec of the recipe that writes questions for passages that have none."""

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

DEFAULT_GENERATOR, DEFAULT_READER = "google/flan-t5-base", "deepset/roberta-base-squad2"
_PLACEHOLDERS = ("answer", "context", "before", "after")


class GenerateSpec(ReaderSpec):
    """Write questions for unlabelled passages, and keep those that the model answers back."""

    reads_passages_only: ClassVar[bool] = True
    is_scored: ClassVar[bool] = False

    recipe: Literal["generate"] = "generate"
    model: Model = DEFAULT_READER
    train: Annotated[Train, Field(description="The passages: any data, or plain text.")] = ("oodomain_train",)
    val: Annotated[Val, Field(description="Data whose passages must get no question.")] = ("oodomain_val",)
    test: Annotated[Val, Field(description="More data whose passages must get no question.")] = ()
    generator: Annotated[str, Flag("NAME_OR_FOLDER"), Reads(GENERATOR)] = Field(
        DEFAULT_GENERATOR, min_length=1, description="The sequence-to-sequence model that asks."
    )
    per_100_words: Annotated[float, Flag("N")] = Field(
        2.0, gt=0, le=100, description="Answers to ask for in 100 words, and at least one in a passage."
    )
    min_f1: Annotated[float, Flag("F1")] = Field(
        80.0, ge=0, le=100, description="How near the model's answer must come to the one that was asked for."
    )
    prompt: Annotated[str, FreeText()] = Field(
        "{context}\n\nWrite a question about this text whose answer is: {answer}",
        description="What the generator is given. {before} and {after} are the context on each side of the answer.",
    )

    @field_validator("prompt")
    @classmethod
    def _has_known_placeholders(cls, typed: str) -> str:
        used = [parts[1:] for parts in Formatter().parse(typed) if parts[1] is not None]
        if not used or any(name not in _PLACEHOLDERS or any(rest) for name, *rest in used):
            raise ValueError(f"it must hold some of {', '.join(f'{{{name}}}' for name in _PLACEHOLDERS)}, and no other")
        return typed

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload:
        raise InputError("The time that generating takes is not estimated.")

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        (folder,) = inputs[GENERATOR]
        if not read_config(folder).get("is_encoder_decoder"):
            raise InputError(f"The generator must be a sequence-to-sequence model, such as {DEFAULT_GENERATOR}.")
