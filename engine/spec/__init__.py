"""What a run can be. Flags, stored records and fingerprints all come from these classes.

A released default is frozen: fingerprints leave out the fields that have theirs.
"""

from engine.spec.base import (
    DEFAULT_ENCODER,
    MAX_COPIES,
    MIN_WINDOW_STRIDE,
    SEVERAL_MODELS,
    SPLITS,
    Decoder,
    Flag,
    Needs,
    Precision,
    Spec,
    flag_of,
    needs_of,
)
from engine.spec.parsing import choices_of, field_problem, fields_in_order, parse_spec, spec_class
from engine.spec.recipes import (
    RECIPES,
    BaselineSpec,
    CombineSpec,
    EvalSpec,
    FinetuneSpec,
    MlmSpec,
    ReptileSpec,
    ShuffledSpec,
    SupervisedSpec,
    TrainingSpec,
)

__all__ = [
    "DEFAULT_ENCODER",
    "MAX_COPIES",
    "MIN_WINDOW_STRIDE",
    "RECIPES",
    "SEVERAL_MODELS",
    "SPLITS",
    "BaselineSpec",
    "CombineSpec",
    "Decoder",
    "EvalSpec",
    "FinetuneSpec",
    "Flag",
    "MlmSpec",
    "Needs",
    "Precision",
    "ReptileSpec",
    "ShuffledSpec",
    "Spec",
    "SupervisedSpec",
    "TrainingSpec",
    "choices_of",
    "field_problem",
    "fields_in_order",
    "flag_of",
    "needs_of",
    "parse_spec",
    "spec_class",
]
