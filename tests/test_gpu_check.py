import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_without_a_card_it_takes_every_step_on_the_cpu_and_says_so(tmp_path, monkeypatch):
    """No speed is judged here. The benchmark itself fails if two contenders' tokens or precisions differ."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no models"))
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--report", tmp_path / "report.md"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "report.md").read_text()
    assert "No GPU was measured" in report
    assert all(f"## {step}: passed" in report for step in ("Tests", "Queue", "Benchmark"))
    assert "| Their kept weights | identical |" in report
    assert [report.count(f"| {name} |") for name in ("rqa", "`Trainer`", "Textbook")] == [3, 1, 1]
