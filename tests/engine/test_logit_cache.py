"""Runs give the same results with and without the logit cache, and compute nothing that is in it."""

import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from engine import events
from engine.data.cutting import WindowCutter
from engine.errors import RunError
from engine.file_cache import FileCache
from engine.model.attention import PACKABLE_MODELS
from engine.model.cached_reader import Runtime
from engine.model.device import Device
from engine.model.inference_config import write_inference_config
from engine.model.reader import Reader
from engine.model.saved_model import SavedModel
from tests.support.data import example
from tests.support.models import FAMILIES, save_model

NO_TRAINING = dict.fromkeys(["train", "lr", "batch_size"])
EXAMPLES = [example("the ship " * count + "left Oslo in 1802", "Oslo") for count in (1, 9, 4, 30, 2)]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def evaluate(train):
    return lambda name, **fields: train(name, **({"recipe": "eval"} | NO_TRAINING | fields))


@pytest.fixture
def forbid_loading(monkeypatch):
    return lambda: monkeypatch.setattr(Reader, "load", lambda *arguments: pytest.fail("a model was loaded"))


def outcome(run):
    """All that a run reports of its answers, scores and warnings."""
    assert run.error is None
    return run.all(events.Answered | events.Evaluated | events.Scored | events.Notice)


def logits_of(folder, cache, rows=range(5), dtype=torch.float32, seed=0):
    """The logits of some of the examples' windows, and the number that were computed."""
    runtime = Runtime(Device(dtype=dtype), cache and FileCache(cache))
    model = SavedModel(folder, runtime, seed, print)
    windows = WindowCutter(model.tokenizer, 128, 8).cut(EXAMPLES)
    (logits,) = model.logit_source.logits([[windows[row] for row in rows]])
    return logits, runtime.counts.computed


@pytest.mark.parametrize(
    "decoding",
    [
        {"no_answer": "on", "no_answer_threshold": -1.5},
        {"max_answer_length": 3},
        {"decoder": "probability"},
        {"mention_bonus": 2.0},
        {"limit": 7},
    ],
    ids=str,
)
def test_other_decoding_loads_no_model_and_gives_the_same(evaluate, cache, forbid_loading, decoding):
    uncached = evaluate("uncached", **decoding)
    first = evaluate("first", cache=cache, limit=None)
    forbid_loading()
    again = evaluate("again", cache=cache, **decoding)
    from_the_run = evaluate("child", cache=cache, model=str(first.folder / "best"), **decoding)
    assert (again.windows_computed, from_the_run.windows_computed) == ([0], [0])
    assert outcome(again) == outcome(from_the_run) == outcome(uncached)
    assert again.weights == uncached.weights


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"keep": "best", "eval_every": 1},
        {"keep": "best", "lr": 0},
        {"precision": "bf16"},
        {"recipe": "reptile", "batch_size": 6},
    ],
    ids=str,
)
def test_training_reads_its_first_score_from_the_cache_and_leaves_its_last(train, evaluate, small, cache, fields):
    fields = {"max_steps": 3} | fields
    precision = {"precision": fields.get("precision")}
    evaluate("base", cache=cache, **precision)
    trained = train("trained", cache=cache, **fields)
    uncached = train("uncached", **fields)
    assert trained.windows_computed == [0, *uncached.windows_computed[1:]]
    assert (outcome(trained), trained.weights) == (outcome(uncached), uncached.weights)

    saved = {"model": str(trained.folder / "best")} | precision
    scored = evaluate("scored", cache=cache, **saved)
    assert scored.windows_computed == [0]
    assert outcome(scored) == outcome(evaluate("scored-uncached", **saved))
    # The base model's logits and the kept step's. The other entries, which are JSON, describe models' folders.
    assert sum(b"weights_id" not in entry.read_bytes() for entry in (cache / "logits").iterdir()) <= 2


def test_a_resumed_run_never_takes_its_saved_weights_for_its_current_ones(train, cache):
    fields = {"max_steps": 4, "eval_every": 2, "keep": "best"}
    train("broken", lambda event: isinstance(event, events.Stepped) and event.step == 1, cache=cache, **fields)
    resumed = train("broken", cache=cache, **fields)
    assert resumed.all(events.Evaluated) == train("whole", **fields).all(events.Evaluated)[1:]


def test_an_ensemble_of_scored_members_runs_no_encoder(train, cache, demo_data, forbid_loading):
    test = str(demo_data / "history_val")
    members = [train(f"seed{seed}", cache=cache, seed=seed, max_steps=2, test=test).folder / "best" for seed in (1, 2)]
    fields = {"recipe": "combine", "members": members, "model": None, "test": test} | NO_TRAINING
    uncached = train("uncached", **fields)
    forbid_loading()
    ensemble = train("ensemble", cache=cache, **fields)
    assert (uncached.windows_computed, ensemble.windows_computed) == ([48, 96], [0, 0])
    assert outcome(ensemble) == outcome(uncached)


