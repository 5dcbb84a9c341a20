"""Finding and reading study files, including the bundled ones, and writing a study file for a search."""

import json
import os
from pathlib import Path
from typing import Any

from engine.data.io.text_files import open_text
from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Axes, Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.parsing import parse_study
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.field_parsing import fields_to_repeat, typed_fields
from rqa_console.workspace.run import Run

BUNDLED = Path(__file__).with_name("bundled")
MAX_CHARACTERS = 1_000_000


def bundled_names() -> list[str]:
    """The names of the studies that come with rqa."""
    return sorted(path.stem for path in BUNDLED.glob("*.toml"))


def study_files(workspace: Path) -> list[Path]:
    """The TOML files in the workspace, and in its `studies` folder, that look like study files."""
    paths = sorted([*workspace.glob("*.toml"), *workspace.glob("studies/*.toml")])
    return [path for path in paths if _looks_like_study(path)]


def _looks_like_study(path: Path) -> bool:
    """A quick guess, without parsing: the file is small enough, and mentions `stages`, as every study does."""
    if path.name == "pyproject.toml" or not path.is_file() or path.stat().st_size > MAX_CHARACTERS:
        return False
    return b"stages" in path.read_bytes()


def find_study(typed: str, workspace: Path) -> Path | None:
    """The file for what the user typed: a path, a bundled study's name, or a path without its `.toml`."""
    # os.path's functions are used because, unlike pathlib's, they never raise on a strange path.
    candidates = [
        Path(os.path.expanduser(typed)),  # noqa: PTH111
        workspace / typed,
        BUNDLED / f"{typed}.toml",
        Path(f"{typed}.toml"),
        workspace / f"{typed}.toml",
    ]
    for path in candidates:
        if os.path.isfile(path):  # noqa: PTH113
            return path.resolve()
    return None


def study_name_of(typed: str | Path) -> str:
    """A study's name, which is its file's name without `.toml`."""
    return without_surrogates(Path(typed).name.removesuffix(".toml"))


def study_title(typed: str, workspace: Path) -> str:
    """A study's title, or "" if it has none or its file cannot be read. The study itself is not checked."""
    path = find_study(typed, workspace)
    if path is None:
        return ""
    try:
        with open_text(path) as file:
            return str(parse_toml(file.read(MAX_CHARACTERS), str(path)).get("title", ""))
    except InputError:
        return ""


def read_study(typed: str, workspace: Path, overrides: Axes) -> Study:
    """Find, read and check the study that the user named. `overrides` are the command line's field values."""
    path = find_study(typed, workspace)
    if path is None:
        raise InputError(f"There is no study {typed!r}. Name a file, or one of: {', '.join(bundled_names())}.")
    with open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has over {MAX_CHARACTERS:,} characters, which is the limit for a study file.")
    return parse_study(study_name_of(typed), text, str(path), overrides)


def write_search(workspace: Path, run: Run, space: str, trials: str, patience: str) -> Path:
    """Write a study file that searches some fields and takes its other settings from `run`. Returns its path.

    `space`, `trials` and `patience` are as the user typed them. `space` is TOML, such as `lr = { log = [1e-5, 1e-3] }`.
    """
    search_line = f"search = {{ trials = {trials.strip()}, {space.strip(', ')} }}"
    searched = parse_toml(search_line, "The search")["search"]

    lines = ["[stages.search]", f"recipe = {json.dumps(run.recipe, ensure_ascii=False)}"]
    for name, value in _stage_fields(run, patience.strip()).items():
        if name != "recipe" and name not in searched and value is not None:
            lines.append(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    if run.parents:
        lines.append(f'from = {{ run = "{run.parents[0]}" }}')
    lines.append(search_line)
    text = "\n".join(lines) + "\n"

    path = _unused_path(workspace / "studies", f"search-{run.id}", text)
    Expansion(parse_study(path.stem, text, "The search", {}), Catalog())  # This raises if the search is invalid.
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _stage_fields(run: Run, patience: str) -> dict[str, Any]:
    """The fields of a stage that repeats `run`, in all its folds, and with `patience` if that is not empty."""
    # TOML has no null, so a field that is switched off is written as "none".
    fields = {name: "none" if value is None else value for name, value in fields_to_repeat(run).items()}
    fields["model"] = typed_fields(run).get("model")
    if patience:
        fields["patience"] = patience
    folds = run.spec.get("folds")
    if folds:
        fields["fold"] = list(range(1, folds + 1))
    return fields


def _unused_path(folder: Path, stem: str, text: str) -> Path:
    """The first of `STEM.toml`, `STEM-2.toml` and so on that does not exist, or that already holds `text`."""
    path = folder / f"{stem}.toml"
    number = 1
    while path.exists() and path.read_bytes() != text.encode():
        number += 1
        path = folder / f"{stem}-{number}.toml"
    return path
