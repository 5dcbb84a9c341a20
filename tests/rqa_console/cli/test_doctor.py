import pytest

from rqa_console.machine import torch_probe
from rqa_console.machine.gpus import Driver
from rqa_console.machine.torch_check import judge_torch
from tests.support.pretend_gpu import pretend_gpu

ON_CPU = {"version": "2.13.0", "cuda": "13.0", "kind": "cpu", "device": "CPU", "precision": "float32"}
CU126 = "-m pip install --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126"
MIXED = Driver("580.65.06", "13.0", ((9, 0), (9, 0), (7, 0)))


@pytest.mark.parametrize(
    ("probe", "driver", "devices", "state", "mend"),
    [
        (ON_CPU, None, None, "ok", None),
        (ON_CPU | {"kind": "cuda"}, Driver("580", "13.0"), None, "ok", None),
        (ON_CPU | {"cuda": None}, Driver("560", "12.6"), None, "problem", "/whl/cu126"),
        (ON_CPU, Driver("535.183.01", "12.2", ((8, 0),)), None, "problem", CU126),
        (ON_CPU, Driver("550.54.15", "12.4", ((8, 9),)), None, "problem", CU126),
        (ON_CPU, Driver("470.256.02", "11.4", ((7, 5),)), None, "problem", "Update it to 525 or later."),
        (ON_CPU | {"error": "no kernels", "capability": [7, 0]}, MIXED, None, "problem", CU126),
        (ON_CPU | {"error": "CUDA error: unknown error"}, MIXED, None, "problem", "nvidia-smi"),
        (ON_CPU, Driver("580", "13.0"), "", "warning", "unset CUDA_VISIBLE_DEVICES"),
        (ON_CPU, Driver("580", "13.0"), None, "problem", "nvidia-smi"),
        ({"error": "ImportError: libcudnn"}, None, None, "problem", "reinstall"),
    ],
)
def test_torch_is_judged_against_the_driver(probe, driver, devices, state, mend):
    finding = judge_torch(probe, driver, devices)
    assert finding.state == state
    assert mend in finding.mend if mend else finding.mend is None


@pytest.mark.parametrize(("feature", "mentioned"), [("avx512_bf16", True), ("avx2", False)])
def test_it_mentions_fast_precision_on_a_cpu_that_has_bf16(monkeypatch, feature, mentioned):
    monkeypatch.setattr("engine.model.device.cpu_capabilities", lambda: {feature: True})
    finding = judge_torch(torch_probe.try_torch(), None, None)
    assert (finding.state, "--precision fast" in finding.found) == ("ok", mentioned)


@pytest.mark.parametrize(("fault", "mend"), [("too new", "reinstall torch==2.13.0"), ("full", "nvidia-smi shows")])
def test_a_card_that_is_too_new_or_full_is_not_sent_to_an_older_build(fault, mend):
    with pretend_gpu((12, 0) if fault == "too new" else (9, 0)) as card:
        card.out_of_memory_in = "mm"
        finding = judge_torch(torch_probe.try_torch(), Driver("580", "13.0"), None)
    assert (finding.state, mend in finding.mend, "cu126" in finding.mend) == ("problem", True, False)


def test_each_fault_has_a_mend_and_nothing_is_changed(rqa, workspace, no_wordnet):
    workspace.database.write_bytes(b"not a database" * 100)
    workspace.config.write_text("[gpus]\nruns_per_gpu = 0\n")
    (workspace.datasets / "oodomain_val").mkdir(parents=True)
    (workspace.datasets / "oodomain_val/race").write_text('{"data": [')
    before = sorted(workspace.root.rglob("*"))
    done = rqa("doctor", "--json")
    checks = {check["check"]: check for check in done.json["checks"]}
    assert (done.status, done.json["ok"], checks["WordNet"]["state"]) == (2, False, "warning")
    assert {name for name, check in checks.items() if check["state"] == "problem"} == {"data", "database", "rqa.toml"}
    assert all(check["mend"] for check in checks.values() if check["state"] != "ok")
    assert "rebuilt from runs/" in checks["database"]["mend"]
    assert sorted(workspace.root.rglob("*")) == before


@pytest.mark.slow
def test_a_new_workspace_is_sound_but_for_its_data(rqa):
    done = rqa("doctor")
    assert (done.status, "rqa data fetch" in done.out) == (0, True)
