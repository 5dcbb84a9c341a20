"""The form for a new run or sweep."""

from pathlib import Path

import pytest

from engine.spec import RECIPES, fields_in_order, parse_spec
from rqa_console.jobs.submit.sweeps import sweep_planned_runs
from rqa_console.lab.drafts import Draft
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.presets import PRESETS
from rqa_console.studies.sources import read_study
from rqa_console.workspace.record import Input
from tests.support.console import console
from tests.support.runs import ended_run


def shown_fields(user):
    return [row.field for row in user.app.screen.form.listing.rows if row.field]


async def test_only_the_fields_that_apply_are_shown_and_sent(workspace):
    ended_run(workspace)
    async with console(workspace, (200, 50)) as user:
        await user.press("f")
        await user.see("rqa run finetune --from 1")
        assert not {"alpha", "model", "split"} & set(shown_fields(user))
        await user.fill(augment="rd", alpha=0.3)
        await user.see("--augment rd --alpha 0.3")
        await user.fill(recipe="reptile", split="even, separated")
        await user.see("held_out")
        offered = {name for row in user.app.screen.form.listing.rows for name in (row.field, *row.folded_fields)}
        assert set(fields_in_order(RECIPES["reptile"])) - offered == {"model", "eps", "fold"}
        assert user.app.screen.draft.command == "rqa run reptile --from 1 --split even,separated"


async def test_errors_stand_beside_their_fields_and_a_refused_form_is_kept(workspace, lab):
    async with console(workspace, (200, 50)) as user:
        await user.press("n")
        await user.see("New run")
        await user.fill(model="x", lr="1e-4, fast", train="nowhere", **{"from": ""})
        await user.see("lr cannot be 'fast'", "There is no data 'nowhere'")
        assert user.line_with("lr cannot be").split()[0] == "lr"
        await user.press("ctrl+r")
        await user.until(lambda: user.screen.count("lr cannot be") == 2)
        await user.press("escape", "n")
        await user.see("1e-4, fast")
    assert lab.runs() == []


async def test_pickers_fill_in_data_and_a_parent(workspace):
    write_demo_data(workspace.bundled_data)
    ended_run(workspace, "older")
    ended_run(workspace, "broken", status="failed")
    async with console(workspace) as user:
        await user.press("n")
        await user.see("New run")
        await user.press("down", "down", "enter")
        await user.see("older · finetune · F1 50.00")
        assert "broken" not in user.screen
        await user.press("enter", "tab", "enter")
        await user.see("demo/cooking_train")
        await user.press(*"cooking json", "tab", "tab", "enter")
        await user.see("--from 1 --train demo/cooking_train/recipes.json --train")
        assert user.app.screen.draft.command.endswith("--train demo/cooking_val/recipes.json")


@pytest.mark.parametrize(
    "fields",
    [
        {"recipe": "finetune", "train": ['a,"b"', "c"], "val": [], "keep": "last", "augment": "sr+rd", "clean": True},
        {"recipe": "reptile", "inner_optimizer": "adam", "inner_lr": 0.1},
        {"recipe": "eval", "val": ["oodomain_val"], "test": ["x"]},
        {"recipe": "eval", "test": ["x"]},
    ],
)
def test_a_clone_has_the_same_spec(workspace, lab, fields):
    ended_run(workspace, **fields)
    draft = Draft.like(lab.run(1))
    (cell,) = sweep_planned_runs(draft.recipe, draft.axes, Catalog(), [], None)
    assert vars(cell.spec) == vars(parse_spec({**fields, "model": "some/model@abc", "no_answer": "off"}))


@pytest.mark.parametrize("title", PRESETS)
def test_each_preset_is_in_the_papers_study(title):
    draft = Draft(*PRESETS[title])
    paper = [vars(cell.spec) for cell in Expansion(read_study("paper", Path(), {}), Catalog()).planned_runs]
    parents = [Input("run", "baseline")] if draft.recipe == "finetune" else []
    assert all(
        vars(cell.spec) in paper for cell in sweep_planned_runs(draft.recipe, draft.axes, Catalog(), parents, None)
    )


async def test_rare_fields_are_folded_and_the_current_one_has_its_help(workspace):
    async with console(workspace, (80, 24)) as user:
        await user.press("n")
        await user.see("Start", "Data", "Method")
        assert len(shown_fields(user)) <= 12
        await user.press("pagedown", "pagedown", "pagedown", "enter", "down")
        await user.see("max_length  Length of a window.")


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        (
            {"train": ["mine/train"], "val": ["mine/val"], "language": "de"},
            " --train mine/train --val mine/val",
        ),
        ({"recipe": "baseline"}, ""),
    ],
)
async def test_fine_tuning_keeps_a_parents_own_data(workspace, fields, flags):
    ended_run(workspace, **fields)
    async with console(workspace) as user:
        await user.press("f")
        await user.see("rqa run finetune")
        assert user.app.screen.draft.command == f"rqa run finetune --from 1{flags}"
