"""Checks for `leave_out`: the left-out data set must exist, and nothing that a run learns from may have seen it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from engine.errors import InputError
from engine.spec import Spec
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.record import DataFile

Data = Mapping[str, Sequence[DataFile]]
"""The files of each split."""


def check_left_out(spec: Spec, catalog: Catalog) -> None:
    """Raise an InputError if `leave_out` names none of the spec's data sets, or leaves a split with no data.

    A name that matched nothing would leave the data set in, and still label the run as trained without it.
    """
    if not spec.leave_out:
        return
    named_files = catalog.named_files(spec)
    trains = "train" in named_files
    required_splits = ("train", "test") if trains else ("test",)
    for split in required_splits:
        names = [file.name for file in named_files.get(split, ())]
        if not any(spec.leaves_out(name) for name in names):
            raise InputError(
                f"leave_out names {spec.leave_out!r}, but the {split} data sets are: {', '.join(names) or 'none'}.",
                "`rqa data split --by COLUMN` makes a data set of each domain.",
            )
    if not trains:
        return
    remaining_files = catalog.data_of(spec)
    for split in named_files:
        if split not in remaining_files:
            raise InputError(f"Leaving out {spec.leave_out} leaves no {split} data. Add another data set to {split}.")


def check_unseen(spec: Spec, catalog: Catalog, influences: Iterable[tuple[str, Data]]) -> None:
    """Raise an InputError if a run that gives `spec` its weights or settings learned from the left-out data set.

    `influences` has, for each such run, what the message should call it and the data that it learned from.
    """
    if not spec.leave_out:
        return
    # The hashes catch the same file under another name.
    left_out_hashes: set[str] = set()
    for named_files in catalog.named_files(spec).values():
        left_out_hashes.update(file.sha256 for file in named_files if spec.leaves_out(file.name))

    for description, data in influences:
        for split, files in data.items():
            if any(spec.leaves_out(file.name) or file.sha256 in left_out_hashes for file in files):
                raise InputError(
                    f"{spec.leave_out} is to be left out, but it is in the {split} data of {description}. This run "
                    f"takes its weights or its settings from that one, so leave {spec.leave_out} out of both."
                )


def splits_learned_from(fields: Mapping[str, object], data: Data, was_ranked: bool = False) -> Data:
    """The splits that shaped a run: train, and val if that picked its checkpoint or ranked it against other runs."""
    val_was_used = was_ranked or fields.get("keep") == "best"
    splits = ("train", "val") if val_was_used else ("train",)
    return {split: data[split] for split in splits if split in data}


def influences_on(run: PlannedRun, catalog: Catalog) -> Iterator[tuple[str, Data]]:
    """For `check_unseen`, the stage and the data of every planned run that affects `run`'s weights or settings.

    Those are its ancestors, all the runs that were ranked to pick its settings or parents, and their ancestors.
    """
    candidates = {candidate for best_of in run.best_ofs for candidate in best_of.runs}
    influences = candidates.union(run.ancestors)
    for candidate in candidates:
        influences.update(candidate.ancestors)
    for other in influences:
        data = splits_learned_from(vars(other.spec), catalog.data_of(other.spec), was_ranked=other in candidates)
        yield f"the stage {other.stage}", data
