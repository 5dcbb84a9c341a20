"""From what a user typed as DATA to named files."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from engine.data.io.formats import dataset_name
from engine.data.io.mrqa import FOLDERS
from engine.data.io.parquet import count_parquet_rows
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.events import POOLED

_NOT_DATA = ("readme", "license", "licence")
_FETCH = "`rqa data fetch` downloads the benchmark."

# Tables and stored scores have these beside the data sets' names.
_NAMES_OF_SUMMARIES = (POOLED, "Macro average", "Worst")


def find_data(typed: str, roots: Sequence[Path]) -> Path:
    """The file or folder as typed, else under the first of `roots` that has it, else the data set of that name."""
    for root in (Path.cwd(), *roots):
        path = root / os.path.expanduser(typed)  # noqa: PTH111 - Path.expanduser raises on an unknown user
        if typed and os.path.exists(path):  # noqa: PTH110 - Path.exists raises on an overlong name
            return Path(os.path.normpath(path))
    if found := _by_dataset_name(typed, (Path.cwd(), *roots)):
        if len(found) > 1:
            raise InputError(f"The data {typed!r} may be {found[0]} or {found[1]}. Name the file.")
        return found[0]
    mend = _FETCH if names_the_benchmark(typed) else "Name a file, or a folder of files."
    raise InputError(f"There is no data {typed!r}, here or in {roots[0]}. {mend}")


def named_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Every data file in `paths`, once, by data set name. Names that would clash get longer ones."""
    files = list({file.resolve(): file for path in paths for file in _files_in(path)}.values())
    names = [dataset_name(file) for file in files]
    for longer in (lambda file: f"{file.parent.name}/{dataset_name(file)}", lambda file: file.name, str):
        uses = Counter([*names, *_NAMES_OF_SUMMARIES])
        names = [name if uses[name] == 1 else longer(file) for name, file in zip(names, files, strict=True)]
    return dict(zip(map(without_surrogates, names), files, strict=True))


def names_the_benchmark(typed: str) -> bool:
    return not set(Path(typed).parts).isdisjoint(FOLDERS)


def holds_data(file: Path) -> bool:
    name = file.name.lower()
    is_litter = name.startswith("~$") or name.endswith(("zone.identifier", "thumbs.db", "desktop.ini"))
    # Spark and Hadoop leave _SUCCESS, _metadata and the like beside their data.
    is_marker = name.startswith("_") and not file.suffix
    return not is_litter and not is_marker and dataset_name(file).lower() not in _NOT_DATA


def _by_dataset_name(typed: str, roots: Sequence[Path]) -> list[Path]:
    """The files that `named_files` could have given this name: it leaves out suffixes and all folders but the last."""
    folders = ["", "*/"] if Path(typed).name != typed and not Path(typed).is_absolute() else [""]
    for folder, root in product(folders if typed and "\0" not in typed else (), roots):
        names = glob.glob(f"{folder}{glob.escape(typed)}.*", root_dir=root)  # noqa: PTH207 - it takes absolute patterns
        found = (Path(os.path.normpath(root / name)) for name in names)
        if files := sorted(file for file in found if file.is_file() and holds_data(file)):
            return files
    return []


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = _data_files_under(path)
    if not files:
        inner = next((entry for entry in _visible_entries(path) if entry.is_dir()), None)
        mend = f"Name a folder in it, such as {inner}." if inner else _FETCH if path.name in FOLDERS else ""
        raise InputError(f"{path} holds no data files. {mend}".strip())
    return files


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
