"""Confidence intervals, p-values and verdicts, against worked examples and simulations."""

import numpy as np
import pytest

from rqa_console.analysis.intervals import holm_adjust, t_critical_value, t_tail_probability
from rqa_console.analysis.samples import Clusters, ScoreSample, estimate_contrast
from tests.support.simulation import Experiment, calibration_trial, cluster_sizes, share_of

ONE_QUESTION_PER_PASSAGE = Clusters.of([str(number) for number in range(30)])


def sample(values, *training):
    """A sample with a row of values for each seed. Each text in `training` names a seed's training runs by letters."""
    values = np.array(values, dtype=float)
    return ScoreSample(values, np.ones_like(values), [frozenset(runs) for runs in training])


@pytest.mark.parametrize(
    ("tail", "degrees_of_freedom", "t"),
    [(0.025, 1, 12.706), (0.005, 4, 4.604), (0.0005, 120, 3.373), (0.005, 1000, 2.581)],
)
def test_students_t_as_tables_print_it(tail, degrees_of_freedom, t):
    assert t_critical_value(tail, degrees_of_freedom) == pytest.approx(t, abs=0.001)
    assert t_tail_probability(t, degrees_of_freedom) == pytest.approx(tail, rel=0.005)


def test_holm_worked_by_hand():
    assert holm_adjust([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm_adjust([0.7, 0.8]) == [1.0, 1.0]


def test_one_question_per_passage_gives_the_paired_t_interval():
    first, second = np.random.default_rng(0).uniform(0, 100, size=(2, 30))
    result = estimate_contrast(
        ScoreSample.of_one_model(second), ScoreSample.of_one_model(first), ONE_QUESTION_PER_PASSAGE
    ).estimate.difference
    half_width = 2.0452 * np.std(second - first, ddof=1) / np.sqrt(30)
    assert (result.low, result.high) == pytest.approx((result.delta - half_width, result.delta + half_width), abs=0.01)


def test_equal_scores_differ_by_exactly_zero_whatever_the_order_of_the_seeds():
    values = np.random.default_rng(0).uniform(0, 100, size=(3, 30))
    result = estimate_contrast(
        sample(values, "a", "b", "c"), sample(values[::-1], "d", "e", "f"), ONE_QUESTION_PER_PASSAGE
    )
    assert (result.estimate.difference.delta, result.estimate.difference.p) == (0, 1)


@pytest.mark.parametrize(
    ("method", "reference", "enough"),
    [
        (["a", "b", "c"], ["d", "e", "f"], True),
        (["a", "b"], ["d", "e", "f"], False),
        (["a", "b", "c"], [""], True),  # rqa did not train the reference.
        (["pa", "pb", "pc"], ["pd", "pe", "pf"], True),  # The parent p is the same for all.
        (["pa", "pb", "pc"], ["qd", "qe", "qf"], False),  # The luck of p against q was never repeated.
        (["pa", "pb", "pc"], ["p"], False),
        (["a", "a", "a"], [""], False),  # One model, scored three times.
    ],
)
def test_seeds_count_only_as_far_as_they_repeat_the_training_that_differs(method, reference, enough):
    sides = [sample(np.ones((len(training), 30)), *training) for training in (method, reference)]
    assert estimate_contrast(*sides, ONE_QUESTION_PER_PASSAGE).has_enough_seeds == enough


@pytest.mark.parametrize("seeds", [1, 2, 3])
@pytest.mark.parametrize(
    "experiment",
    [Experiment(cluster_sizes(20, True)), Experiment(cluster_sizes(20, False), one_passage_a_file=True)],
    ids=["unequal passages", "one passage in each file"],
)
def test_equal_methods_are_seldom_better_or_worse(experiment, seeds):
    """`python -m benchmarks.verdicts` has more cases, with 2,000 trials of each."""
    if seeds == 3:
        trials, max_percent = 300, 6.5
    else:  # With too few seeds, these verdicts are never given.
        trials, max_percent = 40, 0
    assert share_of({"better", "worse"}, experiment, trials, seeds=seeds, seed_sd=2) <= max_percent


def test_the_simulation_has_luck_enough_to_fool_a_single_seed_and_finds_a_true_gain():
    experiment = Experiment(cluster_sizes(200, False))
    assert share_of({"ahead", "behind"}, experiment, 100, seeds=1, seed_sd=2) > 15
    assert share_of({"better"}, experiment, 50, seeds=3, seed_sd=0.5, gain=8) > 90


@pytest.mark.parametrize(("target", "questions"), [(80, 100), (90, 400)])
def test_a_calibrated_threshold_meets_its_target(target, questions):
    random = np.random.default_rng(0)
    accuracies = [calibration_trial(random, questions, target, per_passage=5) for _ in range(100)]
    promised = [accuracy for accuracy in accuracies if accuracy]  # Some trials find no threshold.
    assert len(promised) >= 60
    assert np.mean([accuracy >= target for accuracy in promised]) >= 0.9
