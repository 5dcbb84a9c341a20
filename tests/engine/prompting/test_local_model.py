"""Asking a generative model on this machine."""

import pytest

from engine.data.examples import Example
from engine.generating.generator import TextGenerator
from engine.model.device import Device
from engine.prompting.prompts import Shot, build_conversation
from engine.spec import parse_spec
from engine.systems.prompted import PromptedSystem, open_chat_model
from tests.support.models import save_chat_model, save_generator


@pytest.mark.parametrize("save", [save_chat_model, save_generator])
def test_padding_changes_no_reply(tmp_path, save):
    generator = TextGenerator(save(tmp_path), Device(), max_new_tokens=5)
    conversations = [
        build_conversation("{context} {question}", [], word, f"{word} " * 9) for word in ("a", "the", "xyz")
    ]
    prompts = list(map(generator.encode_conversation, conversations))
    together = generator.generate(prompts)
    assert together == [generator.generate([prompt])[0] for prompt in prompts]
    assert len({output.text for output in together}) > 1


def test_shots_reach_a_model_with_or_without_a_chat_template(tmp_path):
    conversation = build_conversation("{context} {question}", [Shot("a", "b", "c")], "d", "e [SEP]")
    chat = TextGenerator(save_chat_model(tmp_path / "chat"), Device(), 5)
    assert chat.tokenizer.decode(chat.encode_conversation(conversation)).startswith("user : b a assistant : c user : e")
    plain = TextGenerator(save_generator(tmp_path / "t5"), Device(), 5)
    assert plain.tokenizer.decode(plain.encode_conversation(conversation)) == "[CLS] b a c e [ sep ] d [SEP]"


def test_a_long_passage_is_split_and_a_repeat_loads_no_model(tmp_path, monkeypatch):
    folder = save_chat_model(tmp_path / "chat")
    spec = parse_spec(
        {"recipe": "prompt", "model": str(folder), "prompt": "{context} {question}", "max_reply_tokens": 4}
    )
    examples = [Example("", "who", "the ship"), Example("", "who", "the " * 400)]

    def answer():
        system = PromptedSystem(spec, open_chat_model(spec, folder, print), [], tmp_path / "replies", print)
        return system.answer(examples, lambda done, total: None)

    short, long = answer()
    assert ("split" in short.problems, "split" in long.problems) == (False, True)
    assert all(reply.input_tokens + reply.output_tokens <= 256 for reply in long.replies)
    monkeypatch.setattr(TextGenerator, "__init__", lambda *arguments: pytest.fail("the model was loaded"))
    assert answer() == [short, long]
