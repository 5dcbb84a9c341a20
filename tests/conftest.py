import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from engine.augment import wordnet as wordnet_source
from rqa_console.cli.main import main
from rqa_console.jobs.launch import dispatcher_lease
from rqa_console.lab import Lab
from rqa_console.machine.cores import count_cores
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.workspace.paths import Workspace
from tests.support.chat_server import ChatServer
from tests.support.models import FAMILIES, save_model
from tests.support.processes import QUICK_WORKER, kill_all

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# The models are tiny, and on a busy machine threads that wait for each other make the tests five times slower.
torch.set_num_threads(1)
HAS_GPU = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def cards_only_for_gpu_tests(request, monkeypatch):
    """The others compare bit for bit, which only a CPU allows. CUDA reads its variable once, so both are needed."""
    if request.node.get_closest_marker("gpu"):
        if not HAS_GPU:
            pytest.skip("there is no CUDA GPU")
    else:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.delenv("RQA_MPS", raising=False)


@pytest.fixture(autouse=True)
def own_configuration(tmp_path, monkeypatch):
    """So that no test signs with the developer's key, loads their plug-ins, or sends their API key."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "configuration"))
    monkeypatch.delenv("RQA_PLUGINS", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return {family: save_model(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_demo_data(folder)
    return folder / "demo"


@pytest.fixture
def real_data():
    if "RQA_REAL_DATA" not in os.environ:
        pytest.skip("RQA_REAL_DATA does not name a folder of the real data")
    return Path(os.environ["RQA_REAL_DATA"])


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty workspace that is also the working folder."""
    root = tmp_path / "workspace"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.delenv("RQA_WORKSPACE", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    yield Workspace.at(root)
    kill_all(root)


@pytest.fixture
def paused(workspace):
    """Takes the dispatcher's place, so that queued runs stay queued until it is released."""
    claim = dispatcher_lease(workspace)
    assert claim.acquire()
    yield claim
    claim.release()


@pytest.fixture
def warned():
    return []


@pytest.fixture
def lab(workspace, warned):
    return Lab(workspace.root, warn=warned.append)


@pytest.fixture
def small(models, demo_data):
    """The fields of a run that takes a second or two."""
    return {
        "model": str(models["distilbert"]),
        "train": str(demo_data / "cooking_train"),
        "val": str(demo_data / "cooking_val"),
        "limit": 24,
        "lr": 1e-3,
        "batch_size": 8,
    }


@pytest.fixture
def one_at_a_time(workspace, monkeypatch):
    """Gives each run all the cores, so that the others wait for it."""
    monkeypatch.setenv("OMP_NUM_THREADS", str(count_cores()))


@pytest.fixture
def quick(small, one_at_a_time, monkeypatch):
    """The fields of a run whose worker only pretends to train, and so starts at once."""
    monkeypatch.setenv("PYTHONPATH", QUICK_WORKER)
    return small | {"max_steps": 5}


@pytest.fixture
def server():
    """A local chat API, which answers each question with its passage's first word until a test says otherwise."""
    with ChatServer() as server:
        yield server


@pytest.fixture
def small_flags(small):
    return [word for field, value in small.items() for word in (f"--{field.replace('_', '-')}", str(value))]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def rqa(workspace, monkeypatch, capfd):
    """Runs a command in this process, which saves its start-up."""

    def call(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["rqa", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capfd.readouterr())

    return call


@pytest.fixture
def wordnet():
    return wordnet_source.installed_wordnet() or pytest.skip("WordNet is not installed: apt-get install wordnet-base")


@pytest.fixture
def no_wordnet(tmp_path, monkeypatch):
    """A machine with no WordNet and no network. Gives NLTK's empty data folder."""
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    monkeypatch.setattr("nltk.download", lambda *arguments, **options: False)
    wordnet_source._reader.cache_clear()
    wordnet_source._look_up.cache_clear()
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    return tmp_path
