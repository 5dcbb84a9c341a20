"""int8 in ONNX Runtime against float32 in torch: `python -m benchmarks.answering --data datasets`."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from engine.data.examples import DataSet, Example
from engine.evaluation.grader import Grader
from engine.systems.span_reader import Answerer
from rqa_console import Lab
from rqa_console.lab.data import read_data
from tests.support.processes import RQA, kill_all

MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
SETS = {"oodomain_more/relation_extraction": None, "indomain_val/squad": 500}
QUESTIONS_A_TURN = 50


def measure(lab: Lab, data: Path) -> None:
    """Export the model as int8, and print its size, its F1 and speed beside float32's, and `rqa ask`'s latency."""
    (run,) = lab.wait(lab.submit("eval", model=MODEL, val=data / "oodomain_val/relation_extraction", limit=8))
    folder = lab.export_model(run, lab.workspace.root / "int8", int8=True)
    print(f"model.onnx: {(folder / 'model.onnx').stat().st_size / 1e6:.0f} MB")
    answerers = {"float32": lab.answerer(run, precision="fp32"), "int8": lab.answerer(model=folder)}
    for name, limit in SETS.items():
        if not (data / name).exists():
            print(f"{data / name} is missing.")
            continue
        examples = read_data(lab, data / name)[0].limited(limit).examples
        compare_answerers(answerers, name, examples)
    time_ask_command(lab, folder)


def compare_answerers(answerers: dict[str, Answerer], name: str, examples: tuple[Example, ...]) -> None:
    """Print each answerer's F1 and speed on a data set. They take turns, since the host's speed drifts."""
    seconds = dict.fromkeys(answerers, 0.0)
    predictions = {kind: [] for kind in answerers}
    for start in range(0, len(examples), QUESTIONS_A_TURN):
        dataset = DataSet(name, examples[start : start + QUESTIONS_A_TURN])
        for kind, answerer in answerers.items():
            began = time.perf_counter()
            predictions[kind] += answerer.predict([dataset])
            seconds[kind] += time.perf_counter() - began
    for kind in answerers:
        f1 = Grader("val", {name: examples}, None).scores(predictions[kind], "exact")[0]["f1"]
        print(f"{name}, {len(examples)} questions, {kind}: F1 {f1:.2f}, {len(examples) / seconds[kind]:.1f} a second")
    print(f"int8 is {seconds['float32'] / seconds['int8']:.2f} times as fast.", flush=True)


def time_ask_command(lab: Lab, model: Path) -> None:
    command = [RQA, "ask", "Who built it?", "--text", "The engine was built by Ada.", "--model", model]
    times = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run(command, cwd=lab.workspace.root, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    print(f"From `rqa ask` to its answer: {statistics.median(times):.2f} s, the median of 5")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("datasets"))
    data = parser.parse_args().data.resolve()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as root:
        try:
            measure(Lab(root, progress=False), data)
        finally:
            kill_all(Path(root))
