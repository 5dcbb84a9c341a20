"""Finding the files that a user means by DATA, and giving each a data set name."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from engine.data.io.formats import dataset_name
from engine.data.io.mrqa import FOLDERS
from engine.data.io.parquet import count_parquet_rows
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.events import ALL_DATASETS

_DOCUMENTATION_NAMES = ("readme", "license", "licence")
_FETCH_HINT = "`rqa data fetch` downloads the benchmark."
_RESERVED_NAMES = (ALL_DATASETS, "Macro average", "Worst")
"""Tables and stored scores have these summaries beside the data sets, so no data set may take their names."""


def find_data(typed: str, roots: Sequence[Path]) -> Path:
    """The file or folder that the user means by `typed`, which is a path or the name of a data set.

    It is looked for in the current folder and then under each of `roots`, first as a path and then as a name.
    """
    search_folders = (Path.cwd(), *roots)
    for folder in search_folders:
        path = folder / os.path.expanduser(typed)  # noqa: PTH111 - Path.expanduser raises on an unknown user
        if typed and os.path.exists(path):  # noqa: PTH110 - Path.exists raises on an overlong name
            return Path(os.path.normpath(path))

    files = _find_by_dataset_name(typed, search_folders)
    if len(files) > 1:
        raise InputError(f"The data {typed!r} may be {files[0]} or {files[1]}. Give the file's whole name.")
    if files:
        return files[0]
    hint = _FETCH_HINT if names_the_benchmark(typed) else "Name a file, or a folder of files."
    raise InputError(f"There is no data {typed!r}, here or in {roots[0]}. {hint}")


def named_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Every data file in these files and folders, once, by data set name.

    Names that clash are made longer until they differ: `folder/name`, then the file's whole name, then its path.
    """
    by_real_path = {}
    for path in paths:
        for file in _expand_folder(path):
            by_real_path[file.resolve()] = file
    files = list(by_real_path.values())

    names = [dataset_name(file) for file in files]
    fallbacks = (
        [f"{file.parent.name}/{dataset_name(file)}" for file in files],
        [file.name for file in files],
        [str(file) for file in files],
    )
    for longer_names in fallbacks:
        uses = Counter([*names, *_RESERVED_NAMES])  # A name also clashes with a summary row of the tables, like "all".
        for index, name in enumerate(names):
            if uses[name] > 1:
                names[index] = longer_names[index]
    return {without_surrogates(name): file for name, file in zip(names, files, strict=True)}


def names_the_benchmark(typed: str) -> bool:
    """Whether a path includes one of the benchmark's folders, such as `oodomain_val`."""
    return any(part in FOLDERS for part in Path(typed).parts)


def holds_data(file: Path) -> bool:
    """Whether a file in a folder counts as data by its name, unlike a README or what Windows and Office leave there."""
    name = file.name.lower()
    is_system_file = name.startswith("~$") or name.endswith(("zone.identifier", "thumbs.db", "desktop.ini"))
    # Spark and Hadoop leave _SUCCESS, _metadata and the like beside their data.
    is_marker = name.startswith("_") and not file.suffix
    is_documentation = dataset_name(file).lower() in _DOCUMENTATION_NAMES
    return not (is_system_file or is_marker or is_documentation)


def _find_by_dataset_name(name: str, roots: Sequence[Path]) -> list[Path]:
    """The files that a data set's name may stand for, from the first of `roots` that has any.

    Such a name has no suffixes, and at most the last of the file's folders: `grocery` or `dev/grocery`.
    """
    if not name or "\0" in name:
        return []
    patterns = [f"{glob.escape(name)}.*"]
    has_folder = Path(name).name != name
    if has_folder and not Path(name).is_absolute():  # `dev/grocery` may stand for `shop/dev/grocery.csv`.
        patterns.append(f"*/{glob.escape(name)}.*")

    for pattern in patterns:
        for root in roots:
            matches = glob.glob(pattern, root_dir=root)  # noqa: PTH207 - Path.glob refuses absolute patterns
            paths = [Path(os.path.normpath(root / match)) for match in matches]
            files = sorted(path for path in paths if path.is_file() and holds_data(path))
            if files:
                return files
    return []


def _expand_folder(path: Path) -> list[Path]:
    """A folder's data files, of which there must be some. A path that is no folder is returned as the only file."""
    if not path.is_dir():
        return [path]
    files = _data_files_under(path)
    if files:
        return files

    subfolders = [entry for entry in _visible_entries(path) if entry.is_dir()]
    message = f"{path} holds no data files."
    if subfolders:
        message += f" Name a folder in it, such as {subfolders[0]}."
    elif path.name in FOLDERS:  # It is one of the benchmark's folders, which `rqa data fetch` fills.
        message += f" {_FETCH_HINT}"
    raise InputError(message)


def _visible_entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _data_files_under(folder: Path) -> list[Path]:
    """The folder's data files or, if it has none, those of its partitions: folders with names such as `year=2020`."""
    entries = _visible_entries(folder)
    files = [entry for entry in entries if not entry.is_dir() and holds_data(entry) and not _is_empty_part(entry)]
    if files:
        return files
    partitions = [entry for entry in entries if "=" in entry.name and entry.is_dir() and not entry.is_symlink()]
    return [file for partition in partitions for file in _data_files_under(partition)]


def _is_empty_part(file: Path) -> bool:
    """Whether Spark wrote this file for a share of the data that had no rows."""
    if not file.name.startswith("part-") or not file.is_file():
        return False
    if file.suffix == ".parquet":
        return count_parquet_rows(file) == 0
    return file.stat().st_size == 0
