"""The parts of `make bench` that the GPU check does not run."""

from benchmarks.speed.arena import BenchmarkConfig
from benchmarks.speed.preparing import prepare, write_repeated
from engine.data.io.writing import write_squad
from tests.support.data import example


def test_preparing_counts_the_questions_and_their_windows(models, tmp_path):
    (tmp_path / "indomain_train").mkdir()
    write_squad(tmp_path / "indomain_train/ships", [example("the ship left Oslo", "Oslo")])
    write_repeated(BenchmarkConfig(models["bert"], tmp_path, tmp_path), tmp_path / "repeated", questions=6)
    cost = prepare(tmp_path / "repeated")
    assert (cost.questions, cost.windows) == (6, 6)
