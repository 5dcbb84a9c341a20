"""Data that Python holds: a DataFrame, a `datasets.Dataset` or a list of dicts. It is saved, named by its content."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from engine.errors import InputError
from engine.files import ready_for_writing, replacing
from rqa_console.workspace.paths import Workspace

Data = Any
"""A name or a path, data in memory, a dict of such data by data set name, or a list of any of those."""
FOLDER = "data-from-python"


def entries_of(workspace: Workspace, given: Data) -> list[str]:
    """The names by which files hold it."""
    if isinstance(given, str | PurePath):
        return [str(given)]
    if (rows := _rows(given)) is not None:
        return [_saved(workspace, "data", rows)]
    if isinstance(given, list | tuple):
        return [entry for part in given for entry in entries_of(workspace, part)]
    if isinstance(given, Mapping) and given:
        named = {str(name): _rows(part) for name, part in given.items()}
        if all(rows is not None for rows in named.values()):
            return [_saved(workspace, name, rows or []) for name, rows in named.items()]
    raise InputError(
        f"Data cannot be a {type(given).__name__} such as {given!r:.60}.",
        "Give a path, a DataFrame, a Dataset, a list of dicts, or a dict of those by name.",
    )


def _rows(given: Any) -> Iterable[Mapping[str, Any]] | None:
    """It goes by what an object can do, so that neither library has to be installed."""
    if hasattr(given, "to_dict") and hasattr(given, "itertuples"):
        return given.to_dict("records")  # type: ignore[no-any-return]
    if hasattr(given, "to_dicts"):  # polars
        return given.to_dicts()  # type: ignore[no-any-return]
    if hasattr(given, "to_list") and hasattr(given, "column_names"):
        return given.to_list()  # type: ignore[no-any-return]
    is_list = isinstance(given, list | tuple)
    return given if is_list and given and all(isinstance(row, Mapping) for row in given) else None


def _saved(workspace: Workspace, name: str, rows: Iterable[Mapping[str, Any]]) -> str:
    if not re.fullmatch(r"\w[\w -]{0,80}", name):
        raise InputError(f"A data set cannot be named {name!r}. Use letters, digits, _ and -.")
    if not (content := "".join(json.dumps(_plain(row)) + "\n" for row in rows).encode()):
        raise InputError("The data has no rows.")
    entry = f"{FOLDER}/{hashlib.sha256(content).hexdigest()[:16]}/{name}.jsonl"
    if not (path := workspace.root / entry).is_file() or path.read_bytes() != content:
        with replacing(ready_for_writing(path)) as partial:
            partial.write_bytes(content)
    return str(path)


def _plain(value: Any) -> Any:
    """pandas has four ways to say that a cell is empty, and turns a column of offsets that has one into floats."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if value.is_integer() else value
    if value is None or isinstance(value, str | int):
        return value
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
