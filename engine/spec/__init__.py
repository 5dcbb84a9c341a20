"""Specs: the pydantic classes that declare what a run can be. Flags, stored records and fingerprints derive from them.

The classes inherit in this order: `Spec`, `ReaderSpec`, `TrainingSpec`, `ShuffledSpec`, `SupervisedSpec`.
"""

from engine.spec.base import SPLITS, Lineage, Spec
from engine.spec.combine import CombineSpec
from engine.spec.evaluate import EvalSpec
from engine.spec.fields import (
    auto_rule_of,
    choices_of,
    fields_by_group,
    fields_in_order,
    flag_of,
    is_free_text,
    is_switch,
    prerequisite_of,
)
from engine.spec.generate import GenerateSpec
from engine.spec.marks import Auto, Flag, FreeText, Needs, Reads
from engine.spec.mlm import MlmSpec
from engine.spec.parsing import field_problem, parse_reader_spec, parse_spec, stored_fields, stored_spec
from engine.spec.prompt import PromptSpec
from engine.spec.reader import Decoder, Precision, ReaderSpec
from engine.spec.registry import RECIPES, Recipe, all_recipes, plugins_of, spec_class
from engine.spec.reptile import ReptileSpec
from engine.spec.score import ScoreSpec
from engine.spec.supervised import BaselineSpec, FinetuneSpec, SupervisedSpec
from engine.spec.training import ShuffledSpec, TrainingSpec
