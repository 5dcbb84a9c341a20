import pytest

from engine.data.io import example_cache
from engine.data.io.example_cache import read_cached
from engine.data.io.formats import read_dataset
from tests.support.data import qa, squad, write_json


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(example_cache, "MIN_BYTES_TO_CACHE", 0)
    return write_json(
        tmp_path / "set.json", squad(("Zoë and Bo", qa("Bo", 3), qa("Ada", 0, id=2)), ("Al", qa("Al", 0)))
    )


def test_the_second_read_is_equal_and_does_not_parse_the_file(file, tmp_path, monkeypatch):
    read_cached(file, "set", tmp_path / "cache")
    monkeypatch.setattr(example_cache, "read_dataset", None)
    assert read_cached(file, "other", tmp_path / "cache") == read_dataset(file, "other")


def test_a_changed_file_is_read_again(file, tmp_path):
    read_cached(file, "set", tmp_path / "cache")
    write_json(file, squad(("Cy", qa("Cy", 0))))
    assert read_cached(file, "set", tmp_path / "cache").examples[0].passage == "Cy"


def test_a_damaged_or_unwritable_cache_costs_only_time(file, tmp_path):
    read_cached(file, "set", tmp_path / "cache")
    (stored,) = (tmp_path / "cache").iterdir()
    stored.write_bytes(stored.read_bytes()[:30])
    assert read_cached(file, "set", tmp_path / "cache") == read_cached(file, "set", stored) == read_dataset(file)
