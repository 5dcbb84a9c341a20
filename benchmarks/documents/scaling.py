"""How indexing and asking scale from 100 documents to 1,000."""

import random
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.speed.arena import in_fresh_process
from engine.data.io.formats import read_dataset
from rqa_console import Lab

SIZES = (100, 1000)
_QUESTIONS = 20


def measure(data: Path, model: str, limit: int | None) -> None:
    """Print the time and the extra memory of indexing, and the time of a question, for each size."""
    examples = read_dataset(data).examples
    passages = list(dict.fromkeys(example.passage for example in examples))
    questions = [example.question for example in random.Random(0).sample(examples, limit or _QUESTIONS)]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [_write_documents(Path(scratch, str(size)), passages, size) for size in SIZES]
        indexing = [in_fresh_process(f"{__name__}:_index", folder, model) for folder in folders]
        asking = _time_questions(folders, model, questions)

    print("| Documents | Windows | Indexing | Extra memory | A question |\n|--:|--:|--:|--:|--:|")
    for size, (windows, seconds, megabytes), question in zip(SIZES, indexing, asking, strict=True):
        print(f"| {size:,} | {windows:,} | {seconds:.1f} s | {megabytes:,.0f} MB | {question:.2f} s |")
    ratios = [large / small for small, large in (*zip(*indexing, strict=True), asking)]
    print(f"| Ratio | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")


def _write_documents(folder: Path, passages: list[str], count: int) -> Path:
    """Write distinct documents. Each is as long as one of the passages, and has lines drawn from all of them."""
    folder.mkdir()
    lines = [line for passage in passages for line in passage.splitlines() if line.strip()]
    draw = random.Random(0)
    for number in range(count):
        text = ""
        while len(text) < len(passages[number % len(passages)]):
            text += f"{draw.choice(lines)}\n"
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
    return folder


def _index(folder: Path, model: str) -> tuple[int, float, float]:
    """Read and index a folder with no cache. Returns its windows, the seconds, and the rise in memory in MB."""
    lab = Lab(folder.with_name(f"workspace-{folder.name}"))
    grid = lab.answerer(model=model).grid_for("What is it?")
    process = psutil.Process()
    samples = [process.memory_info().rss]
    is_done = threading.Event()

    def sample_memory() -> None:  # The process's own record of its peak would be that of loading the model.
        while not is_done.wait(0.02):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    began = time.perf_counter()
    index = lab.documents(folder).collection.index(grid)
    seconds = time.perf_counter() - began
    is_done.set()
    return len(index.places), seconds, (max(samples) - samples[0]) / 1e6


def _time_questions(folders: list[Path], model: str, questions: list[str]) -> list[float]:
    """The median seconds of a question on each folder. They take turns, since the machine's speed drifts."""
    labs = [Lab(folder.with_name(f"workspace-{folder.name}")) for folder in folders]
    answerer = labs[0].answerer(model=model)
    all_documents = [lab.documents(folder) for lab, folder in zip(labs, folders, strict=True)]
    seconds: list[list[float]] = [[] for _ in folders]
    for question in questions:
        for times, documents in zip(seconds, all_documents, strict=True):
            documents.collection.index(answerer.grid_for(question))
            began = time.perf_counter()
            answerer.ask(question, documents)
            times.append(time.perf_counter() - began)
    return [median(times) for times in seconds]
