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
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder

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
    """Queue a run that generates questions for the passages of `data`, and return it.

    Once the run is done, `save_generated` writes the questions. Passages that are also in `without` are skipped.
    `reader` is a run whose model checks the questions, and `fields` are those of the recipe `generate`. If an equal
    run exists and is undamaged, it is reused or resumed instead.
    """
    from rqa_console.jobs.submit.sweeps import submit_sweep

    lab.index.check_version()
    reusable, damage = _find_earlier_runs(lab)
    # This recipe reads its passages from `train`, and skips those that are in `val`.
    all_fields = {"train": list(data), "val": list(without), **fields}
    axes = {name: [value] for name, value in all_fields.items()}
    parents = folders_of(lab, [] if reader is None else [reader])
    (queued,) = submit_sweep(lab.workspace, "generate", axes, parents, None, backend, lab.on_task, lab.warn, reusable)
    fingerprint = queued.record.fingerprint  # A hash of the settings and inputs, which equal runs share.
    if fingerprint in damage and fingerprint not in reusable:
        lab.warn(f"{damage[fingerprint]} Run {queued.id} generates the questions again.")
    run = lab.run(queued.id)
    if not run.active and run.status != "done":
        lab.resume(run, backend=backend)
    return lab.run(run.id)


def _find_earlier_runs(lab: "Lab") -> tuple[dict[str, RunFolder], dict[str, str]]:
    """The runs of `generate` that can be reused or resumed, and what is wrong with the damaged ones.

    Both are keyed by fingerprint: a hash of a run's settings and inputs, which equal runs share.
    """
    reusable = {}
    damage = {}
    # Finished runs come last, so that one takes the place of a stopped run with its fingerprint.
    for run in sorted(lab.runs(recipe=["generate"]), key=lambda run: run.status == "done"):
        questions_file = run.folder / WEIGHTS / QUESTIONS
        try:
            RunRecord.read(run.folder)
            verify(questions_file)
        except InputError as error:
            damage[run.record.fingerprint] = error.cause
            continue
        if run.status != "done" or questions_file.is_file():
            reusable[run.record.fingerprint] = RunFolder(run.id, run.folder)
    return reusable, damage


def save_generated(lab: "Lab", run: RunRef, output: str | Path) -> int:
    """Write the questions of a finished `generate` run to `output` as SQuAD JSON. Returns how many there are."""
    from engine.data.io.formats import read_dataset
    from engine.data.io.writing import write_squad

    source = lab.run(run)
    questions_file = source.folder / WEIGHTS / QUESTIONS
    if source.recipe != "generate" or not questions_file.is_file():
        raise InputError(f"{source.title} holds no generated questions.")
    verify(questions_file)
    examples = read_dataset(questions_file).examples
    write_squad(Path(output).expanduser(), examples)
    return len(examples)
