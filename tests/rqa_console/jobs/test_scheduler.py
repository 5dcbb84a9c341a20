"""Which queued runs start, and on which device."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rqa_console.jobs.scheduler import Fail, QueuedRun, Running, RunSize, Start, Wait, schedule
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import GpuPolicy

A = Gpu("GPU-a", index=0, free_gb=70, total_gb=80)
B = Gpu("GPU-b", index=1, free_gb=79, total_gb=80)
FILLED = Gpu("GPU-c", index=2, free_gb=1, total_gb=80)
DEFAULT = GpuPolicy()
SMALL = RunSize(is_small=True, cpu_share=Fraction(1, 2))


def test_with_no_gpu_one_large_run_goes_at_a_time():
    decisions = schedule([QueuedRun(1), QueuedRun(2)], [], DEFAULT)
    assert decisions[1] == Start(None)
    assert "CPU" in decisions[2].reason
    assert isinstance(schedule([QueuedRun(2)], [Running(None)], DEFAULT)[2], Wait)


def started(decisions):
    return [run_id for run_id, decision in decisions.items() if isinstance(decision, Start)]


@pytest.mark.parametrize(
    ("gpus", "policy", "side_by_side"),
    [
        ([], DEFAULT, 2),
        ([A], DEFAULT, 4),
        ([A], GpuPolicy(runs_per_gpu=1), 1),
        ([replace(A, free_gb=9)], DEFAULT, 2),
        ([replace(A, is_exclusive=True)], DEFAULT, 1),
    ],
)
def test_small_runs_share_a_device_as_far_as_it_has_room(gpus, policy, side_by_side):
    decisions = schedule([QueuedRun(n, gpus, size=SMALL) for n in range(6)], [], policy)
    assert started(decisions) == list(range(side_by_side))


@pytest.mark.parametrize(("gpus", "device"), [([], None), ([A], A.uuid)])
def test_a_large_run_shares_with_none_and_is_not_overtaken(gpus, device):
    assert not started(schedule([QueuedRun(2, gpus, size=SMALL)], [Running(device)], DEFAULT))
    queue = [QueuedRun(2, gpus), QueuedRun(3, gpus, size=SMALL)]
    assert not started(schedule(queue, [Running(device, SMALL)], DEFAULT))
    assert started(schedule(queue, [], DEFAULT)) == [2]


def test_each_gpu_takes_one_run_and_the_emptiest_goes_first():
    assert schedule([QueuedRun(n, [A, B]) for n in (1, 2, 3)], [], DEFAULT) == {
        1: Start("GPU-b"),
        2: Start("GPU-a"),
        3: Wait("waiting for a run to finish on GPU 0 or GPU 1"),
    }


def test_runs_spread_out_before_they_share_a_gpu():
    decisions = schedule([QueuedRun(n, [A, B]) for n in (1, 2)], [Running("GPU-b")], GpuPolicy(runs_per_gpu=2))
    assert list(decisions.values()) == [Start("GPU-a"), Start("GPU-b")]


@pytest.mark.parametrize(
    ("free_gb", "starting", "starts"), [(4.5, 0, 1), (9, 0, 2), (9, 1, 1), (4.5, 1, 0), (70, 0, 4)]
)
def test_runs_that_share_a_gpu_do_not_count_on_the_same_free_memory(free_gb, starting, starts):
    queue = [QueuedRun(n, [Gpu("GPU-a", 0, free_gb, 80)]) for n in range(5)]
    running = [Running("GPU-a", is_starting=True)] * starting
    decisions = schedule(queue, running, GpuPolicy(runs_per_gpu=4))
    assert list(decisions.values()).count(Start("GPU-a")) == starts


def test_a_gpu_that_others_have_filled_is_passed_over():
    assert schedule([QueuedRun(n, [FILLED, A]) for n in (1, 2)], [], DEFAULT) == {
        1: Start("GPU-a"),
        2: Wait("waiting for 4 GB to come free on GPU 2"),
    }


@pytest.mark.parametrize("gpu", [Gpu("GPU-small", 0, 3.8, 4), Gpu("MIG-slice")])
def test_a_small_empty_gpu_and_a_slice_can_be_used(gpu):
    assert schedule([QueuedRun(1, [gpu])], [], DEFAULT) == {1: Start(gpu.uuid)}


@pytest.mark.parametrize(("use", "start"), [([0], "GPU-a"), (["GPU-a"], "GPU-a"), ([], None)])
def test_the_settings_choose_the_gpus(use, start):
    assert schedule([QueuedRun(1, [A, B])], [], GpuPolicy(use=use)) == {1: Start(start)}


def test_a_run_that_may_use_no_allowed_gpu_fails_rather_than_waits_for_ever():
    assert isinstance(schedule([QueuedRun(1, [B])], [], GpuPolicy(use=[0]))[1], Fail)


def test_a_single_run_goes_ahead_of_a_study():
    decisions = schedule([QueuedRun(1, in_study=True), QueuedRun(2)], [], DEFAULT)
    assert decisions[2] == Start(None)
    assert isinstance(decisions[1], Wait)


@pytest.mark.parametrize(
    ("parent", "expected"),
    [("done", Start), ("queued", Wait), ("running", Wait), ("failed", Fail), ("cancelled", Fail), (None, Fail)],
)
def test_a_child_follows_its_parent_and_holds_up_nobody(parent, expected):
    decisions = schedule([QueuedRun(2, parents={1: parent}), QueuedRun(3)], [], DEFAULT)
    assert isinstance(decisions[2], expected)
    assert isinstance(decisions[3], Wait if expected is Start else Start)


@given(
    st.lists(st.lists(st.sampled_from([A, B, FILLED]), min_size=1, unique=True), max_size=8),
    st.lists(st.sampled_from([A.uuid, B.uuid]), unique=True),
    st.integers(1, 3),
)
def test_no_run_leaves_its_visible_gpus_and_no_gpu_is_overbooked(visible, in_use, per_gpu):
    queue = [QueuedRun(*run) for run in enumerate(visible)]
    decisions = schedule(queue, [Running(gpu) for gpu in in_use], GpuPolicy(runs_per_gpu=per_gpu))
    starts = {run: decision.gpu for run, decision in decisions.items() if isinstance(decision, Start)}
    load = Counter([*in_use, *starts.values()])
    assert max(load.values(), default=0) <= per_gpu
    for run, gpus in enumerate(visible):
        usable = [gpu.uuid for gpu in gpus if gpu != FILLED]
        if run in starts:
            assert starts[run] in usable
        else:
            assert all(load[uuid] == per_gpu for uuid in usable)
