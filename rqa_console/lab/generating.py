"""Generating questions for unlabelled passages, as a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.checksums import verify
from engine.errors import InputError
from engine.run_files import QUESTIONS, WEIGHTS
from rqa_console.datasets.in_memory import Data
from rqa_console.lab.reading import RunRef, folders_of
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.run_folder import RunFolder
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
    """A run of `generate`, on passages that are not in `without`. An undamaged one is reused, or resumed."""
    from rqa_console.jobs.submit.sweeps import submit_sweep

    lab.index.check_version()
    reused, damaged = _earlier_runs(lab)
    axes = {name: [value] for name, value in {"train": list(data), "val": list(without), **fields}.items()}
    parents = folders_of(lab, [] if reader is None else [reader])
    (queued,) = submit_sweep(lab.workspace, "generate", axes, parents, None, backend, lab.on_task, lab.warn, reused)
    fingerprint = queued.record.fingerprint
    if fingerprint in damaged and fingerprint not in reused:
        lab.warn(f"{damaged[fingerprint]} Run {queued.id} generates the questions again.")
    if not (run := lab.run(queued.id)).active and run.status != "done":
        lab.resume(run, backend=backend)
    return lab.run(run.id)


def _earlier_runs(lab: "Lab") -> tuple[dict[str, RunFolder], dict[str, str]]:
    """By fingerprint: the runs of `generate` that can be reused or resumed, and what is wrong with the damaged ones."""
    usable, damaged = {}, {}
    # Finished runs come last, so that one takes the place of a stopped run with its fingerprint.
    for run in sorted(lab.runs(recipe=["generate"]), key=lambda run: run.status == "done"):
        questions = run.folder / WEIGHTS / QUESTIONS
        try:
            RunRecord.read(run.folder)
            verify(questions)
        except InputError as error:
            damaged[run.record.fingerprint] = error.cause
            continue
        if run.status != "done" or questions.is_file():
            usable[run.record.fingerprint] = RunFolder(run.id, run.folder)
    return usable, damaged


def save_generated(lab: "Lab", run: RunRef, output: str | Path) -> int:
    """Write a finished run's questions as SQuAD JSON. Returns how many there are."""
    from engine.data.io.formats import read_dataset
    from engine.data.io.writing import write_squad

    found = lab.run(run)
    if found.recipe != "generate" or not (file := found.folder / WEIGHTS / QUESTIONS).is_file():
        raise InputError(f"{found.title} holds no generated questions.")
    verify(file)
    write_squad(Path(output).expanduser(), examples := read_dataset(file).examples)
    return len(examples)
