import pytest
import torch

from engine.errors import RunError
from engine.model.device import Device
from engine.model.memory import FIRST_WAIT_BATCHES, MicroBatcher
from tests.support.training import backprop_of, backward

BATCH = [range(100)] * 16


class SmallGpu:
    """Stands for a GPU that has memory for micro-batches of at most `tokens` tokens."""

    def __init__(self, tokens, error=None):
        self.tokens = tokens
        self.failures = 0
        self._error = error or torch.OutOfMemoryError()

    def work(self, micro_batches):
        """Return the size of the largest micro-batch, or raise if it does not fit."""
        largest = max(sum(map(len, micro_batch)) for micro_batch in micro_batches)
        if largest > self.tokens:
            self.failures += 1
            raise self._error
        return largest


@pytest.fixture
def batcher(warned):
    return MicroBatcher(Device(), 65536, warned.append)


def test_micro_batches_grow_back_when_the_shortage_has_passed(batcher):
    gpu = SmallGpu(250)
    assert batcher.run(BATCH, gpu.work) == 200
    gpu.tokens = 10_000
    assert [batcher.run(BATCH, gpu.work) for _ in range(FIRST_WAIT_BATCHES + 1)] == [200] * FIRST_WAIT_BATCHES + [1600]


def test_a_lasting_shortage_costs_few_tries_and_one_warning(batcher, warned):
    gpu = SmallGpu(900)
    assert {batcher.run(BATCH, gpu.work) for _ in range(1000)} == {800}
    assert gpu.failures == 7
    assert len(warned) == 1


@pytest.mark.parametrize(
    "message",
    [
        "MPS backend out of memory (MPS allocated: 17 GB)",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
        'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "../c10/cuda/CUDACachingAllocator.cpp":844, please report a bug',
    ],
)
def test_a_plain_runtime_error_can_mean_out_of_memory(batcher, message):
    assert batcher.run(BATCH, SmallGpu(900, RuntimeError(message)).work) == 800


def test_other_errors_are_not_taken_for_out_of_memory(batcher):
    with pytest.raises(RuntimeError, match="shapes"):
        batcher.run(BATCH, SmallGpu(900, RuntimeError("shapes cannot be multiplied")).work)


def test_no_memory_for_one_window_is_a_plain_error(batcher):
    with pytest.raises(RunError, match="no memory even for one window"):
        batcher.run(BATCH, SmallGpu(10).work)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_running_out_half_way_through_a_batch_changes_no_gradient(load, dtype):
    reader, batch = load(device=Device(dtype=dtype))
    backprop_of(reader).micro_batcher.max_tokens = 130
    backward(reader, batch)
    whole = [weight.grad.clone() for weight in reader.weights().values()]
    calls = []

    def fail_in_the_second_micro_batch(*_):
        calls.append(None)
        if len(calls) == 2:
            raise torch.OutOfMemoryError

    reader.model.register_forward_hook(fail_in_the_second_micro_batch)
    backward(reader, batch)
    assert backprop_of(reader).micro_batcher.token_limit < 130
    again = [weight.grad for weight in reader.weights().values()]
    tolerance = {"atol": 0.01, "rtol": 0.02} if dtype == torch.bfloat16 else {}
    torch.testing.assert_close(again, whole, **tolerance)
