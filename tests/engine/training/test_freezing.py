import re

import pytest
import torch
from safetensors.torch import load_file

from engine.errors import InputError
from tests.support.models import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_upper_layers_and_the_head_change(train, models, family):
    run = train(model=str(models[family]), frozen_layers=1, weight_decay=0.1, keep="last", max_steps=2)
    before, after = (load_file(folder / "model.safetensors") for folder in (models[family], run.folder / "best"))
    matrices = [name for name in before if before[name].ndim == 2]
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert all(re.search(r"layer\.1\.|qa_outputs", name) for name in changed)
    assert changed >= {name for name in matrices if re.search(r"layer\.1\.|qa_outputs", name)}


def test_more_layers_than_the_model_has_are_refused(train):
    with pytest.raises(InputError, match="this model has 2 layers"):
        train(frozen_layers=3)
