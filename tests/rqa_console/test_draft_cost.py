"""The form's estimate of steps."""

import pytest

from rqa_console.lab.drafts import Draft
from rqa_console.lab.form import describe_draft_cost

ROUNDED = "Steps are rounded, since they depend on the tokenizer."


@pytest.mark.parametrize(
    ("texts", "start", "is_rounded"),
    [
        ({"epochs": "5"}, "About 5 steps.", True),
        ({"epochs": "96"}, "About 100 steps.", True),
        ({"epochs": "352"}, "About 350 steps.", True),
        ({"epochs": "617", "seed": "1, 2"}, "About 1,200 steps in all.", True),
        ({"epochs": "96", "max_steps": "45"}, "About 45 steps.", False),
    ],
)
def test_steps_are_rounded_unless_max_steps_fixes_them(lab, demo_data, texts, start, is_rounded):
    one_step_an_epoch = {"model": "some/model", "train": str(demo_data / "history_train"), "limit": "1"}
    one_step_an_epoch["val"] = str(demo_data / "history_val")
    described = describe_draft_cost(lab, Draft("finetune", one_step_an_epoch | texts))
    assert described.startswith(start)
    assert (ROUNDED in described) == is_rounded
