"""A test that takes the fixture `gpu` runs twice: on the pretend GPU, and on a real one where there is one."""

from contextlib import contextmanager

import pytest
import torch

from tests.support.pretend_gpu import pretend_gpu


class RealGpu:
    """The part of the pretend GPU's interface that a real one can offer too."""

    @contextmanager
    def forbidding_waits(self):
        """Fail the test if the block makes the host wait for the GPU."""
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def pretend():
    with pretend_gpu() as gpu:
        yield gpu


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "pretend":
        return request.getfixturevalue("pretend")
    return RealGpu()
