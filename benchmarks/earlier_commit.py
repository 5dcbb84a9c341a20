"""An earlier commit's code, for benchmarks that time it beside this checkout's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
RELEASE = "5696de3"
RQA = [sys.executable, "-P", "-m", "rqa_console"]


def unpack_commit(commit: str, folder: Path) -> Path:
    """Write a commit's files under `folder`, compiled as an installation would be, and return their root."""
    source = folder / "source"
    archive = folder / "source.tar"
    subprocess.run(["git", "-C", str(REPOSITORY), "archive", "-o", str(archive), commit], check=True)
    shutil.unpack_archive(archive, source)
    for root in (source, REPOSITORY):
        subprocess.run([sys.executable, "-m", "compileall", "-q", "engine", "rqa_console"], cwd=root, check=True)
    return source


def environment_for(source: Path) -> dict[str, str]:
    """The environment in which `RQA` runs the code in the folder `source`."""
    return os.environ | {"PYTHONPATH": str(source)}
