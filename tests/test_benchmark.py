import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_contenders_run_on_the_same_tokens(models, demo_data, tmp_path):
    """No speed is judged here. The benchmark itself fails if two contenders' tokens differ."""
    for folder, made_up in [("oodomain_train", "history_train"), ("indomain_train", "history_train")]:
        (tmp_path / folder).symlink_to(demo_data / made_up)
    (tmp_path / "oodomain_val").symlink_to(demo_data / "cooking_val")
    parts = [word for part in ("training", "evaluation", "reptile") for word in ("--only", part)]
    command = [sys.executable, "-m", "benchmarks.speed", "--data", tmp_path, "--model", models["distilbert"], *parts]
    done = subprocess.run([*command, "--rounds", "1"], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(f"| {name} |") for name in ("rqa", "`Trainer`", "Textbook")] == [3, 1, 1]
