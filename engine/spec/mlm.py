"""The spec of the recipe `mlm`, which continues an encoder's pretraining on new passages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from engine.model.language_head import find_language_head
from engine.run_files import STARTING_MODEL_ROLE
from engine.spec.base import Lineage, Model, T, Train, Val
from engine.spec.marks import Flag, Reads
from engine.spec.training import Epochs, ShuffledSpec


class MlmSpec(ShuffledSpec):
    """Adapt an encoder to new passages by masked language modelling, before fine-tuning."""

    reads_passages_only: ClassVar[bool] = True

    recipe: Literal["mlm"] = "mlm"
    model: Model = None
    train: Train = ("oodomain_train",)
    val: Val = ("oodomain_val",)
    epochs: Epochs = 3
    mask_share: Annotated[float, Flag("SHARE")] = Field(
        0.15, gt=0, le=1, description="Share of the tokens to mask and predict."
    )
    next_sentence: bool = Field(
        False, description="Add BERT's next-sentence task: predict whether a window's second part follows its first."
    )
    head_from: Annotated[str | None, Flag("NAME_OR_FOLDER"), Reads("head")] = Field(
        None,
        description="Take the language-model head from this pre-trained encoder. By default it comes from the base "
        "model or, if that is a DistilBERT with no such head, from the original DistilBERT.",
    )

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        """The earlier runs or models that the run reads, by what each is used for.

        Without `head_from`, the language-model head comes from the model that the chain of runs began with.
        """
        inputs = super().inherited_inputs(lineage)
        if not self.head_from:
            inputs["head"] = [lineage.first_model]
        return inputs

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        find_language_head(
            inputs["head"][0], inputs[STARTING_MODEL_ROLE][0], self.head_from
        )  # Raises if no head fits the encoder.
