import pytest
import torch
from safetensors.torch import load_file, save_file

from engine.systems.span_reader import Answerer
from tests.support.models import save_model


@pytest.mark.parametrize(("sign", "no_answer"), [(1, "on"), (-1, "off")])
def test_a_bare_model_abstains_if_it_prefers_the_first_token_on_unanswerable_questions(tmp_path, sign, no_answer):
    path = save_model(tmp_path, "bert") / "model.safetensors"
    weights = load_file(path)
    # The first token alone gets a large first feature, and the head reads only that feature.
    weights["bert.embeddings.position_embeddings.weight"][0, 0] = 100
    weights["qa_outputs.weight"] = sign * torch.eye(32)[[0, 0]]
    save_file(weights, path, {"format": "pt"})

    answerer = Answerer(tmp_path, {}, print)
    assert answerer.spec.no_answer == no_answer
    assert bool(answerer.ask("Who built it?", "Ada built it.")[0].text) == (no_answer == "off")
    assert Answerer(tmp_path, {"no_answer": "off"}, print).ask("Who built it?", "Ada built it.")[0].text
