"""A model's inference settings. They are kept in its config.json, so that they travel with the weights."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engine.model.source import config_path, read_config

CONFIG_KEY = "rqa"
READING_FIELDS = (
    "max_length",
    "overlap",
    "max_question_length",
    "max_answer_length",
    "decoder",
    "mention_bonus",
    "language",
    "precision",
    "no_answer",
    "no_answer_threshold",
    "top_windows",
    "answers",
    "span_threshold",
    "min_confidence",
)
"""The fields of a spec that decide how its model answers, and how the answers are scored."""


def inference_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the inference settings, such as the window length and the decoder, out of a spec's fields."""
    settings = {name: fields[name] for name in READING_FIELDS if name in fields}
    if fields.get("collection"):  # How much of a collection was read says nothing about a single document.
        settings["top_windows"] = None
    return settings


def with_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A model's inference settings with a user's changes applied.

    The value `auto` leaves a setting as it is, except for `precision`, where `auto` is a choice of its own.
    """
    merged = dict(settings)
    for name, value in overrides.items():
        if value != "auto" or name == "precision":
            merged[name] = value
    return merged


def read_inference_config(folder: Path) -> dict[str, Any]:
    """The settings stored with a model. Empty for a model that rqa did not make."""
    stored = read_config(folder).get(CONFIG_KEY)
    if not isinstance(stored, dict):
        return {}
    settings = inference_fields(stored)
    if settings.get("no_answer", "auto") == "auto":
        # Up to 0.2, a model stored `auto`, and beside it whether its training data had unanswerable questions.
        knows_no_answer = stored.get("knows_no_answer") is True
        settings["no_answer"] = "on" if knows_no_answer else "off"
    return settings


def write_inference_config(folder: Path, fields: Mapping[str, Any]) -> None:
    """Store the inference settings among a spec's `fields` in the configuration of the model in `folder`."""
    config = read_config(folder)
    config[CONFIG_KEY] = inference_fields(fields)
    config_path(folder).write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
