from pathlib import Path

import pytest

from engine.errors import InputError
from engine.spec import RECIPES, parse_spec


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"epoch": 1}, "no field 'epoch'. Did you mean 'epochs'"),
        ({"lr": "fast"}, "lr cannot be 'fast'"),
        ({"lr": "nan"}, "lr cannot be 'nan'"),
        ({"batch_size": 0}, "batch_size cannot be 0"),
        ({"max_length": 128, "overlap": 128}, "overlap of 128 leaves no room"),
        ({"val": [], "keep": "best"}, "keep=best needs validation data"),
        ({"folds": 3, "holdout": 0.2}, "only one of them"),
        ({"recipe": "finetune"}, "needs a start"),
        ({"recipe": "train"}, "no recipe 'train'"),
    ],
)
def test_wrong_fields_get_one_message(fields, message):
    with pytest.raises(InputError, match=message):
        parse_spec({"recipe": "baseline"} | fields)


def test_values_may_be_given_as_typed():
    spec = parse_spec({"recipe": "baseline", "lr": "1e-3", "clip": "none", "decay": "none", "train": Path("a")})
    assert (spec.lr, spec.clip, spec.decay, spec.train) == (0.001, None, "none", ("a",))


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_stored_spec_reads_back_equal(recipe):
    fields, parents = ({"predictions": "theirs.json"}, 0) if recipe == "score" else ({}, 1)
    spec = parse_spec({"recipe": recipe, **fields}, parents)
    assert parse_spec(spec.model_dump(mode="json"), parents) == spec


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_field_has_help(recipe):
    assert [name for name, field in RECIPES[recipe].model_fields.items() if not field.description] == ["recipe"]
