"""Warnings that a run's score does not mean what it seems to, each with its mend."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

from engine.evaluation.trivial import NEVER_ANSWERING, opening_name
from engine.events import Score

SUSPECT = ("collapsed", "diverged")
"""A gain by a run with one of these is not believed."""
LOSSES_AT_EACH_END = 10
_MIN_QUESTIONS = 20
_F1_OF_GUESSING = 15


class RunWarning(TypedDict):
    kind: str
    message: str


class Losses(NamedTuple):
    """The training loss at a run's first steps and at its latest ones."""

    first: Sequence[float] = ()
    latest: Sequence[float] = ()
    steps: int = 0


def diagnose(
    spec: Mapping[str, Any], score: Score | None, losses: Losses, best_at_start: bool = False
) -> list[RunWarning]:
    """`score` is the pooled one: a run's result or, until it has one, its latest evaluation."""
    if spec.get("probe") not in (None, "clean"):  # A low score is then the finding, and no fault of the run.
        return []
    found = {
        "diverged": _divergence(0 if spec.get("outer_update") == "interpolate" else spec.get("lr", 0), score, losses)
    }
    if score and score["n"] >= _MIN_QUESTIONS and "blank" in score:
        found["collapsed"] = _collapse(score, "empty_share" in spec)
        found["trivial"] = None if any(found.values()) else _triviality(score)
    if spec.get("recipe") == "score":  # Each ends in advice on training, which rqa did not do here.
        found = {kind: message.rpartition(". ")[0] + "." for kind, message in found.items() if message}
    if score and score.get("missing"):
        found["incomplete"] = (
            f"It has no prediction for {score['missing']:,} of its {score['n']:,} questions, which score 0."
        )
    if score and score.get("trained_on"):
        found["trained_on"] = (
            f"It or an ancestor trained on the passages of {score['trained_on']:,} of its {score['n']:,} "
            f"{score.get('split', 'val')} questions, so its score is too high. Comparisons leave those questions out."
        )
    if best_at_start:
        found["best_at_start"] = (
            "It was best at step 0, so its weights are those that it started from. Try a lower --lr, or more data."
        )
    return [RunWarning(kind=kind, message=message) for kind, message in found.items() if message]


def out_of_patience(step: int, total_steps: int, patience: int) -> str:
    evaluations = f"{patience} evaluation{'s' * (patience != 1)}"
    return f"It stopped early, at step {step:,} of {total_steps:,}, after {evaluations} with no new best."


def _divergence(lr: float, score: Score | None, losses: Losses) -> str | None:
    if len(losses.first) < LOSSES_AT_EACH_END:
        return None
    start, now = fmean(losses.first[:3]), fmean(losses.latest)
    if now > 2 * start + 1:
        return f"It diverged: its loss rose from {start:.2f} to {now:.2f}. Lower --lr."
    if not score or score["n"] < _MIN_QUESTIONS or "blank" not in score:
        return None
    if score["blank"] >= 25 and now > 0.8 * losses.first[0]:
        return (
            f'It diverged: its loss has not fallen, and {score["blank"]:.0f}% of its answers are such as "a" and "-", '
            "which count as no answer. Lower --lr."
        )
    # An untrained model that diverges only goes on guessing, so its loss cannot rise. Its rate tells it from a slow
    # learner: AdamW moves a weight by about lr a step, and an encoder's weights are about 0.02 in size.
    stuck = (lr * losses.steps >= 0.02 and now > 0.95 * start) or (lr >= 0.01 and now > 0.7 * start)
    if stuck and (score["has_answer_f1"] or 0) < _F1_OF_GUESSING:
        return f"It diverged: at a rate of {lr:g} its loss is still {now:.2f}, and it only guesses. Lower --lr."
    return None


def _collapse(score: Score, has_empty_share: bool) -> str | None:
    never = score["never_f1"]
    silent = score["abstained"] + score["blank"]
    # The share of the answerable questions on which it says nothing, if it says nothing on all the others.
    if never < 90 and 100 * (silent - never * (score["no_answer_f1"] or 0) / 100) / (100 - never) >= 95:
        last = "train longer, or lower --empty-share" if has_empty_share else "or train longer"
        return (
            f"It collapsed to no answer: it gives none to {silent:.0f}% of the questions, and never answering scores "
            f"{never:.2f}. Start from a model that can read, {last}."
        )
    if score["one_answer"] >= 50:
        share = score["one_answer"]
        return f"It collapsed to one answer, which it wrongly gives to {share:.0f}% of the questions. Lower --lr."
    return None


def trivial_floor(score: Mapping[str, Any]) -> tuple[str, float]:
    """The name and the F1 of the best trivial system on a score's questions."""
    if score.get("trivial_system"):
        return score["trivial_system"], score["trivial_f1"]
    # Scores from before 0.3 have only these two.
    floors = {NEVER_ANSWERING: score["never_f1"], opening_name(): score["opening_f1"]}
    return max(floors.items(), key=lambda floor: floor[1])


def _triviality(score: Score) -> str | None:
    system, floor = trivial_floor(score)
    if score["f1"] > floor:
        return None
    hint = "Train longer, or start from a model that can read."
    if system == NEVER_ANSWERING and floor > 0:
        hint = "`rqa calibrate` finds a better no_answer_threshold."
    own = f"Its {score.get('split', 'val')} F1 of {score['f1']:.2f}"
    return f"{own} is no better than {system}, which scores {floor:.2f}. {hint}"
