"""What a DistilBERT Reptile step costs beyond its inner steps: `python -m benchmarks.reptile_step DATA_FOLDER`."""

import resource
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from engine.data.cutting import WindowCutter
from engine.data.io.formats import read_dataset
from engine.data.windows import Window
from engine.model.device import choose_device
from engine.model.reader import Reader
from engine.model.source import find_model
from engine.spec import ReptileSpec
from engine.training.backprop import Backprop
from engine.training.method import Setup
from engine.training.methods.reptile import Reptile

STEPS = 3
QUESTIONS_PER_SET = 300


class TimedReptile(Reptile):
    """Reptile that adds up the time of its inner steps."""

    inner_seconds = 0.0

    def inner_step(self, batch: Sequence[Window]) -> Tensor:
        began = time.perf_counter()
        loss = super().inner_step(batch)
        loss.tolist()  # Waits for a GPU.
        self.inner_seconds += time.perf_counter() - began
        return loss


def main(folder: str) -> None:
    spec = ReptileSpec(model="distilbert/distilbert-base-uncased")
    reader = Reader.load(find_model(spec.model).folder, choose_device(), spec.seed, lambda warning: None)
    cutter = WindowCutter(reader.backend_tokenizer, spec.max_length, spec.overlap)
    datasets = [read_dataset(path, path.name).limited(QUESTIONS_PER_SET) for path in sorted(Path(folder).iterdir())]
    train = {dataset.name: cutter.cut(dataset.examples) for dataset in datasets}
    method = TimedReptile(spec, Setup(reader, Backprop(reader), train))
    for step in range(STEPS):
        method.inner_seconds = 0.0
        began = time.perf_counter()
        float(method.step(step).metrics["loss"])
        seconds = time.perf_counter() - began
        print(f"Step {step + 1}: {seconds:.1f} s, {seconds / method.inner_seconds:.3f} times its inner steps")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
