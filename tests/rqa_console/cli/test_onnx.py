"""`export --onnx`, and using what it writes."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from huggingface_hub import ModelCard

from engine.data.examples import Example
from engine.errors import InputError
from engine.model.onnx import export as onnx_export
from tests.support.models import tokenizer_for
from tests.support.processes import RQA

# The exporter's own warnings. A user never sees them, since the command converts in a child process.
pytestmark = pytest.mark.filterwarnings("ignore:.*(LeafSpec|The axis name)")

EXAMPLES = [Example("", "Who built it?", "The engine was built by Ada in 1843. " * copies) for copies in (1, 6)]


@pytest.mark.slow
def test_it_answers_as_the_run_did_without_torch(rqa, lab, small, monkeypatch):
    (run,) = lab.wait(lab.submit("finetune", **small, max_steps=12, name="it's: #1"))
    check = rqa("export", 1, "plain", "--onnx", "--json").json["onnx"]
    assert (check["scores"][0]["f1"], check["delta_f1"]) == pytest.approx((run.f1, 0))
    assert lab.predict(small["val"], model="plain", limit=24) == {a.id: a.text for a in lab.answers(run)}
    assert not list(Path("plain").glob("*.safetensors"))
    assert str(Path(onnx_export.__file__).parent).encode() not in Path("plain/model.onnx").read_bytes()
    assert "is in ONNX" in rqa("run", "eval", "--model", "plain", "--val", small["val"]).err

    exported = rqa("export", 1, "small", "--onnx", "--int8", "--json")
    check = exported.json["onnx"]
    assert f"{check['delta_f1']:+.2f} F1 compared with the original model" in exported.err
    said = lab.predict(small["val"], model="small", limit=24)
    assert lab.score(said, small["val"])["f1"] * 280 / 24 == pytest.approx(check["scores"][0]["f1"])
    assert Path("small/model.onnx").stat().st_size < Path("plain/model.onnx").stat().st_size
    card = ModelCard.load("small/README.md").data
    assert (card.model_name, card.eval_results[0].metric_value) == (run.name, round(check["scores"][0]["f1"], 2))

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    asked = subprocess.run(
        [RQA, "ask", "Who?", "--text", "Ada did.", "--model", "small", "--json"], capture_output=True, text=True
    )
    assert json.loads(asked.stdout)["answers"]
    assert not {line.rpartition("|")[2].strip() for line in asked.stderr.splitlines()} & {"torch", "transformers"}
    Path("small/model.onnx").write_bytes(b"cut")
    assert "its checksum is wrong" in rqa("ask", "Who?", "--text", "Ada did.", "--model", "small").err
    Path("small/rqa.sha256").unlink()
    assert "Export it again" in rqa("ask", "Who?", "--text", "Ada did.", "--model", "small").err


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
def test_any_batch_and_length_gives_each_windows_own_logits(models, tmp_path, family):
    folder = shutil.copytree(models[family], tmp_path / "model")
    assert onnx_export.convert(folder, EXAMPLES, 384, 128) < 1e-4
    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def logits(ids, mask):
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        return session.run(["start_logits"], {one.name: inputs[one.name] for one in session.get_inputs()})[0]

    ids = np.random.default_rng(0).integers(5, 50, (3, 40))
    mask = (np.arange(40) < np.array([[40], [17], [29]])).astype(np.int64)
    assert logits(ids, mask)[1, :17] == pytest.approx(logits(ids[1:2, :17], mask[1:2, :17])[0], abs=1e-4)


@pytest.mark.slow
def test_a_model_with_other_logits_is_refused(models, tmp_path, monkeypatch):
    folder = shutil.copytree(models["distilbert"], tmp_path / "model")
    forward = onnx_export._Logits.forward
    monkeypatch.setattr(onnx_export._Logits, "forward", lambda self, *inputs: forward(self, *inputs)[::-1])
    with pytest.raises(InputError, match="logits differ from the run's"):
        onnx_export.convert(folder, EXAMPLES, 384, 128)


@pytest.mark.slow
def test_it_is_scored_with_the_settings_that_it_is_exported_with(rqa, lab, small):
    (run,) = lab.wait(lab.submit("finetune", **small, max_steps=12))
    exported = rqa("export", 1, "out", "--onnx", "--set", "no_answer=on", "--set", "no_answer_threshold=-1000")
    assert set(lab.predict(small["val"], model="out", limit=24).values()) == {""}
    assert run.f1 > 0
    words = f"0.00 F1 and 0.00 EM with no_answer = on, no_answer_threshold = -1000.0. That is {-run.f1:+.2f} F1"
    assert words in " ".join(exported.err.split())
    assert ModelCard.load("out/README.md").data.eval_results[0].metric_value == 0


@pytest.mark.slow
def test_a_model_that_torch_cannot_convert_gets_one_message(rqa, lab, small, tmp_path):
    tokenizer = tokenizer_for("roberta")
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 32, "intermediate_size": 64}
    config = transformers.LongformerConfig(vocab_size=len(tokenizer), attention_window=8, **sizes)
    transformers.LongformerForQuestionAnswering(config).save_pretrained(tmp_path / "long")
    tokenizer.save_pretrained(tmp_path / "long")
    lab.wait(lab.submit("eval", model=tmp_path / "long", val=small["val"], limit=2))
    refused = rqa("export", 1, "out", "--onnx")
    task, error = refused.err.splitlines()
    assert (refused.status, refused.out, task) == (2, "", "writing ONNX...")
    assert error.startswith("error: torch cannot write a longformer model as ONNX")
    assert not list(Path().glob("*out*"))


# In a child process, this pretends that there is a GPU unless it is hidden. This build of torch cannot use it.
UNUSABLE_GPU = """
import os, torch
torch.cuda.is_available = lambda: os.environ.get("CUDA_VISIBLE_DEVICES") != ""
"""


@pytest.mark.slow
def test_it_touches_no_gpu(lab, small, tmp_path, monkeypatch):
    def touched(*arguments):
        pytest.fail("CUDA was used")

    (run,) = lab.wait(lab.submit("eval", model=small["model"], val=small["val"], limit=8))
    (tmp_path / "sitecustomize.py").write_text(UNUSABLE_GPU)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_lazy_init", touched)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", touched)
    check = json.loads((lab.export_model(1, "out", onnx=True) / "onnx-check.json").read_text())
    assert check["scores"][0]["f1"] == pytest.approx(run.f1)
