"""`ReaderSpec`: the fields of every recipe whose system is a span reader."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from engine.model.source import check_window_fits
from engine.run_files import MEMBER, START
from engine.spec.base import SPLITS, Spec
from engine.spec.marks import Auto, Flag, Needs
from engine.workload import DataSize, Portion, Workload

MIN_WINDOW_STRIDE = 32

Decoder = Literal["exact", "course", "probability"]
Precision = Literal["auto", "fast", "fp32", "bf16", "fp16"]


class ReaderSpec(Spec):
    """A recipe whose model reads a passage in windows, and picks a span of it."""

    max_length: Annotated[int, Flag("TOKENS"), Auto("the parent's, else 384")] = Field(
        384, ge=MIN_WINDOW_STRIDE, description="Length of a window."
    )
    overlap: Annotated[int, Flag("TOKENS"), Auto("the parent's or 128, and more for long answers")] = Field(
        128, ge=0, description="Tokens that neighbouring windows share."
    )
    max_question_length: Annotated[int | None, Auto("the parent's, else three quarters of a window")] = Field(
        None, ge=1, description="Tokens of a question to read."
    )
    max_answer_length: Annotated[int, Flag("TOKENS"), Auto("the parent's or 30, and more for long answers")] = Field(
        30, ge=1, description="Longest answer to predict."
    )
    decoder: Annotated[Decoder, Flag(), Auto("the parent's, else exact")] = Field(
        "exact", description="How logits become an answer. Scores of `course` are always stored as well."
    )
    mention_bonus: Annotated[float, Needs("decoder", ("exact",)), Auto("the parent's, else 0")] = Field(
        0.0,
        ge=0,
        le=100,
        description="Favour answers that the passage mentions often: add this times the log of that count.",
    )
    precision: Annotated[Precision, Flag()] = Field(
        "auto",
        description="Type of the matrix products. auto: half precision on a GPU, float32 on a CPU. fast: half "
        "precision wherever the hardware has it.",
    )
    no_answer: Annotated[Literal["auto", "on", "off"], Auto("by the training data, else the parent's")] = Field(
        "auto", description="Whether the model may give no answer. It is stored with the weights."
    )
    no_answer_threshold: Annotated[
        float, Needs("no_answer", ("auto", "on")), Auto("the parent's if the run does not train, else 0")
    ] = Field(
        0.0, description="How far `no answer` must score above the best span. Higher gives fewer empty predictions."
    )

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        # Either may yet be chosen to suit the other.
        are_known = self.model_fields_set.issuperset(["max_length", "overlap"])
        if are_known and self.max_length - self.overlap < MIN_WINDOW_STRIDE:
            raise ValueError(
                f"an overlap of {self.overlap} leaves no room in a window of {self.max_length} tokens; "
                f"lower overlap to {self.max_length - MIN_WINDOW_STRIDE} or less, or raise max_length"
            )
        return self

    @property
    def abstention_threshold(self) -> float | None:
        """None if the model never abstains. The course's decoder has no rule for it."""
        if self.no_answer != "on" or self.decoder == "course":
            return None
        return self.no_answer_threshold

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload:
        """`sizes` has each split's data sets by name."""
        val, test = (round(sum(part.tokens for part in self.portions(split, sizes).values())) for split in SPLITS[1:])
        return Workload(model, self.recipe, self.precision, val, test, evaluations=int(bool(val)))

    def portions(self, split: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> dict[str, Portion]:
        found = {}
        for name, size in sizes.get(split, {}).items():
            is_divided = split != "test" and size in sizes.get("val", {}).values()
            share = self._share_of_val if is_divided else 0
            if split == "train" and self.reads_passages_only:
                size = replace(size, questions=size.passages, question_length=0)
            count = size.questions * ((share or 1) if split == "val" else 1 - share)
            count = min(count, self.limit or count, self.shots_of(split) or count)
            found[name] = Portion.of(size, count, self.max_length, self.overlap)
        return found

    @property
    def _share_of_val(self) -> float:
        """The share of the val data that it validates on, or 0 if it takes all."""
        return 1 / self.folds if self.folds else self.holdout or 0

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        """Raises an InputError if the recipe cannot use these inputs. An ancestor stands in for an unfinished run."""
        for folder in (*inputs.get(START, ()), *inputs.get(MEMBER, ())):
            check_window_fits(folder, self.max_length)
