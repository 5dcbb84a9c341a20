"""The cascade's curve, its matching share, and the check on held-out questions."""

import random

import pytest


@pytest.fixture
def cascade_of(lab):
    """Takes, for each question, the small model's confidence, and whether it and the large model are right."""

    def cascade_of(rows):
        data = [
            {"id": f"q{n}", "question": "Who?", "context": f"Ada met Bob {n}.", "answer": "Ada"}
            for n in range(len(rows))
        ]
        answers = {True: "Ada", False: "Bob"}
        small = [{"id": f"q{n}", "prediction": answers[row[1]], "confidence": row[0]} for n, row in enumerate(rows)]
        large = [{"id": f"q{n}", "prediction": answers[row[2]]} for n, row in enumerate(rows)]
        lab.score(small, data, name="small")
        lab.score(large, data, name="large")
        return lab.cascade("small", "large").as_dict()

    return cascade_of


def test_the_least_confident_go_first_and_the_smallest_matching_share_is_named(cascade_of):
    # The small model gets its 40 least confident wrong. The large one gets the 10 most confident wrong.
    cascade = cascade_of([(n / 100, n >= 40, n < 90) for n in range(100)])
    f1 = {point["share_sent"]: point["f1"] for point in cascade["points"]}
    assert [f1[share] for share in (0, 20, 40, 90, 100)] == pytest.approx([60, 80, 100, 100, 90])
    assert cascade["match"] == pytest.approx({"share_sent": 30, "f1": 90, "min_confidence": 0.3})
    assert cascade["held_out"]["share_sent"] == pytest.approx(30, abs=5)
    assert cascade["held_out"]["delta_low"] < 0 < cascade["held_out"]["delta_high"]


def test_confidences_that_tie_cannot_be_told_apart_by_their_order(cascade_of):
    cascade = cascade_of([(0.5, n >= 10, True) for n in range(40)])
    assert cascade["points"][50]["f1"] == pytest.approx(87.5)
    assert cascade["match"] == {"share_sent": 100, "f1": 100, "min_confidence": None}


def test_a_small_model_that_is_as_good_passes_nothing_on(cascade_of):
    cascade = cascade_of([(n / 40, True, n % 2 == 0) for n in range(40)])
    assert (cascade["match"]["share_sent"], cascade["held_out"]["share_sent"]) == (0, 0)


def test_a_threshold_that_fits_noise_does_worse_on_held_out_questions(cascade_of):
    gaps = []
    for seed in range(8):
        draw = random.Random(seed).random
        cascade = cascade_of([(draw(), draw() < 0.5, draw() < 0.65) for _ in range(60)])
        gaps.append(cascade["held_out"]["f1"] - cascade["match"]["f1"])
    assert sum(gaps) < 0


def test_few_passages_are_not_checked(cascade_of):
    cascade = cascade_of([(n / 10, n >= 4, True) for n in range(10)])
    assert cascade["held_out"] is None
    assert "not checked" in cascade["notes"][1]
