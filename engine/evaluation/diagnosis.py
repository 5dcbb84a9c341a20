"""Warnings that a run's score does not mean what it seems to, each with a hint on what to do."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

from engine.evaluation.trivial import NEVER_ANSWERING, opening_baseline_name
from engine.events import Score

SUSPECT = ("collapsed", "diverged")
"""The kinds of warning that make a run's score untrustworthy, so that no gain by that run is believed."""
LOSSES_AT_EACH_END = 10
"""How many of a run's first training losses, and of its latest, the diagnosis needs."""

_MIN_QUESTIONS = 20
_F1_OF_GUESSING = 15
# These thresholds are percentages of the questions.
_MIN_BLANK_PERCENT_IF_DIVERGED = 25
_MIN_UNANSWERED_IF_COLLAPSED = 95
_MIN_SAME_ANSWER_IF_COLLAPSED = 50
_MOSTLY_UNANSWERABLE = 90
_TYPICAL_WEIGHT_SIZE = 0.02
_VERY_HIGH_LR = 0.01


class RunWarning(TypedDict):
    """A warning about a run, as it is stored. Programs match on `kind`."""

    kind: str
    message: str


class Losses(NamedTuple):
    """The training losses of a run's first steps and of its latest steps, and how many steps it has taken."""

    first: Sequence[float] = ()
    latest: Sequence[float] = ()
    steps: int = 0


class _Symptom(NamedTuple):
    """Something that is wrong with a run, and advice on how to train it better."""

    description: str
    training_hint: str


def diagnose(
    spec: Mapping[str, Any], score: Score | None, losses: Losses, best_at_start: bool = False
) -> list[RunWarning]:
    """Find the warnings that a run deserves.

    `score` is over all the data sets together: the run's result or, until it has one, its latest evaluation.
    `best_at_start` says that no checkpoint beat the evaluation at step 0.
    """
    # A probe alters the questions or passages to test robustness, so a low score is its finding, not a problem.
    if spec.get("probe") not in (None, "clean"):  # The probe `clean` alters nothing.
        return []

    messages = {}
    trained_elsewhere = spec.get("recipe") in ("score", "prompt")  # Advice on rqa's training flags would not apply.
    for kind, symptom in _find_symptoms(spec, score, losses).items():
        messages[kind] = symptom.description
        if not trained_elsewhere:
            messages[kind] += f" {symptom.training_hint}"
    if score and score.get("missing"):
        messages["incomplete"] = (
            f"The run has no prediction for {score['missing']:,} of its {score['n']:,} questions, and those score 0."
        )
    if score and score.get("trained_on"):
        messages["trained_on"] = (
            f"The run or an ancestor trained on the passages of {score['trained_on']:,} of its {score['n']:,} "
            f"{score.get('split', 'val')} questions, so its score is too high. Comparisons leave those questions out."
        )
    if best_at_start:
        messages["best_at_start"] = (
            "The model was best at step 0, before any training, so the run kept its starting weights. "
            "Try a lower --lr, or more data."
        )
    return [RunWarning(kind=kind, message=message) for kind, message in messages.items()]


def out_of_patience(step: int, total_steps: int, patience: int) -> str:
    """The message for a run that early stopping ended at `step`."""
    evaluations = "1 evaluation" if patience == 1 else f"{patience} evaluations"
    return f"Training stopped early, at step {step:,} of {total_steps:,}, after {evaluations} with no new best."


def _find_symptoms(spec: Mapping[str, Any], score: Score | None, losses: Losses) -> dict[str, _Symptom]:
    """Check whether a model diverged, collapsed, or else does no better than a trivial baseline.

    Returns the symptoms that were found, each under its kind of warning.
    """
    # The checks need statistics such as the share of blank answers, which early releases did not store.
    has_answer_statistics = score is not None and "blank" in score
    if score and (score["n"] < _MIN_QUESTIONS or not has_answer_statistics):
        score = None
    uses_adamw = spec.get("outer_update") != "interpolate"  # Reptile's interpolation ignores `lr`.
    lr = spec.get("lr", 0) if uses_adamw else 0

    symptoms = {"diverged": _check_divergence(lr, score, losses)}
    if score:
        symptoms["collapsed"] = _check_collapse(score, has_empty_share="empty_share" in spec)
        if not any(symptoms.values()):
            symptoms["trivial"] = _check_against_trivial_baseline(score)
    return {kind: symptom for kind, symptom in symptoms.items() if symptom}


