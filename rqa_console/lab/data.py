"""Working on data files, with no run."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.events import OnProgress
from rqa_console.datasets.in_memory import Data, entries_of
from rqa_console.lab.reading import several

if TYPE_CHECKING:
    from engine.augment import Augmented, Passage
    from engine.data.examples import DataSet, Example
    from rqa_console.datasets.fetching import Fetched
    from rqa_console.datasets.splitting import SplitFile
    from rqa_console.lab import Lab

    Preview = tuple[Example, dict[str, Passage]]


def check_data(lab: "Lab", *data: Data) -> dict[str, Any]:
    """Counts, lengths and overlaps, as `rqa data check --json` prints them."""
    from engine.data.io.formats import read_dataset
    from engine.data.io.sources import named_files
    from engine.data.profile import DataProfile
    from rqa_console.datasets.files import data_paths
    from rqa_console.reports.data_check import check
    from rqa_console.reports.next_command import next_command

    entries = entries_of(lab.workspace, [*data])
    paths = data_paths(lab.workspace, entries)
    datasets = {file.resolve(): read_dataset(file, name) for name, file in named_files(paths).items()}
    profiles = {}
    for entry, path in zip(entries, paths, strict=True):
        own = [datasets[file.resolve()] for file in named_files([path]).values()]
        profiles[entry] = DataProfile.total([DataProfile.of(dataset) for dataset in own])
    return check(list(datasets.values())) | {"next_command": next_command(profiles)}


def read_data(lab: "Lab", *data: Data) -> list["DataSet"]:
    from rqa_console.datasets.files import read_data

    return read_data(lab.workspace, entries_of(lab.workspace, [*data]))


def preview_example(lab: "Lab", example: "Example", dataset: "DataSet", edit: str) -> "Passage":
    """One of the data set's examples after an augmentation or a probe."""
    from rqa_console.datasets.augmenting import preview_example

    return preview_example(example, dataset, edit)


def check_output(lab: "Lab", data: Sequence[str], output: Path, as_squad: bool = False) -> None:
    """Refuses to write over one of the data's files or, for SQuAD JSON, under another format's name."""
    from rqa_console.datasets.files import check_output, check_squad_output

    (check_squad_output if as_squad else check_output)(lab.workspace, data, output)


def convert(
    lab: "Lab",
    *data: Data,
    output: str | Path,
    columns: Mapping[str, str] | None = None,
    no_answer_text: Sequence[str] = (),
    encoding: str = "utf-8",
    merge: bool = False,
    without: Data = (),
) -> int:
    """Write the data as one SQuAD file. `columns` gives fields their columns. Returns the number of questions."""
    from engine.data.io.columns import ReadOptions, named_columns
    from rqa_console.datasets.converting import convert

    options = ReadOptions(named_columns(columns or {}), tuple(several(no_answer_text)), encoding)
    others = entries_of(lab.workspace, without)
    return convert(
        lab.workspace, entries_of(lab.workspace, [*data]), Path(output).expanduser(), options, merge, others, lab.warn
    )


def split(
    lab: "Lab",
    *data: Data,
    output: str | Path,
    shares: str = "80+10+10",
    by: str | None = None,
    without: Data = (),
    seed: int = 42,
    group: str | None = None,
) -> list["SplitFile"]:
    """Cut the data into train/, val/ and test/ under `output`. `by` makes a data set of each value.

    `group` is the column whose values are never split, or `passage`. By default it is the document, if there are any.
    """
    from rqa_console.datasets.splitting import split

    folder, others = Path(output).expanduser(), entries_of(lab.workspace, without)
    return split(lab.workspace, entries_of(lab.workspace, [*data]), folder, shares, by, group, others, seed, lab.warn)


def fetch(
    lab: "Lab",
    *parts: str,
    mirror: str | None = None,
    on_download: Callable[[str], OnProgress] = lambda file: lambda done, total: None,
) -> list["Fetched"]:
    """Download the benchmark, or some of its folders or data sets. Each file's outcome says if it failed."""
    from rqa_console.datasets.fetching import fetch

    return list(fetch(lab.workspace, parts, mirror, on_download))


def augment(lab: "Lab", *data: Data, output: str | Path, **fields: Any) -> "Augmented":
    """Write the data and its edited copies as SQuAD JSON. `fields` are those of `finetune`."""
    from rqa_console.datasets.augmenting import write_augmented

    return write_augmented(lab.workspace, entries_of(lab.workspace, [*data]), Path(output).expanduser(), fields)


def preview_augmentation(lab: "Lab", *data: Data, **fields: Any) -> list["Preview"]:
    from rqa_console.datasets.augmenting import previews

    return previews(lab.workspace, entries_of(lab.workspace, [*data]), fields)
