"""What a run can be. Flags, stored records and fingerprints all come from these classes.

A released default is frozen: fingerprints leave out the fields that have theirs.
"""

from engine.spec.base import SPLITS, Decoder, Lineage, Precision, Spec
from engine.spec.combine import CombineSpec
from engine.spec.fields import choices_of, fields_in_order, flag_of, needs_of
from engine.spec.generate import GenerateSpec
from engine.spec.marks import Flag, Needs, Reads
from engine.spec.parsing import field_problem, parse_spec, stored_spec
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
