import subprocess

import pytest

from tests.support.processes import RQA
from tests.support.runs import ended_run

EXTRAS = {"mlflow", "onnx", "onnxruntime", "optuna", "pandas", "pyarrow", "submitit", "tensorboard"}


def imported_by(*arguments):
    command = subprocess.run([RQA, *map(str, arguments)], capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in command.stderr.splitlines()}
    assert "typer" in modules
    return modules


@pytest.fixture(autouse=True)
def imports_are_listed(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")


@pytest.mark.parametrize("command", ["--help", "ls"])
def test_the_quick_commands_load_nothing_heavy(lab, workspace, command):
    ended_run(workspace)
    lab.runs()
    assert not imported_by(command) & {"torch", "numpy", "textual", "sqlite_utils", *EXTRAS}


def test_checking_and_queueing_load_no_torch(paused, small_flags):
    assert not imported_by("run", "finetune", *small_flags, "--detach") & {"torch", "transformers"}
