"""Checks that a data set which is left out reaches nothing that a run learns from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from engine.errors import InputError
from engine.spec import Spec
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.record import DataFile

Data = Mapping[str, Sequence[DataFile]]


def check_left_out(spec: Spec, catalog: Catalog) -> None:
    """A name that matches nothing would leave the data set in, and still label the run as without it."""
    if not spec.leave_out:
        return
    named, kept = catalog.named_by(spec), catalog.data_of(spec)
    for split in ("train", "test") if "train" in named else ("test",):
        if not any(spec.leaves_out(file.name) for file in named.get(split, ())):
            names = ", ".join(file.name for file in named.get(split, ())) or "none"
            raise InputError(
                f"leave_out names {spec.leave_out!r}, but the {split} data sets are: {names}.",
                "`rqa data split --by COLUMN` makes a data set of each domain.",
            )
    for split in named.keys() - kept.keys() if "train" in named else ():
        raise InputError(f"Leaving out {spec.leave_out} leaves no {split} data. Add another data set to {split}.")


def check_unseen(spec: Spec, catalog: Catalog, influences: Iterable[tuple[str, Data]]) -> None:
    """`influences` are the runs that gave it weights or settings, each with the data that it learned from."""
    if not spec.leave_out:
        return
    dropped = {f.sha256 for files in catalog.named_by(spec).values() for f in files if spec.leaves_out(f.name)}
    for who, data in influences:
        for split, files in data.items():
            if any(spec.leaves_out(file.name) or file.sha256 in dropped for file in files):
                raise InputError(
                    f"{spec.leave_out} is to be left out, but it is in the {split} data of {who}, which gives this run "
                    "its weights or its settings. That must leave it out too."
                )


def learned_from(fields: Mapping[str, object], data: Data, judged: bool = False) -> Data:
    """Its training data, and its val data if that chose its weights or a winner."""
    splits = ("train", "val") if judged or fields.get("keep") == "best" else ("train",)
    return {split: data[split] for split in splits if split in data}


def influences_on(cell: PlannedRun, catalog: Catalog) -> Iterator[tuple[str, Data]]:
    rivals = {rival for contest in cell.contests for entry in contest.entries for rival in entry}
    for other in {*rivals, *cell.ancestors, *(ancestor for rival in rivals for ancestor in rival.ancestors)}:
        yield f"the stage {other.stage}", learned_from(vars(other.spec), catalog.data_of(other.spec), other in rivals)