def _check_divergence(lr: float, score: Score | None, losses: Losses) -> _Symptom | None:
    """Detect a learning rate that was too high: the loss rose, or it stalled while the answers are nonsense."""
    if len(losses.first) < LOSSES_AT_EACH_END:  # Too few steps to judge by.
        return None
    hint = "Lower --lr."
    initial_loss = fmean(losses.first[:3])
    latest_loss = fmean(losses.latest)
    if latest_loss > 2 * initial_loss + 1:
        return _Symptom(f"Training diverged: its loss rose from {initial_loss:.2f} to {latest_loss:.2f}.", hint)
    if not score:
        return None

    if score["blank"] >= _MIN_BLANK_PERCENT_IF_DIVERGED and latest_loss > 0.8 * losses.first[0]:
        return _Symptom(
            f"Training diverged: its loss has not fallen, and {score['blank']:.0f}% of the answers are fragments "
            'such as "a" or "-", which count as no answer.',
            hint,
        )

    # An untrained model that diverges just keeps guessing, so its loss cannot rise. What tells it from a slow learner
    # is that its learning rate was high enough to overwrite the weights.
    possible_weight_change = lr * losses.steps  # AdamW moves a weight by about lr in each step.
    stuck_after_many_steps = possible_weight_change >= _TYPICAL_WEIGHT_SIZE and latest_loss > 0.95 * initial_loss
    stuck_at_very_high_lr = lr >= _VERY_HIGH_LR and latest_loss > 0.7 * initial_loss
    if (stuck_after_many_steps or stuck_at_very_high_lr) and (score["has_answer_f1"] or 0) < _F1_OF_GUESSING:
        return _Symptom(
            f"Training diverged: at a learning rate of {lr:g} its loss is still {latest_loss:.2f}, "
            "and the model only guesses.",
            hint,
        )
    return None


def _check_collapse(score: Score, has_empty_share: bool) -> _Symptom | None:
    """Detect a model that ignores the question: it hardly ever answers, or mostly gives the same wrong answer.

    `has_empty_share` says whether the recipe has the field `empty_share`, the share of the windows without an answer
    that are trained on. The hint can then recommend lowering it.
    """
    # All of these are percentages of all the questions. The F1 of never answering is the unanswerable share.
    unanswerable = score["never_f1"]
    unanswered = score["abstained"] + score["blank"]  # A blank answer, such as "a" or "-", is empty once normalized.
    if unanswerable < _MOSTLY_UNANSWERABLE:
        rightly_unanswered = unanswerable * (score["no_answer_f1"] or 0) / 100
        answerable = 100 - unanswerable
        if 100 * (unanswered - rightly_unanswered) / answerable >= _MIN_UNANSWERED_IF_COLLAPSED:
            other_remedies = "train longer, or lower --empty-share" if has_empty_share else "or train longer"
            return _Symptom(
                f"The model collapsed to no answer: it leaves {unanswered:.0f}% of the {score.get('split', 'val')} "
                f"questions unanswered, and never answering scores {unanswerable:.2f} F1.",
                f"Start from a model that is already trained for QA, {other_remedies}.",
            )
    if score["one_answer"] >= _MIN_SAME_ANSWER_IF_COLLAPSED:
        return _Symptom(
            f"The model collapsed to one answer, which it wrongly gives to {score['one_answer']:.0f}% of the "
            "questions.",
            "Lower --lr.",
        )
    return None


def _check_against_trivial_baseline(score: Score) -> _Symptom | None:
    """Detect a model that scores no higher than a baseline that does not read the question.

    Such a baseline never answers, or gives the passage's first words or the whole passage as its answer.
    """
    baseline, baseline_f1 = _stored_trivial_baseline(score)
    if score["f1"] > baseline_f1:
        return None
    hint = "Train longer, or start from a model that is already trained for QA."
    if baseline == NEVER_ANSWERING and baseline_f1 > 0:
        hint = "Use `rqa calibrate` to find a better no_answer_threshold."
    strategy = baseline if baseline == NEVER_ANSWERING else f"copying {baseline}"
    return _Symptom(
        f"The {score.get('split', 'val')} F1 of {score['f1']:.2f} is no better than {strategy}, "
        f"which scores {baseline_f1:.2f}.",
        hint,
    )


def _stored_trivial_baseline(score: Score) -> tuple[str, float]:
    """The name and the F1 of the best baseline that ignores the question, among those that a score records."""
    if score.get("trivial_system"):
        return score["trivial_system"], score["trivial_f1"]
    # Scores stored before rqa 0.3 have only two baselines: never answering, and answering with the passage's opening.
    if score["never_f1"] >= score["opening_f1"]:
        return NEVER_ANSWERING, score["never_f1"]
    return opening_baseline_name(), score["opening_f1"]
