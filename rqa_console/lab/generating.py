"""Generating questions for unlabelled passages, as a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from engine.run_files import QUESTIONS, WEIGHTS
from rqa_console.datasets.in_memory import Data
from rqa_console.lab.reading import RunRef, folders_of
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab


def generate(
    lab: "Lab",
    *data: Data,
    without: Sequence[Data] = (),
    reader: RunRef | None = None,
    backend: str | None = None,
    **fields: Any,
) -> Run:
    """A run of `generate`, on passages that are not in `without`. One that exists is reused, or resumed."""
    from rqa_console.jobs.submit.sweeps import submit_sweep

    lab.index.check_version()
    own = [run for run in lab.runs() if run.recipe == "generate"]
    usable = [one for one in folders_of(lab, own) if one.status() != "done" or one.has_weights]
    reused = {one.record.fingerprint: one for one in sorted(usable, key=lambda one: one.status() == "done")}
    axes = {name: [value] for name, value in {"train": list(data), "val": list(without), **fields}.items()}
    parents = folders_of(lab, [] if reader is None else [reader])
    (queued,) = submit_sweep(lab.workspace, "generate", axes, parents, None, backend, lab.on_task, lab.warn, reused)
    if not (run := lab.run(queued.id)).active and run.status != "done":
        lab.resume(run, backend=backend)
    return lab.run(run.id)


def save_generated(lab: "Lab", run: RunRef, output: str | Path) -> int:
    """Write a finished run's questions as SQuAD JSON. Returns how many there are."""
    from engine.data.io.formats import read_dataset
    from engine.data.io.writing import write_squad

    found = lab.run(run)
    if found.recipe != "generate" or not (file := found.folder / WEIGHTS / QUESTIONS).is_file():
        raise InputError(f"{found.title} holds no generated questions.")
    write_squad(Path(output).expanduser(), examples := read_dataset(file).examples)
    return len(examples)
