"""The choices that the console remembers, in the user's configuration folder."""

import json
import threading
from pathlib import Path
from typing import Any

from engine.files import atomic_write
from rqa_console.tui.arranging import SORT_KEYS, TREE_ORDER, RunTableLayout
from rqa_console.workspace.signature import key_path


class Preferences:
    """The content of `console.json`: the theme, and the columns and sort order of the table of runs."""

    def __init__(self) -> None:
        self._values = _read_file()
        self._unsaved: dict[str, Any] = {}
        self._save_lock = threading.Lock()

    # The file may hold anything, so each of these checks its value.

    @property
    def theme(self) -> str:
        return str(self._values.get("theme", ""))

    @property
    def run_table_layout(self) -> RunTableLayout:
        order = self._values.get("order")
        if order not in (TREE_ORDER, *SORT_KEYS):
            return RunTableLayout()
        return RunTableLayout(str(order), reverse=bool(self._values.get("reverse")))

    @property
    def run_table_columns(self) -> list[str] | None:
        """The titles of the columns that the user chose, or None for the default columns."""
        titles = self._values.get("columns")
        return [str(title) for title in titles] if isinstance(titles, list) else None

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
