import pytest
import torch

from engine.errors import InputError, RunError
from engine.model.device import choose_device, precision_tip, require_kernels
from tests.support.pretend_gpu import pretend_gpu

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.mark.parametrize(
    ("capability", "precision", "chosen", "slow"),
    [
        ((9, 0), "auto", "bfloat16", False),
        ((9, 0), "fast", "bfloat16", False),
        ((9, 0), "fp32", "float32", False),
        ((9, 0), "fp16", "float16", False),
        ((7, 5), "auto", "float16", False),
        ((7, 5), "fast", "float16", False),
        ((7, 5), "bf16", "bfloat16", True),
    ],
)
def test_a_gpus_precision(warned, capability, precision, chosen, slow):
    with pretend_gpu(capability):
        device = choose_device(precision, warned.append)
    assert (device.kind, device.precision, precision_tip(device)) == ("cuda", chosen, None)
    assert ["slow" in warning for warning in warned] == ([True] if slow else [])


@pytest.mark.parametrize(
    ("feature", "precision", "chosen", "slow"),
    [
        ("avx512_bf16", "auto", "float32", False),
        ("avx512_bf16", "fast", "bfloat16", False),
        ("amx_bf16", "bf16", "bfloat16", False),
        ("avx512_bf16", "fp16", "float16", True),
        ("avx2", "fast", "float32", False),
        ("avx2", "bf16", "bfloat16", True),
    ],
)
def test_a_cpus_precision(monkeypatch, warned, feature, precision, chosen, slow):
    monkeypatch.setattr("engine.model.device.cpu_capabilities", lambda: {feature: True})
    device = choose_device(precision, warned.append)
    assert (device.kind, device.precision) == ("cpu", chosen)
    assert ["slow" in warning for warning in warned] == ([True] if slow else [])
    assert ("--precision fast" in (precision_tip(device) or "")) == ("bf16" in feature)


def test_mps_is_used_only_on_request_and_in_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device().kind == "cpu"
    monkeypatch.setenv("RQA_MPS", "1")
    assert (choose_device("fast").kind, choose_device("fast").precision) == ("mps", "float32")
    with pytest.raises(InputError, match="float32 only"):
        choose_device("bf16")


@pytest.mark.parametrize(
    ("capability", "build"), [((8, 9), CUDA_12_6), ((13, 0), CUDA_13), ((9, 4), ["gfx942"])], ids=str
)
def test_a_build_serves_later_gpus_by_its_machine_code_or_ptx(capability, build):
    assert require_kernels("GPU", capability, build) is None


@pytest.mark.parametrize(("capability", "build"), [((7, 0), CUDA_13), ((12, 0), CUDA_12_6)], ids=["V100", "RTX 5090"])
def test_a_build_without_kernels_for_the_gpu_is_refused(capability, build):
    with pytest.raises(RunError, match=r"no kernels for the GPU.*rqa doctor"):
        require_kernels("GPU", capability, build)
