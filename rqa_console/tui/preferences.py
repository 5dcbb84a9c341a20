"""What the console remembers of a user's choices, in their configuration folder."""

import json
from contextlib import suppress
from pathlib import Path

from engine.files import replacing
from rqa_console.workspace.signature import key_path


def chosen_columns() -> list[str] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return [str(title) for title in json.loads(_path().read_bytes())["columns"]]
    return None


def choose_columns(titles: list[str] | None) -> None:
    _path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(_path()) as partial:
        partial.write_text(json.dumps({"columns": titles}))


def _path() -> Path:
    return key_path().with_name("console.json")
