import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.processes import RQA
from tests.support.runs import ended_run

PROJECT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def test_the_command_reference_is_the_real_help():
    page = runpy.run_path(str(PROJECT / "docs/commands.py"))
    assert page["PAGE"].read_text(encoding="utf-8") == page["reference"](), "Run: python docs/commands.py"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rqa pre", ["predict"]),
        ("rqa show ba", ["base"]),
        ("rqa run finetune --from ba", ["base"]),
        ("rqa study run pa", ["paper"]),
    ],
)
def test_the_shell_completes_commands_runs_and_studies(workspace, typed, offered):
    for name in ("base", "ba$(touch x)", "other"):
        ended_run(workspace, name)
    asking = {"_RQA_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert run(RQA, env=os.environ | asking).split() == offered


@pytest.mark.slow
def test_a_wheel_holds_every_file_and_works_away_from_the_source(tmp_path):
    source = tmp_path / "source"
    for name in ("engine", "rqa_console"):
        shutil.copytree(PROJECT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    packaged = {path.relative_to(source) for path in source.glob("*/**/*") if path.is_file()}
    run(sys.executable, "-m", "venv", environment := tmp_path / "environment")
    run(environment / "bin/pip", "install", "--no-deps", source)
    shutil.rmtree(source)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert {path for path in packaged if not (packages / path).is_file()} == set()
    assert "76 runs" in run(environment / "bin/rqa", "study", "plan", "paper", "--model", "./none", cwd=tmp_path)


def test_a_recipes_help_puts_everyday_flags_before_research_ones(rqa):
    text = rqa("run", "finetune", "--help").out
    in_order = ["Model and data:", "--train", "\nTraining:", "--epochs", "\nResearch:", "--decoder"]
    places = [text.index(part) for part in in_order]
    assert places == sorted(places)
