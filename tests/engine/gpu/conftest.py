"""A test that takes `card` runs twice: on the pretend GPU, and on a real one where there is one."""

from contextlib import contextmanager

import pytest
import torch

from tests.support.pretend_gpu import pretend_gpu


class RealCard:
    @contextmanager
    def forbidding_waits(self):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def pretend(cards_only_for_gpu_tests):
    with pretend_gpu() as card:
        yield card


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def card(request, cards_only_for_gpu_tests):
    return request.getfixturevalue("pretend") if request.param == "pretend" else RealCard()
