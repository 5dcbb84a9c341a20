"""`export --onnx`, and using what it writes."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import ModelCard

from engine.data.examples import Example
from engine.errors import InputError
from engine.model.onnx import export as onnx_export
from tests.support.processes import RQA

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
    assert f"{check['delta_f1']:+.2f} F1 from the run" in exported.err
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
