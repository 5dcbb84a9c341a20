import pytest

from engine.data.io.sources import find_data, named_files
from engine.errors import InputError
from rqa_console.analysis.grids import MACRO


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_a_path_as_typed_comes_before_the_datasets_folder(tmp_path, monkeypatch):
    make(tmp_path, "race", "datasets/race", "datasets/duorc")
    monkeypatch.chdir(tmp_path)
    assert find_data("race", [tmp_path / "datasets"]) == tmp_path / "race"
    assert find_data("duorc", [tmp_path / "datasets"]) == tmp_path / "datasets/duorc"
    with pytest.raises(InputError, match="no data 'squad'"):
        find_data("squad", [tmp_path / "datasets"])


def test_names_never_clash_with_each_other_or_with_the_pooled_score(tmp_path):
    make(tmp_path, "a/race.json", "a/all", "a/README.md", "a/.DS_Store", "b/race.jsonl.gz", "b/duorc")
    named = named_files([tmp_path / "a", tmp_path / "b", tmp_path / "b/duorc"])
    assert list(named) == ["a/all", "a/race", "duorc", "b/race"]


def test_names_never_clash_with_a_tables_own_columns(tmp_path):
    make(tmp_path, f"a/{MACRO}.csv", "a/Worst.csv")
    assert list(named_files([tmp_path / "a"])) == [f"a/{MACRO}", "a/Worst"]
