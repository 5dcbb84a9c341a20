import numpy as np
import pytest

from rqa_console.analysis.intervals import holm, student_quantile, student_tail
from rqa_console.analysis.samples import Clusters, ScoreSample, contrast
from tests.support.simulation import Experiment, calibration_trial, cluster_sizes, share_of

EACH_ALONE = Clusters.of([str(number) for number in range(30)])


def sample(values, *training):
    """A row of values for each seed. A seed's training runs are named by letters."""
    values = np.array(values, dtype=float)
    return ScoreSample(values, np.ones_like(values), [frozenset(runs) for runs in training])


@pytest.mark.parametrize(
    ("tail", "freedom", "t"), [(0.025, 1, 12.706), (0.005, 4, 4.604), (0.0005, 120, 3.373), (0.005, 1000, 2.581)]
)
def test_students_t_as_tables_print_it(tail, freedom, t):
    assert student_quantile(tail, freedom) == pytest.approx(t, abs=0.001)
    assert student_tail(t, freedom) == pytest.approx(tail, rel=0.005)


def test_holm_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]) == [1.0, 1.0]


def test_with_one_question_a_passage_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).uniform(0, 100, size=(2, 30))
    found = contrast(ScoreSample.of_one_model(second), ScoreSample.of_one_model(first), EACH_ALONE).estimate.difference
    half_width = 2.0452 * np.std(second - first, ddof=1) / np.sqrt(30)
    assert (found.low, found.high) == pytest.approx((found.delta - half_width, found.delta + half_width), abs=0.01)


def test_a_twin_differs_by_exactly_zero_in_whatever_order_its_seeds_come():
    values = np.random.default_rng(0).uniform(0, 100, size=(3, 30))
    found = contrast(sample(values, "a", "b", "c"), sample(values[::-1], "d", "e", "f"), EACH_ALONE)
    assert (found.estimate.difference.delta, found.estimate.difference.p) == (0, 1)


@pytest.mark.parametrize(
    ("own", "reference", "enough"),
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
def test_seeds_count_only_as_far_as_they_repeat_the_training_that_differs(own, reference, enough):
    sides = [sample(np.ones((len(training), 30)), *training) for training in (own, reference)]
    assert contrast(*sides, EACH_ALONE).has_enough_seeds == enough


@pytest.mark.parametrize("seeds", [1, 2, 3])
@pytest.mark.parametrize(
    "experiment",
    [Experiment(cluster_sizes(20, True)), Experiment(cluster_sizes(20, False), one_passage_a_file=True)],
    ids=["unequal passages", "one passage in each file"],
)
def test_equal_methods_are_seldom_better_or_worse(experiment, seeds):
    """`python -m benchmarks.verdicts` has more cases, with 2,000 trials of each."""
    trials = 300 if seeds == 3 else 40
    assert share_of({"better", "worse"}, experiment, trials, seeds=seeds, seed_sd=2) <= (6.5 if seeds == 3 else 0)


def test_the_simulation_has_luck_enough_to_fool_a_single_seed_and_finds_a_true_gain():
    experiment = Experiment(cluster_sizes(200, False))
    assert share_of({"ahead", "behind"}, experiment, 100, seeds=1, seed_sd=2) > 15
    assert share_of({"better"}, experiment, 50, seeds=3, seed_sd=0.5, gain=8) > 90


@pytest.mark.parametrize(("target", "questions"), [(80, 100), (90, 400)])
def test_a_calibrated_threshold_meets_its_target(target, questions):
    random = np.random.default_rng(0)
    promised = list(filter(None, (calibration_trial(random, questions, target, per_passage=5) for _ in range(100))))
    assert len(promised) >= 60
    assert np.mean([accuracy >= target for accuracy in promised]) >= 0.9
