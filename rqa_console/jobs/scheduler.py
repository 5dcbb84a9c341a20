"""Which queued runs start now, and where. A pure function of the queue and the cards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from engine.events import ACTIVE, Status
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import GpuPolicy


@dataclass(frozen=True)
class Start:
    gpu: str | None


@dataclass(frozen=True)
class Wait:
    reason: str


@dataclass(frozen=True)
class Fail:
    reason: str


Decision = Start | Wait | Fail


@dataclass(frozen=True)
class Waiting:
    """A queued run."""

    id: int
    gpus: Sequence[Gpu] | Wait | Fail = ()
    """The cards that its submitter could see, or why they are not known."""
    parents: Mapping[int | None, Status | None] = field(default_factory=dict)
    """The status of each run among its inputs."""
    in_study: bool = False
    others_parents: Sequence[int] = ()
    """Those of its parents that wait, but that this user did not queue here."""


def schedule(
    queue: Sequence[Waiting], in_use: Sequence[str | None], policy: GpuPolicy, starting: Sequence[str | None] = ()
) -> dict[int, Decision]:
    """`in_use` has an entry for each running run: its card's UUID, or None for the CPU.

    `starting` repeats those that have yet to take their memory, which a card's reading therefore shows as free.
    """
    load, unseen = Counter(in_use), Counter(starting)
    decisions: dict[int, Decision] = {}
    failed_probes = set()
    for run in _in_turn(queue):
        decision = _parents_verdict(run) or _place(run, load, unseen, policy)
        if isinstance(decision, Start):
            load[decision.gpu] += 1
            unseen[decision.gpu] += 1
        elif decision is run.gpus and isinstance(decision, Fail):  # It may pass, so one failure costs one run.
            if decision in failed_probes:
                continue
            failed_probes.add(decision)
        decisions[run.id] = decision
    return decisions


def schedule_jobs(queue: Sequence[Waiting], in_flight: int, max_jobs: int) -> dict[int, Decision]:
    """For a cluster, which does its own placing."""
    full = Wait(f"waiting for its turn, as max_jobs is {max_jobs}")
    decisions: dict[int, Decision] = {}
    for run in _in_turn(queue):
        decisions[run.id] = _parents_verdict(run) or (Start(None) if in_flight < max_jobs else full)
        in_flight += isinstance(decisions[run.id], Start)
    return decisions


def _in_turn(queue: Sequence[Waiting]) -> list[Waiting]:
    return sorted(queue, key=lambda run: (run.in_study, run.id))


def _parents_verdict(run: Waiting) -> Wait | Fail | None:
    for parent, status in run.parents.items():
        if status is None:
            return Fail("Its parent run is not in this workspace, or cannot be read.")
        if status != "done" and status not in ACTIVE:
            how = "failed" if status == "failed" else f"was {status}"
            return Fail(f"Its parent, run {parent}, {how}. `rqa resume {parent} {run.id}` goes on with both.")
    for parent in run.others_parents:
        return Wait(
            f"waiting for its parent, run {parent}, which you did not queue here. `rqa resume {parent}` takes it"
        )
    unfinished = [parent for parent, status in run.parents.items() if status != "done"]
    return Wait(f"waiting for its parent, run {unfinished[0]}") if unfinished else None


def _place(run: Waiting, load: Counter[str | None], unseen: Counter[str | None], policy: GpuPolicy) -> Decision:
    if isinstance(run.gpus, Wait | Fail):
        return run.gpus
    if not run.gpus or policy.use == ():
        return Wait("waiting for the CPU, which takes one run at a time") if load[None] else Start(None)
    allowed = [gpu for gpu in run.gpus if policy.use is None or any(_names(gpu, entry) for entry in policy.use)]
    if not allowed:
        return Fail(
            "None of the GPUs that rqa.toml says to use is in this run's CUDA_VISIBLE_DEVICES, which holds "
            f"{', '.join(gpu.label for gpu in run.gpus)}. Widen either."
        )
    unused = [gpu for gpu in allowed if load[gpu.uuid] < policy.runs_per_gpu]
    if roomy := [gpu for gpu in unused if _has_room(gpu, unseen[gpu.uuid], policy)]:
        return Start(min(roomy, key=lambda gpu: (load[gpu.uuid], -(gpu.free_gb or 0))).uuid)
    if unused:
        return Wait(f"waiting for {policy.min_free_gb:g} GB to come free on {' or '.join(gpu.label for gpu in unused)}")
    return Wait(f"waiting for a run to finish on {' or '.join(gpu.label for gpu in allowed)}")


def _names(gpu: Gpu, entry: int | str) -> bool:
    return str(entry) == str(gpu.index) or gpu.uuid.startswith(str(entry))


def _has_room(gpu: Gpu, runs_starting: int, policy: GpuPolicy) -> bool:
    if gpu.free_gb is None or gpu.total_gb is None:
        return True
    needed_gb = min(policy.min_free_gb, 0.8 * gpu.total_gb)  # A small card counts when it is nearly empty.
    return gpu.free_gb >= needed_gb * (1 + runs_starting)
