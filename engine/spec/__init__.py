"""What a run can be. Flags, stored records and fingerprints all come from these classes."""

from engine.spec.base import SPLITS, Decoder, Lineage, Precision, Spec
from engine.spec.combine import CombineSpec
from engine.spec.fields import auto_of, choices_of, fields_in_order, flag_of, needs_of
from engine.spec.generate import GenerateSpec
from engine.spec.marks import Auto, Flag, Needs, Reads
from engine.spec.parsing import field_problem, parse_spec, stored_fields, stored_spec
from engine.spec.recipes import (
    BaselineSpec,
    EvalSpec,
    FinetuneSpec,
    MlmSpec,
    ShuffledSpec,
    SupervisedSpec,
    TrainingSpec,
)
from engine.spec.registry import RECIPES, Recipe, all_recipes, plugins_of, spec_class
from engine.spec.reptile import ReptileSpec
