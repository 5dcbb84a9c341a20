"""From data files to windows that are ready to train on, the first time and from the cache."""

import time
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from benchmarks.speed.arena import BenchmarkConfig, peak_host_gb
from engine.data.cutting import WindowCutter
from engine.data.exposure import Exposure
from engine.data.io.formats import read_dataset
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.data.selection import select_examples
from engine.files import sha256_of
from engine.monitor import Monitor
from engine.preparing import prepare as prepare_splits
from engine.spec import BaselineSpec
from engine.training.batches import WindowPool


class PreparationCost(NamedTuple):
    questions: int
    windows: int
    seconds: float
    peak_gb: float


def write_repeated(config: BenchmarkConfig, folder: Path, questions: int) -> None:
    """Write this many questions, by repeating the in-domain files with new ids and a suffix on each passage."""
    from transformers import AutoTokenizer

    files = named_files([config.data / "indomain_train"])
    (folder / "data").mkdir(parents=True)
    for name, path in files.items():
        examples = read_dataset(path).examples
        copies = (
            replace(example, id=f"{example.id}-{copy}", passage=f"{example.passage} Copy {copy}.")
            for copy in count()
            for example in examples
        )
        write_squad(folder / "data" / name, islice(copies, questions // len(files)))
    AutoTokenizer.from_pretrained(config.model).backend_tokenizer.save(str(folder / "tokenizer.json"))


def prepare(folder: Path) -> PreparationCost:
    """Time what a worker does with its training files: check their hashes, read them, and cut their windows."""
    spec = BaselineSpec()
    files = named_files([folder / "data"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    began = time.perf_counter()
    for path in files.values():
        sha256_of(path)
    cutter = WindowCutter(tokenizer, spec.max_length, spec.overlap, folder / "cache")
    monitor = Monitor(lambda event: None)
    selection = select_examples(spec, {"train": files}, cutter.cache, monitor)
    datasets = prepare_splits(spec, selection, Exposure(), cutter, monitor).train.values()
    pool = WindowPool(list(datasets))
    seconds = time.perf_counter() - began
    return PreparationCost(sum(len(windows.examples) for windows in datasets), len(pool), seconds, peak_host_gb())
