"""Finding the study that a user names: a file, or one of the bundled ones. And writing one for a search."""

import json
import os
from itertools import count
from pathlib import Path

from engine.data.io.text_files import open_text
from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Axes, Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.parsing import parse_study
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.field_parsing import fields_to_repeat, typed_fields
from rqa_console.workspace.views import Run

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


def write_search(workspace: Path, run: Run, space: str, trials: str, patience: str) -> Path:
    """A study file that searches `space`, which is TOML, with the run's other settings. It replaces no other file."""
    search = f"search = {{ trials = {trials.strip()}, {space.strip(', ')} }}"
    searched = parse_toml(search, "The search")["search"]
    fields = {name: "none" if value is None else value for name, value in fields_to_repeat(run).items()}
    fields |= {"model": typed_fields(run).get("model")} | ({"patience": patience.strip()} if patience.strip() else {})
    fields |= {"fold": list(range(1, folds + 1))} if (folds := run.spec.get("folds")) else {}
    kept = {name: value for name, value in fields.items() if name not in (*searched, "recipe") and value is not None}
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in {"recipe": run.recipe, **kept}.items()
    ]
    lines += [f'from = {{ run = "{parent}" }}' for parent in run.parents[:1]]
    text = "\n".join(["[stages.search]", *lines, search, ""])
    places = (workspace / "studies" / f"search-{run.id}{f'-{number}' * (number > 1)}.toml" for number in count(1))
    path = next(path for path in places if not path.exists() or path.read_bytes() == text.encode())
    Expansion(parse_study(path.stem, text, "The search", {}), Catalog())
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
