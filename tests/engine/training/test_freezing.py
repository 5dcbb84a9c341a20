import re

import pytest
import torch
from safetensors.torch import load_file
from transformers import AlbertConfig, AlbertForQuestionAnswering

from engine.errors import InputError
from engine.training.freezing import freeze_lowest
from tests.support.models import FAMILIES

UPPER = r"layers?\.1\.|qa_outputs|classifier|^head"


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_upper_layers_and_the_head_change(train, models, family):
    run = train(model=str(models[family]), frozen_share=0.5, weight_decay=0.1, keep="last", max_steps=2)
    before, after = (load_file(folder / "model.safetensors") for folder in (models[family], run.folder / "best"))
    matrices = [name for name in before if before[name].ndim == 2]
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert all(re.search(UPPER, name) for name in changed)
    assert changed >= {name for name in matrices if re.search(UPPER, name)}


def test_layers_that_share_their_weights_are_refused():
    config = AlbertConfig(vocab_size=8, hidden_size=8, num_attention_heads=1, intermediate_size=8, num_hidden_layers=2)
    with pytest.raises(InputError, match="share their weights"):
        freeze_lowest(AlbertForQuestionAnswering(config), 0.5)
