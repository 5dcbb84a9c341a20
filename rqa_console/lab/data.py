"""Checking, converting, splitting, fetching and augmenting data. None of this makes a run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from engine.events import OnProgress
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.lab.reading import as_list

if TYPE_CHECKING:
    from engine.augment import Augmented, Passage
    from engine.data.examples import DataSet, Example
    from rqa_console.datasets.fetching import Fetched
    from rqa_console.datasets.splitting import SplitFile
    from rqa_console.lab import Lab

    Preview = tuple[Example, dict[str, Passage]]
    """An example, and its passage after each edit, by the edit's name."""


def check_data(lab: "Lab", *data: Data) -> dict[str, Any]:
    """Inspect data. Returns its counts, lengths, problems and overlaps, as `rqa data check --json` prints them."""
    from engine.data.io.formats import read_dataset
    from engine.data.io.sources import named_files
    from engine.data.profile import DataProfile
    from rqa_console.datasets.files import data_paths
    from rqa_console.reports.data_check import check
    from rqa_console.reports.next_command import next_command

    entries = as_data_paths(lab.workspace, [*data])
    paths = data_paths(lab.workspace, entries)
    datasets = {file.resolve(): read_dataset(file, name) for name, file in named_files(paths).items()}
    profiles = {}
    for entry, path in zip(entries, paths, strict=True):
        entry_datasets = [datasets[file.resolve()] for file in named_files([path]).values()]
        profiles[entry] = DataProfile.total([DataProfile.of(dataset) for dataset in entry_datasets])
    return check(list(datasets.values())) | {"next_command": next_command(profiles)}


def read_data(lab: "Lab", *data: Data) -> list["DataSet"]:
    """Read the data, as a data set for each file."""
    from rqa_console.datasets import files

    return files.read_data(lab.workspace, as_data_paths(lab.workspace, [*data]))


def preview_example(lab: "Lab", example: "Example", dataset: "DataSet", edit: str) -> "Passage":
    """An example's passage after `edit`, which names an augmentation or a probe (a perturbation, such as typos)."""
    from rqa_console.datasets import augmenting

    return augmenting.preview_example(example, dataset, edit)


def check_output(lab: "Lab", data: Sequence[str], output: Path, as_squad: bool = False) -> None:
    """Raise an InputError if `output` is one of the data's files or, with `as_squad`, has another format's suffix."""
    from rqa_console.datasets import files

    if as_squad:
        files.check_squad_output(lab.workspace, data, output)
    else:
        files.check_output(lab.workspace, data, output)


def convert(
    lab: "Lab",
    *data: Data,
    output: str | Path,
    columns: Mapping[str, str] | None = None,
    no_answer_text: Sequence[str] = (),
    encoding: str = "utf-8",
    merge: bool = False,
    without: Data = (),
    join: bool = False,
) -> int:
    """Write the data to `output` as one SQuAD JSON file. Returns the number of questions.

    `columns` names the column that holds a field, as in {"context": "text"}. `no_answer_text` lists answers that mean
    "no answer". `merge` joins rows that have the same question and passage. The passages of the data in `without` are
    left out. `join` makes one passage of all those that share a title.
    """
    from engine.data.io.columns import ReadOptions, parse_column_flags
    from rqa_console.datasets import converting

    options = ReadOptions(parse_column_flags(columns or {}), tuple(as_list(no_answer_text)), encoding)
    excluded = as_data_paths(lab.workspace, without)
    entries = as_data_paths(lab.workspace, [*data])
    return converting.convert(
        lab.workspace, entries, Path(output).expanduser(), options, merge, excluded, lab.warn, join
    )


def data_files(lab: "Lab", entries: Sequence[str]) -> dict[str, Path]:
    """The files that some paths or data set names stand for, by the name of each one's data set."""
    from rqa_console.datasets.files import find_data_files

    return find_data_files(lab.workspace, entries)


def convert_each(
    lab: "Lab", entries: Sequence[str], output: Path, columns: Mapping[str, str], no_answer_text: Sequence[str]
) -> None:
    """Convert data as `convert` does with `merge`, but keep each file a data set of its own.

    One file is written to `output`. Several go into a new folder of that name, which appears once all are written.
    """
    convert_file = partial(convert, lab, columns=columns, no_answer_text=no_answer_text, merge=True)
    files = data_files(lab, entries)
    if len(files) == 1:
        convert_file(*entries, output=output)
        return
    with TemporaryDirectory(dir=output.parent, prefix=".converting-") as temporary:
        folder = Path(temporary, output.name)
        folder.mkdir()
        for name, file in files.items():
            convert_file(file, output=folder / f"{name.replace('/', '-')}.json")
        folder.rename(output)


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
    """Split the data into train/, val/ and test/ under the folder `output`. Returns the files that were written.

    `shares` are the parts' shares of the questions, and two shares give no test part. `by` names a column, and makes a
    data set of each of its values. `group` is "passage", or a column: examples that share its value stay in one part.
    By default it is the document, if the data has documents. The passages of the data in `without` are left out.
    """
    from rqa_console.datasets import splitting

    folder = Path(output).expanduser()
    excluded = as_data_paths(lab.workspace, without)
    entries = as_data_paths(lab.workspace, [*data])
    return splitting.split(lab.workspace, entries, folder, shares, by, group, excluded, seed, lab.warn)


def fetch(
    lab: "Lab",
    *parts: str,
    mirror: str | None = None,
    on_download: Callable[[str], OnProgress] = lambda file: lambda done, total: None,
) -> list["Fetched"]:
    """Download the benchmark into the workspace. Returns each file's outcome, so a file that fails raises nothing.

    `parts` limits it to some folders or data sets, such as "oodomain_val" or "squad". `mirror` is another URL or folder
    to fetch from. `on_download` is called with each file's name, and returns a function that takes (done, total).
    """
    from rqa_console.datasets import fetching

    return list(fetching.fetch(lab.workspace, parts, mirror, on_download))


def augment(lab: "Lab", *data: Data, output: str | Path, **fields: Any) -> "Augmented":
    """Write the data and its edited copies to `output` as SQuAD JSON. The result's `examples` holds them all.

    `fields` are the augmentation fields of the recipe `finetune`, such as `augment`, `alpha` and `n_aug`.
    """
    from rqa_console.datasets.augmenting import write_augmented

    entries = as_data_paths(lab.workspace, [*data])
    return write_augmented(lab.workspace, entries, Path(output).expanduser(), fields)


def preview_augmentation(lab: "Lab", *data: Data, **fields: Any) -> list["Preview"]:
    """Preview augmentation on a few examples of the data, and write nothing.

    `fields` are settings such as `augment` and `alpha`. Each example comes with its passage as edited by the operation
    that `augment` names or, if it names none, by each operation in turn.
    """
    from rqa_console.datasets.augmenting import previews

    return previews(lab.workspace, as_data_paths(lab.workspace, [*data]), fields)
