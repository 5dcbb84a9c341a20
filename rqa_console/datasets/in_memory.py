"""Saving data that Python holds, such as a DataFrame, a `datasets.Dataset` or a list of dicts, for runs to read."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from engine.errors import InputError
from engine.files import atomic_write, prepare_output_file
from rqa_console.workspace.paths import Workspace

Data = Any
"""A name or a path, data in memory, a dict of such data by data set name, or a list of any of those."""

_PYTHON_DATA_FOLDER = "data-from-python"
_VALID_NAME = re.compile(r"\w[\w -]{0,80}")
_HASH_LENGTH = 16


def as_data_paths(workspace: Workspace, given: Data) -> list[str]:
    """Turn what the Python API was given as data into names and paths. Data in memory is saved to files for that."""
    if isinstance(given, str | PurePath):
        return [str(given)]
    rows = _as_rows(given)
    if rows is not None:
        return [_save_rows(workspace, "data", rows)]
    if isinstance(given, list | tuple):
        return [entry for item in given for entry in as_data_paths(workspace, item)]
    if isinstance(given, Mapping) and given:
        rows_by_name = {str(name): _as_rows(value) for name, value in given.items()}
        if None not in rows_by_name.values():
            return [_save_rows(workspace, name, rows or []) for name, rows in rows_by_name.items()]
    raise InputError(
        f"Data cannot be a {type(given).__name__} such as {given!r:.60}.",
        "Give a path, a DataFrame, a Dataset, a list of dicts, or a dict from data set names to any of the last three.",
    )


def _as_rows(data: Any) -> Iterable[Mapping[str, Any]] | None:
    """The rows of a DataFrame, a Dataset or a list of dicts, or None for anything else.

    Objects are recognized by their methods, so that none of the libraries has to be installed.
    """
    if hasattr(data, "to_dict") and hasattr(data, "itertuples"):  # pandas
        return data.to_dict("records")  # type: ignore[no-any-return]
    if hasattr(data, "to_dicts"):  # polars
        return data.to_dicts()  # type: ignore[no-any-return]
    if hasattr(data, "to_list") and hasattr(data, "column_names"):  # Hugging Face datasets
        return data.to_list()  # type: ignore[no-any-return]
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return data
    return None


def _save_rows(workspace: Workspace, name: str, rows: Iterable[Mapping[str, Any]]) -> str:
    """Save rows as `name.jsonl` in a folder that is named by their hash, and return the file's path."""
    if not _VALID_NAME.fullmatch(name):
        raise InputError(f"A data set cannot be named {name!r}. Use letters, digits, _ and -.")
    lines = [json.dumps(_as_json_value(row)) + "\n" for row in rows]
    if not lines:
        raise InputError("The data has no rows.")
    content = "".join(lines).encode()
    content_hash = hashlib.sha256(content).hexdigest()[:_HASH_LENGTH]
    path = workspace.root / _PYTHON_DATA_FOLDER / content_hash / f"{name}.jsonl"
    if not path.is_file() or path.read_bytes() != content:
        with atomic_write(prepare_output_file(path)) as partial:
            partial.write_bytes(content)
    return str(path)


def _as_json_value(value: Any) -> Any:
    """Convert a value, with all that it contains, to JSON's types. pandas' None, NaN, NA and NaT all become null."""
    if hasattr(value, "tolist"):  # A NumPy array or number.
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json_value(item) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        # pandas turns a column of offsets into floats if one of its cells is empty.
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, str | int):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return str(value)
