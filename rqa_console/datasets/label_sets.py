"""Label sets: folders that hold `val.labels`, the questions held out for scoring, and `train.labels`, the rest."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.data.documents import TITLE, default_group, document_names, unit_keys
from engine.data.examples import Example
from engine.data.io.formats import dataset_name
from engine.data.io.label_file import HELD_OUT, LABELS_SUFFIX, REST, LabelFile, question_key
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.file_cache import content_key
from engine.files import flush_to_disk
from rqa_console.workspace.paths import Workspace

_SOURCE = ".source"
"""Beside pinned labels, the file that holds the path of the folder that they came from."""


def part_path(folder: Path, part: str) -> Path:
    return folder / f"{part}{LABELS_SUFFIX}"


def add_to_label_set(
    folder: Path, labelled: Sequence[Example], unlabelled: Sequence[Example], held_out_share: float, by_document: bool
) -> None:
    """Add the examples that a label set lacks, and create it if need be.

    Whole documents are held out at random, so that no held-out text is trained on. One that the set has keeps its part.
    `by_document` says that each title is one. Otherwise the data's columns decide, as they do for `rqa data split`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    files = {part: LabelFile(part_path(folder, part)) for part in (HELD_OUT, REST)}
    known = [(part, file.example(key)) for part, file in files.items() for key in file.questions]
    examples = [*(example for _, example in known), *labelled, *unlabelled]
    units = unit_keys(examples, TITLE if by_document else default_group(document_names(examples)))
    if len(set(units)) == 1:  # A single document can only be divided by question.
        units = list(map(question_key, examples))

    part_by_unit = {unit: part for unit, (part, _) in zip(units, known, strict=False)}
    new_units = sorted(set(units) - part_by_unit.keys(), key=lambda unit: hashlib.sha256(unit.encode()).digest())
    held_out_wanted = math.ceil(round(held_out_share * len(set(units)), 6)) - list(part_by_unit.values()).count(
        HELD_OUT
    )
    part_by_unit |= {unit: HELD_OUT if rank < held_out_wanted else REST for rank, unit in enumerate(new_units)}

    parts = [part_by_unit[unit] for unit in units[len(known) :]]
    for part, file in files.items():
        file.add_examples(
            [example for example, own in zip(labelled, parts, strict=False) if own == part],
            [example for example, own in zip(unlabelled, parts[len(labelled) :], strict=True) if own == part],
        )
    flush_to_disk(folder)


def pin_labels(workspace: Workspace, path: Path) -> Path:
    """For a `.labels` file or a folder of them, a copy of the labels as they are now. Any other data is returned.

    People may go on labelling while a run waits, and a run must read what it was queued with.
    """
    files = list(named_files([path]).values())
    if not all(file.suffix == LABELS_SUFFIX for file in files):
        return path
    datasets = [LabelFile(file).dataset(dataset_name(file)) for file in files]
    labelled = [dataset for dataset in datasets if dataset.labelled]
    if not labelled:  # Nothing can be scored yet. The questions may still serve a teacher.
        labelled = datasets

    source = workspace.portable(files[0].parent)
    digest = content_key(source, [(dataset.name, dataset.examples) for dataset in labelled])
    folder = workspace.pinned_labels / digest[:12] / files[0].absolute().parent.name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
            staging = Path(temporary, "labels")
            staging.mkdir()
            for dataset in labelled:
                write_squad(staging / f"{dataset.name}.json", dataset.examples, dataset.labelled)
            (staging / _SOURCE).write_text(source, encoding="utf-8")
            try:
                staging.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another process has just pinned the same labels.
                    raise
    return folder if path.is_dir() else folder / f"{labelled[0].name}.json"


def source_of_pinned(workspace: Workspace, pinned_file: Path) -> Path | None:
    """The `.labels` file that a run's data file was pinned from, if it was and that still exists."""
    with suppress(OSError):
        folder = workspace.root / pinned_file.with_name(_SOURCE).read_text(encoding="utf-8")
        source = part_path(folder, dataset_name(pinned_file))
        if source.is_file():
            return source
    return None
