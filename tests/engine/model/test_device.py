import pytest
import torch

from engine.errors import RunError
from engine.model.device import choose_device


def pretend_card(monkeypatch, name, capability, architectures):
    facts = {"is_available": True, "get_device_name": name, "get_device_capability": capability}
    for function, value in (facts | {"get_arch_list": architectures}).items():
        monkeypatch.setattr(torch.cuda, function, lambda value=value: value)
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or capability >= (8, 0)
    )


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), torch.float16), ((9, 0), torch.bfloat16)])
def test_emulated_bf16_does_not_count(monkeypatch, capability, dtype):
    pretend_card(monkeypatch, "card", capability, ["sm_75", "sm_90"])
    assert choose_device().dtype == dtype


def test_a_build_without_kernels_for_the_card_names_the_one_to_install(monkeypatch):
    pretend_card(monkeypatch, "Tesla V100", (7, 0), ["sm_75", "sm_90", "compute_120"])
    with pytest.raises(RunError, match=r"Tesla V100.*cu126"):
        choose_device()
