"""Reading a study file, and the errors for mistakes in one."""

import re
from pathlib import Path

import pytest

from engine.errors import InputError
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.planning import Plan
from rqa_console.studies.sources import read_study

GOOD = """\
[stages.base]
recipe = "baseline"

[stages.tuned]
recipe = "finetune"
from = "base"
lr = [1e-5, 1e-4]

[[tables]]
title = "First"
stages = "base"

[[tables]]
title = "Second"
stages = "tuned"
"""
HUNDRED_AND_ONE = list(range(1, 102))


@pytest.fixture
def plan(tmp_path):
    """Saves a text as a study file, and plans it."""

    def plan(text, encoding="utf-8", **overrides):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return Plan(read_study("mine", tmp_path, overrides), Catalog())

    return plan


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("lr =", "epoch =", 7, "Did you mean 'epochs'"),
        ("1e-4", "-1", 7, "lr cannot be -1"),
        ("[1e-5, 1e-4]", "[]", 7, "empty list"),
        ('"finetune"', '"fine"', 5, "no recipe 'fine'"),
        ('recipe = "finetune"\n', "", 4, "missing"),
        ('from = "base"', 'from = "bass"', 6, "Did you mean 'base'"),
        ('from = "base"', 'from = { best = "base", per = "augmnt" }', 6, "Did you mean 'augment'"),
        ('from = "base"', 'from = { stage = "base", where = { epochs = 9 } }', 6, "No run of base matches"),
        ('recipe = "baseline"\n', 'recipe = "baseline"\nfrom = "tuned"\n', 3, "base needs tuned needs base"),
        ('stages = "tuned"', 'stages = "other"', 15, "no stage named 'other'"),
        ('title = "Second"', 'titel = "Second"', 14, "Did you mean 'title'"),
        (
            'stages = "tuned"',
            'stages = "tuned"\ndecoder = "exact"\npublished = { a = [1, 2] }',
            16,
            "cannot be",
        ),
        ("[1e-5, 1e-4]", f"{HUNDRED_AND_ONE}\nseed = {HUNDRED_AND_ONE}", 4, "10,202 runs"),
        ("[1e-5, 1e-4]", "[1e-5 1e-4]", 7, "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_line(plan, old, new, line, problem):
    with pytest.raises(InputError, match=rf"mine.toml.*line {line}\b") as refusal:
        plan(GOOD.replace(old, new))
    assert problem in str(refusal.value)


def test_a_file_saved_on_windows_gives_the_same_runs(plan):
    def fingerprints(study_plan):
        return [status.planned_run.fingerprint for status in study_plan.runs]

    windows = plan(GOOD.replace("\n", "\r\n"), "utf-8-sig")
    assert fingerprints(windows) == fingerprints(plan(GOOD))


def test_an_override_must_name_a_field_of_the_study(plan):
    with pytest.raises(InputError, match="Did you mean 'max_steps'"):
        plan(GOOD, max_step=[1])


def test_the_manuals_example_makes_the_runs_that_it_describes(plan):
    manual = (Path(__file__).parents[3] / "docs" / "studies.md").read_text(encoding="utf-8")
    stages = plan(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]).stages
    assert {name: len(runs) for name, runs in stages.items()} == {"plain": 3, "edited": 12, "more-copies": 6}
