"""int8 in ONNX Runtime against float32 in torch: `python -m benchmarks.answering --data datasets`."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from engine.data.examples import DataSet
from engine.evaluation.grader import Grader
from rqa_console import Lab
from tests.support.processes import RQA, kill_all

MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
SETS = {"oodomain_more/relation_extraction": None, "indomain_val/squad": 500}
QUESTIONS_A_TURN = 50


def measure(lab: Lab, data: Path) -> None:
    (run,) = lab.wait(lab.submit("eval", model=MODEL, val=data / "oodomain_val/relation_extraction", limit=8))
    folder = lab.export_model(run, lab.workspace.root / "int8", int8=True)
    print(f"model.onnx: {(folder / 'model.onnx').stat().st_size / 1e6:.0f} MB")
    answerers = {"float32": lab.answerer(run, precision="fp32"), "int8": lab.answerer(model=folder)}
    for name, limit in SETS.items():
        if not (data / name).exists():
            print(f"{data / name} is missing.")
            continue
        examples = lab.read_data(data / name)[0].limited(limit).examples
        seconds, said = dict.fromkeys(answerers, 0.0), {kind: [] for kind in answerers}
        for first in range(0, len(examples), QUESTIONS_A_TURN):  # In turns, since the host's speed drifts.
            some = examples[first : first + QUESTIONS_A_TURN]
            for kind, answerer in answerers.items():
                began = time.perf_counter()
                said[kind] += answerer.predict([DataSet(name, some)])
                seconds[kind] += time.perf_counter() - began
        for kind in answerers:
            f1 = Grader("val", {name: examples}, None).scores(said[kind], "exact")[0]["f1"]
            print(
                f"{name}, {len(examples)} questions, {kind}: F1 {f1:.2f}, {len(examples) / seconds[kind]:.1f} a second"
            )
        print(f"int8 is {seconds['float32'] / seconds['int8']:.2f} times as fast.", flush=True)
    times = []
    for _ in range(5):
        began = time.perf_counter()
        ask = [RQA, "ask", "Who built it?", "--text", "The engine was built by Ada.", "--model", folder]
        subprocess.run(ask, cwd=lab.workspace.root, check=True, stdout=subprocess.DEVNULL)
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
