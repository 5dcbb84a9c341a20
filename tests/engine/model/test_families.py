"""Every family that the manual names is read as its stock model reads, and the others are refused before they run."""

import json
import shutil
from types import SimpleNamespace

import pytest
import sentencepiece
import torch
from tokenizers import Tokenizer, pre_tokenizers, processors
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from engine.data.cutting import WindowCutter
from engine.data.io.formats import read_dataset
from engine.errors import InputError
from engine.model import source
from engine.model.device import Device
from engine.model.reader import Reader
from engine.model.source import find_model
from tests.support.data import CASES, demo_words, example
from tests.support.models import FAMILIES, OTHER_FAMILIES, WITH_SEGMENTS, save_model


def gold_spans_in(windows):
    """Each window's labelled tokens, turned back into a span of its passage's characters."""
    spans = []
    for index, window in enumerate(windows):
        first, last = (token - window.passage_start for token in window.answer)
        spans.append(windows.characters(index, first, last))
    return spans


@pytest.mark.parametrize("family", FAMILIES + OTHER_FAMILIES)
def test_logits_gold_spans_and_special_tokens(tmp_path, family):
    folder = find_model(str(save_model(tmp_path, family))).folder
    reader = Reader.load(folder, Device(), 0, print)
    stock = AutoModelForQuestionAnswering.from_pretrained(folder)
    cutter = WindowCutter(reader.backend_tokenizer, 128, 8)
    specials = reader.tokenizer.all_special_tokens
    plain = [example("the ship left Oslo, in 1802.", "Oslo"), example("Ada (a cafe) " * 3, "a cafe", "What is it?")]
    segments = {"return_token_type_ids": family in (*WITH_SEGMENTS, "albert")}
    for case, logits in zip(plain, next(reader.logits([list(cutter.cut(plain))])), strict=True):
        output = stock(**reader.tokenizer(case.question, case.passage, return_tensors="pt", **segments))
        expected = torch.cat([output.start_logits, output.end_logits]).T.detach()
        torch.testing.assert_close(torch.from_numpy(logits[: len(expected)]), expected, atol=1e-5, rtol=1e-4)
    examples = [*plain, *read_dataset(CASES / "sep_in_text.json").examples, example(" ".join(specials) + " end", "end")]
    windows = cutter.cut(examples)
    assert gold_spans_in(windows) == [case.spans[0] for case in examples]
    forbidden = set(reader.tokenizer.all_special_ids) - {reader.tokenizer.unk_token_id}
    assert not any(forbidden & set(w.ids[w.passage_start :][: w.passage_length].tolist()) for w in windows)


def test_a_byte_level_tokenizer_behind_a_whitespace_split_keeps_first_letters(models):
    tokenizer = Tokenizer.from_file(str(models["roberta"] / "tokenizer.json"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.ByteLevel(add_prefix_space=True)]
    )
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=True)
    case = example("over the hill", "the hill")
    assert gold_spans_in(WindowCutter(tokenizer, 64, 8).cut([case])) == list(case.spans)


def test_a_tokenizer_that_is_only_a_sentencepiece_model_loads(tmp_path):
    folder = save_model(tmp_path, "deberta-v2")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "pad_piece": "[PAD]", "bos_piece": "[CLS]"}
    ids |= {"eos_piece": "[SEP]", "unk_piece": "[UNK]", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(demo_words()), model_prefix=folder / "spm", vocab_size=60, **ids
    )
    reader = Reader.load(find_model(str(folder)).folder, Device(), 0, print)
    case = example("the red ship", "red")
    assert gold_spans_in(WindowCutter(reader.backend_tokenizer, 64, 8).cut([case])) == list(case.spans)


def test_a_tokenizer_that_outgrew_its_embeddings_is_refused_with_both_sizes(rqa, lab, models, small, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "grown")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    size = len(tokenizer)
    tokenizer.add_tokens(["covid"])
    tokenizer.save_pretrained(folder)
    for command in (["run", "eval", "--val", small["val"]], ["ask", "Who?", "--text", "covid"]):
        refused = rqa(*command, "--model", folder)
        assert refused.status == 2
        assert f"{size + 1:,} tokens, but the model has embeddings for {size:,}" in refused.err
    assert not lab.runs()


@pytest.mark.parametrize("family", ["xlnet", "big_bird"])
def test_a_family_that_would_be_read_wrongly_is_refused_by_name(models, tmp_path, family):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": family}))
    with pytest.raises(InputError, match=f"family {family}"):
        find_model(str(folder))


def test_a_hub_model_with_only_a_pickle_gets_the_name_of_its_conversion(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setattr(source, "cached_model", lambda repository, revision: tmp_path)
    opened = iter([SimpleNamespace(git_reference="refs/pr/4")])
    monkeypatch.setattr("huggingface_hub.get_repo_discussions", lambda repository, **filters: opened)
    with pytest.raises(InputError, match="use --model some/model@refs/pr/4"):
        find_model("some/model")
