"""Each field's neutral value, and the presets. Never change a value here: stored fingerprints depend on it.

A field's neutral value is the one under which a run behaves as it did before the field existed. For the fields of
rqa 0.2, it is that release's default. A fingerprint leaves out the fields that have their neutral value, and a stored
spec that lacks a field is read as having it. So a default can change without making new runs look like old ones.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from engine.spec.marks import Auto, marks_of

_BY_SPEC_CLASS: dict[str, dict[str, Any]] = {
    "Spec": {
        "preset": None,
        "limit": None,
        "seed": 42,
        "language": None,
        "holdout": None,
        "folds": None,
        "fold": 1,
        "group": "passage",
        "leave_out": None,
    },
    "ReaderSpec": {
        "max_length": 384,
        "overlap": 128,
        "max_question_length": 64,
        "max_answer_length": 30,
        "decoder": "exact",
        "mention_bonus": 0.0,
        "precision": "auto",
        "no_answer": "auto",
        "no_answer_threshold": 0.0,
        "top_windows": None,
        "collection": False,
        "answers": "one",
        "span_threshold": 0.15,
    },
    "ScoreSpec": {
        "predictions": None,
        "prediction_column": None,
        "confidence_column": None,
        "no_answer_text": None,
        "answers": "one",
    },
    "ProbedSpec": {"probe": None},
    "PromptSpec": {
        "endpoint": None,
        "prompt": "",  # No run has this, so that every fingerprint covers the prompt.
        "shots": 0,
        "max_reply_tokens": 128,
        "no_answer_text": None,
        "precision": "auto",
        "concurrency": 8,
        "timeout": 120.0,
        "retries": 4,
        "server_version": None,
    },
    "CombineSpec": {"method": "ensemble", "shares": None, "experts": None, "default_expert": None},
    "GenerateSpec": {
        "generator": "google/flan-t5-base",
        "per_100_words": 2.0,
        "min_f1": 80.0,
        "prompt": "{context}\n\nWrite a question about this text whose answer is: {answer}",
    },
    "TrainingSpec": {
        "max_steps": None,
        "shots": None,
        "lr": 3e-5,
        "eval_at_start": True,
        "keep": "best",
        "best_by": "f1",
        "patience": None,
        "drop_overlap": False,
        "warmup": 0.0,
        "decay": "none",
        "weight_decay": 0.0,
        "clip": None,
        "checkpoint_seconds": 600.0,
    },
    "ShuffledSpec": {"batch_size": 16, "mix": None},
    "SupervisedSpec": {
        "empty_share": 1.0,
        "loss": "window",
        "frozen_share": 0.0,
        "teacher": None,
        "teacher_weight": 0.75,
        "temperature": 1.5,
        "adversary": None,
        "adversary_lr": 1e-3,
        "generated": None,
        "augment": None,
        "alpha": 0.1,
        "n_aug": 1,
        "append_copies": True,
        "edit_words": "any",
        "edit_place": "any",
        "clean": False,
    },
    "BaselineSpec": {"epochs": 3, "eval_every": 2000},
    "FinetuneSpec": {"epochs": 5, "eval_every": 10},
    "MlmSpec": {
        "epochs": 3,
        "eval_every": 1000,
        "keep": "last",
        "mask_share": 0.15,
        "next_sentence": False,
        "head_from": None,
    },
    "ReptileSpec": {
        "epochs": 5,
        "eval_every": 1000,
        "split": "even",
        "held_out": "nat_questions",
        "feeding": "repeated",
        "batch_size": 18,
        "outer_update": "adamw",
        "eps": 0.1,
        "meta_gradient": "reptile",
        "meta_layers": "all",
        "inner_steps": 5,
        "inner_optimizer": "sgd",
        "inner_lr": 0.1,
        "tasks_per_round": 21,
    },
}

PREVIOUS_DEFAULTS = "0.2"
"""The name of the preset that gives the neutral values."""
_PAPER_VALUES = {"max_answer_length": 15, "clean": True}
"""The settings in which Lin and Zhou (2022) differ from the neutral values."""
# Their neutral values would validate a user's run on the benchmark's data, and let an answer depend on gold labels.
_NOT_SET_BY_PRESETS = ("holdout", "no_answer")


@lru_cache(maxsize=64)
def neutral_values(kind: type[BaseModel]) -> Mapping[str, Any]:
    """The neutral value of each field of a spec class that has one.

    At its neutral value, a field leaves a run as it was before the field existed. For a plug-in's field that is its
    default: the plug-in's code is part of the hash that identifies a run, so a changed default cannot go unnoticed.
    """
    values: dict[str, Any] = {}
    for ancestor in reversed(kind.__mro__):
        if ancestor.__module__.startswith("engine.spec."):
            values |= _BY_SPEC_CLASS.get(ancestor.__name__, {})
        elif issubclass(ancestor, BaseModel):
            annotated = vars(ancestor).get("__annotations__", {})
            declared_fields = annotated.keys() & kind.model_fields.keys()
            values |= {name: ancestor.model_fields[name].default for name in declared_fields}
    return values


@lru_cache(maxsize=64)
def preset_values(kind: type[BaseModel], preset: str) -> Mapping[str, Any]:
    """The values that a preset, a named set of defaults, gives to the fields of a spec class.

    The preset "0.2" has the defaults of that release of rqa, "paper" has the settings of Lin and Zhou (2022), and an
    unknown one has none. A field is left out if it gets that value anyway: it is the default, and rqa never chooses
    another by itself.
    """
    if preset not in (PREVIOUS_DEFAULTS, "paper"):
        return {}
    wanted = dict(neutral_values(kind))  # The defaults of rqa 0.2, with later features turned off.
    if preset == "paper":
        wanted |= {name: value for name, value in _PAPER_VALUES.items() if name in wanted}

    automatic_fields = marks_of(kind, Auto)
    values = {}
    for name, value in wanted.items():
        if name in _NOT_SET_BY_PRESETS:
            continue
        if name in automatic_fields or value != kind.model_fields[name].default:
            values[name] = value
    return values
