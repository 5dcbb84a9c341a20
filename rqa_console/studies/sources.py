"""Finding the study that a user names: a file, or one of the bundled ones."""

import os
from pathlib import Path

from engine.data.io.text_files import open_text
from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.studies.definition import Axes, Study, parse_study

BUNDLED = Path(__file__).with_name("bundled")
MAX_CHARACTERS = 1_000_000


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.toml"))


def study_files(workspace: Path) -> list[Path]:
    """The TOML files in the workspace, and in its `studies` folder, that have stages."""
    files = sorted(path for pattern in ("*.toml", "studies/*.toml") for path in workspace.glob(pattern))
    small = [path for path in files if path.is_file() and path.stat().st_size <= MAX_CHARACTERS]
    return [path for path in small if b"stages" in path.read_bytes() and path.name != "pyproject.toml"]


def find_study(typed: str, workspace: Path) -> Path | None:
    places = [Path(os.path.expanduser(typed)), workspace / typed, BUNDLED / f"{typed}.toml"]  # noqa: PTH111
    places += [Path(f"{typed}.toml"), workspace / f"{typed}.toml"]
    return next((path.resolve() for path in places if os.path.isfile(path)), None)  # noqa: PTH113 - never raises


def name_of(typed: str | Path) -> str:
    return without_surrogates(Path(typed).name.removesuffix(".toml"))


def read_study(typed: str, workspace: Path, overrides: Axes) -> Study:
    path = find_study(typed, workspace)
    if path is None:
        raise InputError(f"There is no study {typed!r}. Name a file, or one of: {', '.join(bundled_names())}.")
    with open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has over {MAX_CHARACTERS:,} characters, which is the limit for a study file.")
    return parse_study(name_of(typed), text, str(path), overrides)
