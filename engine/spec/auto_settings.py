"""Choosing how a run reads and scores, where the user has not said: from its data, or else from its parents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from engine.data.profile import DataProfile
from engine.evaluation.languages import main_language
from engine.model.inference_config import READING_FIELDS
from engine.spec.auto_data import AS_IN_THE_PARENT, Choice, Choices, ParentSettings
from engine.spec.base import Spec
from engine.spec.reader import MIN_WINDOW_STRIDE, ReaderSpec
from engine.spec.recipes import TrainingSpec

# The longest answers are often labelling errors, such as a whole table.
_SHARE_OF_ANSWERS_TO_FIT = 0.99
_ANSWER_LENGTH_STEP = 10
# Precision goes with the machine, and min_confidence is no field of a run.
_INHERITED = tuple(name for name in READING_FIELDS if name not in ("precision", "min_confidence"))


@dataclass(frozen=True)
class Evidence:
    """What the choices rest on. A profile is None where the run has no such data, or it has not been read."""

    train: DataProfile | None = None
    scored: DataProfile | None = None
    """The val and test data together."""
    parents: Sequence[ParentSettings] = ()
    teacher: ParentSettings | None = None


def choose_settings(spec: Spec, evidence: Evidence) -> Choices:
    """A choice for the language, and for each of a reader's fields, where the spec was not given one."""
    choices = {"language": Choice(None)}
    if isinstance(spec, ReaderSpec):
        choices |= _reader_settings(spec, evidence)
    texts = evidence.scored or evidence.train
    language = main_language(texts.languages) if texts else None
    if language and language != choices["language"].value:
        choices["language"] = Choice(language, "the script of the passages")
    return {name: choice for name, choice in choices.items() if name not in spec.model_fields_set}


def _reader_settings(spec: ReaderSpec, evidence: Evidence) -> Choices:
    given = spec.model_fields_set
    learns_answers = isinstance(spec, TrainingSpec) and not spec.reads_passages_only
    inherited = _inherited(spec, evidence.parents)
    choices = {name: Choice(getattr(spec, name)) for name in _INHERITED}
    choices |= {name: choice for name, choice in inherited.items() if name not in given}

    # The labels of the scored data decide only what neither training nor a parent can.
    labels, source = None, ""
    if learns_answers and evidence.train and evidence.train.labelled:
        labels, source = evidence.train, "training"
    elif "no_answer" not in inherited and spec.is_scored and evidence.scored:
        labels, source = evidence.scored, "scored"

    _fit_window(spec, choices, evidence.parents)
    if labels:
        _fit_answers(spec, choices, labels, source)
        choices["no_answer"] = _abstention(labels, source)
    if _learns_to_abstain_from_teacher(evidence):
        choices["no_answer"] = Choice("on", "the teacher may abstain")
    if choices["no_answer"].value == "auto":
        choices["no_answer"] = Choice("off")
    return choices


def window_for(spec: ReaderSpec, longest_window: int | None) -> dict[str, int]:
    """The `max_length` and `overlap` with which a model of that limit answers, where there is no data to go by."""
    choices = {name: Choice(getattr(spec, name)) for name in ("max_length", "overlap")}
    _fit_window(spec, choices, [ParentSettings({}, longest_window=longest_window)])
    return {name: choice.value for name, choice in choices.items()}


def _inherited(spec: ReaderSpec, parents: Sequence[ParentSettings]) -> Choices:
    """The settings that the parents agree on. Where they differ, those that suit all of them."""
    reconcile = {"max_length": min, "overlap": min, "max_answer_length": max, "no_answer": _on_if_any}
    choices = {}
    for name in _INHERITED:
        values = [parent.settings[name] for parent in parents if name in parent.settings]
        if not values:
            continue
        if name in reconcile:
            value = reconcile[name](values)  # type: ignore[operator]
        elif len(set(values)) == 1:
            value = values[0]
        else:
            continue
        is_default = value == type(spec).model_fields[name].default
        choices[name] = Choice(value, "" if is_default else AS_IN_THE_PARENT)
    if isinstance(spec, TrainingSpec):
        # It was fitted to the parent's logits, which training changes.
        choices.pop("no_answer_threshold", None)
    return choices


def _on_if_any(values: Sequence[str]) -> str:
    return "on" if "on" in values else "off"


def _fit_window(spec: ReaderSpec, choices: Choices, parents: Sequence[ParentSettings]) -> None:
    """Shrink the window to what the model can read, and the overlap to what the window has room for."""
    limits = [parent.longest_window for parent in parents if parent.longest_window]
    if "max_length" not in spec.model_fields_set and limits and min(limits) < choices["max_length"].value:
        choices["max_length"] = Choice(min(limits), "the most that the model reads")
    max_length = choices["max_length"].value
    fitted_in_parent = any(parent.settings.get("max_length") == max_length for parent in parents)
    too_large = choices["overlap"].value > _largest_overlap(max_length)
    if "overlap" not in spec.model_fields_set and too_large and not fitted_in_parent:
        choices["overlap"] = Choice(_largest_overlap(max_length), "to fit the window")


def _largest_overlap(max_length: int) -> int:
    """With half of each window, every token is already read twice."""
    return min(max_length // 2, max_length - MIN_WINDOW_STRIDE)


def _fit_answers(spec: ReaderSpec, choices: Choices, labels: DataProfile, source: str) -> None:
    """Allow answers as long as the data's. Only an answer no longer than the overlap is sure to be in one window."""
    needed = labels.answer_length(_SHARE_OF_ANSWERS_TO_FIT)
    rounded = math.ceil(needed / _ANSWER_LENGTH_STEP) * _ANSWER_LENGTH_STEP
    max_length = choices["max_length"].value
    reason = f"to fit {_SHARE_OF_ANSWERS_TO_FIT:.0%} of the {source} answers"

    longest = min(rounded, max_length)
    if min(needed, max_length) > choices["max_answer_length"].value:
        choices["max_answer_length"] = Choice(longest, reason)
    overlap = min(rounded, _largest_overlap(max_length))
    if min(needed, overlap) > choices["overlap"].value:
        choices["overlap"] = Choice(overlap, reason)


def _abstention(labels: DataProfile, source: str) -> Choice:
    """Abstaining where every question has an answer could only lose, and would make any child look like a gain."""
    if labels.unanswerable:
        return Choice("on", f"{labels.unanswerable:,} of {labels.labelled:,} {source} questions have no answer")
    return Choice("off", f"every {source} question has an answer")


def _learns_to_abstain_from_teacher(evidence: Evidence) -> bool:
    teacher_abstains = evidence.teacher is not None and evidence.teacher.settings.get("no_answer") == "on"
    return teacher_abstains and evidence.train is not None and evidence.train.unlabelled > 0
