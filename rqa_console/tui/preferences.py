"""The choices that the console remembers, in the user's configuration folder."""

import json
from pathlib import Path

from engine.files import atomic_write
from rqa_console.workspace.signature import key_path


def load_columns() -> list[str] | None:
    """The titles of the columns that the user chose for the table of runs, or None for the default columns."""
    try:
        preferences = json.loads(_preferences_path().read_bytes())
        return [str(title) for title in preferences["columns"]]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save_columns(titles: list[str] | None) -> None:
    """Remember the columns for the table of runs. None restores the default columns."""
    path = _preferences_path()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The folder also holds the user's signing key.
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps({"columns": titles}))


def _preferences_path() -> Path:
    return key_path().with_name("console.json")
