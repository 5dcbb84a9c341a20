import pytest

from engine.data.io.formats import read_dataset
from engine.evaluation.diagnosis import Losses, diagnose
from engine.evaluation.trivial import best_trivial_baseline, trivial_scores

WORDS = [f"w{n}" for n in range(200)]
PASSAGE = " ".join(WORDS)


@pytest.mark.parametrize(
    ("answers", "system", "f1"),
    [
        ([[" ".join(WORDS[:25])]], "each passage's first 25 words", 100),
        ([[" ".join(WORDS[100:])]], "the whole passage", 200 / 3),
        ([[], [], ["w0"]], "never answering", 200 / 3),
    ],
)
def test_the_best_of_the_trivial_systems_is_the_baseline(answers, system, f1):
    baseline = best_trivial_baseline(trivial_scores([(PASSAGE, golds) for golds in answers], None))
    assert (baseline["trivial_system"], baseline["trivial_f1"]) == (system, pytest.approx(f1))


def test_on_policyqa_a_model_at_25_is_no_better_than_copying(real_data):
    examples = read_dataset(real_data / "policyqa/dev.json").examples
    baseline = best_trivial_baseline(trivial_scores([(example.passage, example.answers) for example in examples], None))
    assert baseline["opening_f1"] < 25.5 < baseline["trivial_f1"]
    score = {"n": 3809, "f1": 25.5, "never_f1": 0, "abstained": 0, "blank": 0, "no_answer_f1": None, "one_answer": 1}
    assert [warning["kind"] for warning in diagnose({}, score | baseline, Losses())] == ["trivial"]
