import numpy as np
import pytest

from rqa_console.reports.scores.statistics import holm, paired_bootstrap

# As in the out-of-domain files: few passages with many questions, and many with one.
PASSAGE_SIZES = {"duorc": [7] * 18, "race": [1] * 100 + [2] * 14, "relation_extraction": [1] * 128}
DATASETS = [name for name, sizes in PASSAGE_SIZES.items() for size in sizes for _ in range(size)]
PASSAGE_OF = np.repeat(*zip(*enumerate(size for sizes in PASSAGE_SIZES.values() for size in sizes), strict=True))
PASSAGES = [str(passage) for passage in PASSAGE_OF]


def simulated_sides(random, seeds=1, seed_noise=0.0):
    """Two equally good methods. Each has its own luck on a passage, which all the passage's questions share."""
    difficulty = random.normal(size=len(PASSAGES))

    def side():
        luck = 1.5 * random.normal(size=PASSAGE_OF.max() + 1)[PASSAGE_OF]
        noise = 0.5 * random.normal(size=(seeds, len(PASSAGES))) + seed_noise * random.normal(size=(seeds, 1))
        return 100.0 * (difficulty + luck + noise > 0)

    return [side(), side()]


def coverage(trials, passages=PASSAGES, **simulation):
    random = np.random.default_rng(5)
    found = [
        paired_bootstrap(simulated_sides(random, **simulation), passages, DATASETS, 1000)[0] for _ in range(trials)
    ]
    return np.mean([difference.low <= 0 <= difference.high for difference in found])


def test_with_no_true_difference_the_interval_covers_zero_95_times_in_100():
    assert 0.92 <= coverage(600) <= 0.98


def test_resampling_questions_instead_of_passages_would_cover_too_seldom():
    assert coverage(200, passages=[str(question) for question in range(len(PASSAGES))]) < 0.9


def test_the_interval_takes_in_the_noise_between_seeds():
    assert coverage(300, seeds=5, seed_noise=0.5) >= 0.9
    assert coverage(100, seeds=1, seed_noise=0.5) < 0.8


def test_a_twin_differs_by_exactly_zero():
    scores = np.random.default_rng(0).uniform(0, 100, size=(1, len(PASSAGES)))
    assert paired_bootstrap([scores, scores.copy()], PASSAGES, DATASETS) == [(0.0, 0.0, 0.0, 1.0)]


def test_a_gain_on_every_question_is_certain():
    scores = np.random.default_rng(0).uniform(0, 90, size=(1, len(PASSAGES)))
    [found] = paired_bootstrap([scores, scores + 2], PASSAGES, DATASETS)
    assert found[:3] == pytest.approx((2, 2, 2))
    assert found.p < 0.001


def test_an_interval_is_repeatable_and_ignores_the_other_rows():
    first, second = simulated_sides(np.random.default_rng(1))
    [alone] = paired_bootstrap([first, second], PASSAGES, DATASETS)
    assert paired_bootstrap([first, first / 2, second], PASSAGES, DATASETS)[1] == pytest.approx(alone)


def test_holm_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]) == [1.0, 1.0]
