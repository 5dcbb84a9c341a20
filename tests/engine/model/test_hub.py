"""Models from the Hub, through its real client and a local server."""

import shutil

import pytest
from huggingface_hub import constants
from transformers import AutoModelForQuestionAnswering

from engine.errors import InputError
from engine.model.source import cached_model, find_model
from tests.support.hub import serving_model

NAME = "lab/model"


@pytest.fixture
def sharded(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "sharded", ignore=shutil.ignore_patterns("*.safetensors"))
    AutoModelForQuestionAnswering.from_pretrained(models["bert"]).save_pretrained(folder, max_shard_size="100KB")
    (folder / "eval_results.json").write_text("{}")
    return folder


@pytest.fixture
def hub(sharded, tmp_path, monkeypatch):
    with serving_model(sharded) as server:
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server


def remove_from_the_cache(path):
    path.resolve().unlink()
    path.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("lost", "with_listing"),
    [("model-00002-*", True), ("model-00002-*", False), ("tokenizer_config.json", True)],
)
def test_what_an_interrupted_download_left_out_is_fetched(hub, lost, with_listing):
    folder = find_model(NAME).folder
    (path,) = folder.glob(lost)
    remove_from_the_cache(path)
    if not with_listing:  # An older client kept no listing of the repository.
        shutil.rmtree(folder.parents[1] / "trees")
    assert cached_model(NAME) is None
    assert find_model(NAME).folder == folder
    assert path.read_bytes() == hub.files[path.name]


def test_a_cached_model_needs_no_network_though_an_unrelated_file_is_absent(hub):
    folder = find_model(NAME).folder
    remove_from_the_cache(folder / "eval_results.json")
    hub.requests = 0
    assert find_model(NAME).folder == folder
    assert hub.requests == 0


def test_a_gated_model_is_called_gated(hub):
    hub.gated = True
    with pytest.raises(InputError, match=r"is gated\. Ask for access at https://huggingface.co/lab/model"):
        find_model(NAME)


def test_a_folder_that_lacks_a_shard_is_refused(sharded):
    (shard,) = sharded.glob("model-00002-*")
    shard.unlink()
    with pytest.raises(InputError, match=f"lacks {shard.name}"):
        find_model(str(sharded))
