from engine.data.io.formats import read_dataset
from engine.events import Prepared


def test_shots_cut_the_training_data_alone(train):
    fields = {"limit": 20, "batch_size": 1, "epochs": 1, "max_steps": None, "max_length": 384, "eval_every": 99}
    none, few = (train(str(shots), shots=shots, **fields) for shots in (0, 3))
    assert [run.all(Prepared)[0].total_steps for run in (none, few)] == [0, 3]
    assert [run.results.scores[0]["n"] for run in (none, few)] == [20, 20]


def test_a_seed_draws_the_shots_and_more_shots_only_add_some(demo_data):
    dataset = read_dataset(next((demo_data / "cooking_train").iterdir()), "cooking")
    few, more, other = (set(dataset.limited(count, seed).examples) for count, seed in ((4, 1), (8, 1), (4, 2)))
    assert few < more
    assert few != other