def test_a_new_head_is_cached_by_its_seed_and_warned_of_each_time(evaluate, tmp_path, cache):
    model = str(save_model(tmp_path / "headless", "bert", head=False))
    first, again, other = (evaluate(f"run{n}", cache=cache, model=model, seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert [run.windows_computed for run in (first, again, other)] == [[24], [0], [24]]
    assert outcome(again) == outcome(first)
    assert "new one from seed 1" in again.notices[0]
    child = evaluate("child", cache=cache, model=str(first.folder / "best"), seed=5)
    assert (child.windows_computed, child.results, child.notices) == ([0], first.results, first.notices[1:])


@pytest.mark.parametrize("family", FAMILIES)
def test_in_float32_a_packed_window_is_reused_from_any_batch(models, cache, family):
    logits_of(models[family], cache, rows=[3, 0])
    logits, computed = logits_of(models[family], cache)
    assert computed == (3 if family in PACKABLE_MODELS else 5)
    np.testing.assert_allclose(logits, logits_of(models[family], None)[0], atol=1e-6)


def test_in_half_precision_only_a_whole_batch_is_reused(models, cache):
    def count_computed(rows, dtype=torch.bfloat16):
        return logits_of(models["bert"], cache, rows, dtype)[1]

    assert count_computed([0, 1], torch.float32) == 2
    assert [count_computed(rows) for rows in ([0, 1], [0, 1], [0, 1, 2], [1, 0])] == [2, 0, 3, 2]


def test_the_cache_goes_by_a_models_content(models, tmp_path, cache):
    logits_of(models["bert"], cache)
    copy = shutil.copytree(models["bert"], tmp_path / "copy")
    write_inference_config(copy, {"max_answer_length": 5})
    assert logits_of(copy, cache)[1] == 0

    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert logits_of(copy, cache)[1] == 5
    config = copy / "config.json"
    config.write_text(config.read_text().replace('"gelu"', '"relu"'))
    assert logits_of(copy, cache)[1] == 5


def test_a_model_that_changes_before_it_is_loaded_is_refused(models, tmp_path, cache):
    copy = shutil.copytree(models["bert"], tmp_path / "copy")
    logits_of(copy, cache)
    model = SavedModel(copy, Runtime(Device(), FileCache(cache)), 0, print)
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(RunError, match="changed while it was in use"):
        list(model.logit_source.logits([list(WindowCutter(model.tokenizer, 32, 8).cut(EXAMPLES))]))
    with pytest.raises(RunError, match="changed while it was in use"):
        model.save_copy(tmp_path / "best")


def test_shards_count_whatever_their_names(models, tmp_path, cache):
    reader = Reader.load(models["bert"], Device(), 0, print)
    for name in ("first", "second"):
        reader.model.qa_outputs.weight.data += 1
        folder = tmp_path / name
        reader.model.save_pretrained(folder, max_shard_size="50KB")
        reader.tokenizer.save_pretrained(folder)
        for shard in folder.glob("model-*"):
            shard.rename(folder / shard.name.replace("model-", "model_"))
        index = folder / "model.safetensors.index.json"
        index.write_text(index.read_text().replace("model-", "model_"))
        logits, computed = logits_of(folder, cache)
        assert computed == 5
    SavedModel(folder, Runtime(Device(), FileCache(cache)), 0, print).save_copy(tmp_path / "copy")
    assert logits_of(tmp_path / "copy", None)[0].tobytes() == logits.tobytes()


def test_a_batch_that_was_split_for_lack_of_memory_is_not_kept(models, cache, monkeypatch):
    read = Reader.read

    def read_one_at_most(reader, windows):
        if len(windows) > 1:
            raise torch.OutOfMemoryError
        return read(reader, windows)

    monkeypatch.setattr(Reader, "read", read_one_at_most)
    assert [logits_of(models["bert"], cache)[1] for _ in range(2)] == [5, 5]


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_entry_is_absent(models, cache, seed):
    expected, _ = logits_of(models["bert"], cache)
    draw = random.Random(seed)
    for entry in cache.iterdir():
        content = bytearray(entry.read_bytes())
        place = draw.randrange(len(content))
        content[place] ^= 1 << draw.randrange(8)
        entry.write_bytes(content[:place] if seed % 3 == 0 else content)
    logits, computed = logits_of(models["bert"], cache)
    assert (logits.tobytes(), computed) == (expected.tobytes(), 5)
    assert logits_of(models["bert"], cache)[1] == 0


def test_a_cache_that_cannot_be_written_costs_only_time(models, cache):
    cache.write_text("a file in the folder's place")
    assert [logits_of(models["bert"], cache)[1] for _ in range(2)] == [5, 5]


def test_the_least_recently_used_entries_go_first(cache):
    store = FileCache(cache, max_bytes=3500)
    for age, key in enumerate("abc"):
        store.write(key, bytes(1000))
        os.utime(store.entries(key)[0], (age, age))
    store.mark_used(store.entries("a")[0])
    store.write("d", bytes(1000))
    assert [key for key in "abcd" if store.entries(key)] == ["a", "c", "d"]


def test_writers_that_race_or_are_killed_leave_only_whole_entries_within_the_limit(cache):
    writer = (
        "import itertools, pathlib, sys; from engine.file_cache import FileCache\n"
        "cache = FileCache(pathlib.Path(sys.argv[1]), 1_000_000)\n"
        "for n in itertools.count(): cache.write('k', bytes([n % 256]) * 40_000); print(flush=True)"
    )

    def write_until_killed(writes):
        with subprocess.Popen([sys.executable, "-c", writer, cache], stdout=subprocess.PIPE) as process:
            assert process.stdout.read(writes) == b"\n" * writes
            process.kill()

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_until_killed, [30, 45, 60]))
    store = FileCache(cache, 1_000_000)
    store.write("other", b"")
    contents = [store.read(entry) for entry in store.entries("k")]
    assert {(len(content), len(set(content))) for content in contents} == {(40_000, 1)}
    assert sum(file.stat().st_size for file in cache.iterdir()) <= 1_000_000
