import shutil

import pytest

from engine.errors import InputError
from engine.model.source import check_window_fits, find_model


@pytest.fixture
def folder(models, tmp_path):
    return shutil.copytree(models["bert"], tmp_path / "model")


def test_a_folders_revision_follows_its_content_and_not_its_path(models, folder):
    assert find_model(str(folder)).revision == find_model(str(models["bert"])).revision
    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    assert find_model(str(folder)).revision != find_model(str(models["bert"])).revision


def test_pickled_weights_are_never_loaded(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled weights are never loaded"):
        find_model(str(folder))


def test_cut_off_weights_are_noticed(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut off or damaged"):
        find_model(str(folder))


def test_robertas_two_unused_positions_do_not_count(models):
    check_window_fits(models["roberta"], 512)
    with pytest.raises(InputError, match="at most 512 tokens"):
        check_window_fits(models["roberta"], 513)
