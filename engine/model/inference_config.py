"""A model's inference settings. They are kept in its config.json, so that they travel with the weights."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from engine.model.source import config_path, read_config

CONFIG_KEY = "rqa"
READING_FIELDS = (
    "max_length",
    "overlap",
    "max_answer_length",
    "decoder",
    "mention_bonus",
    "precision",
    "no_answer",
    "no_answer_threshold",
    "min_confidence",
)


class InferenceConfig(NamedTuple):
    """The windows, decoder and precision that a model's run used."""

    fields: Mapping[str, Any]
    knows_no_answer: bool = False
    """Whether its data had unanswerable questions. That decides `no_answer=auto` for questions without labels."""

    def as_config(self) -> dict[str, Any]:
        return {**reading_fields(self.fields), "knows_no_answer": self.knows_no_answer}


def reading_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in READING_FIELDS if name in fields}


def read_inference_config(folder: Path) -> InferenceConfig:
    stored = read_config(folder).get(CONFIG_KEY)
    stored = stored if isinstance(stored, dict) else {}
    return InferenceConfig(reading_fields(stored), stored.get("knows_no_answer") is True)


def write_inference_config(folder: Path, inference: InferenceConfig) -> None:
    config = read_config(folder) | {CONFIG_KEY: inference.as_config()}
    config_path(folder).write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
