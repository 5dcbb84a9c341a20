"""The choices that the console remembers, in the user's configuration folder."""

import json
import threading
from pathlib import Path
from typing import Any, TypeVar

from engine.files import atomic_write
from rqa_console.workspace.signature import key_path

T = TypeVar("T")


class Preferences:
    """The content of `console.json`: the theme, and the columns and sort order of the table of runs."""

    def __init__(self) -> None:
        self._values = _read_file()
        self._unsaved: dict[str, Any] = {}
        self._save_lock = threading.Lock()

    def get(self, name: str, expected_type: type[T]) -> T | None:
        """A remembered value, or None if there is none of the expected type."""
        value = self._values.get(name)
        return value if isinstance(value, expected_type) else None

    def update(self, **values: Any) -> None:
        """Change some values. They are written by the next `save`."""
        self._values |= values
        self._unsaved = self._unsaved | values

    def save(self) -> None:
        """Write the values that were changed here, and keep those that another console has written meanwhile."""
        path = _file_path()
        with self._save_lock:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The folder also holds the user's signing key.
            with atomic_write(path) as temporary_path:
                temporary_path.write_text(json.dumps(_read_file() | self._unsaved))


def _read_file() -> dict[str, Any]:
    try:
        values = json.loads(_file_path().read_bytes())
    except (OSError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}


def _file_path() -> Path:
    return key_path().with_name("console.json")
