"""Which queued runs start now, and where. These are pure functions of the queue and the GPUs."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from engine.events import ACTIVE, Status
from rqa_console.machine.cores import SMALL_RUNS_PER_DEVICE
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import GpuPolicy
from rqa_console.workspace.queue_settings import DEFAULT_QUEUE_SETTINGS, PAUSED_REASON, QueueSettings

# A GPU that is smaller than `min_free_gb` can still be used once this share of its memory is free.
_FREE_SHARE_OF_AN_IDLE_GPU = 0.8


@dataclass(frozen=True)
class Start:
    """The decision to start a run, on the GPU with this UUID or with none assigned."""

    gpu: str | None


@dataclass(frozen=True)
class Wait:
    """The decision to keep a run queued. The reason is shown as the run's activity."""

    reason: str


@dataclass(frozen=True)
class Fail:
    """The decision that a run cannot start. The reason becomes the run's error."""

    reason: str


Decision = Start | Wait | Fail


@dataclass(frozen=True)
class RunSize:
    """How much of a device a run needs. The default is all of it."""

    is_small: bool = False
    cpu_share: Fraction = Fraction(1)
    """The share of the cores that the run's threads take, if it runs on the CPU."""
    endpoint_host: str | None = None
    """For a run that only waits for an endpoint's replies, and so takes no device."""


@dataclass(frozen=True)
class Running:
    """A run that has a device: the GPU with this UUID, or the CPU."""

    gpu: str | None
    size: RunSize = RunSize()
    is_starting: bool = False
    """Whether the run has yet to allocate its memory, which its GPU therefore still reports as free."""


@dataclass(frozen=True)
class QueuedRun:
    """What the scheduler knows about a queued run."""

    id: int
    gpus: Sequence[Gpu] | Wait | Fail = ()
    """The GPUs that the run's submitter could see, or why they are not known, or why it cannot use its endpoint."""
    parents: Mapping[int | None, Status | None] = field(default_factory=dict)
    """The status of each run among its inputs, by id. A missing run has the status None."""
    in_study: bool = False
    stranded_parents: Sequence[int] = ()
    """The parents that are queued, but that this user did not queue here."""
    size: RunSize = RunSize()


def schedule(
    queue: Sequence[QueuedRun],
    running: Sequence[Running],
    policy: GpuPolicy,
    settings: QueueSettings = DEFAULT_QUEUE_SETTINGS,
) -> dict[int, Decision]:
    """Decide, by run id, which queued runs start on this machine and on which device.

    The result is in the queue's order. `settings` has the user's pause and order.
    """
    queue = _in_order(queue, settings)
    if settings.is_paused:
        return {run.id: Wait(PAUSED_REASON) for run in queue}
    devices = _Devices(policy, running)
    decisions: dict[int, Decision] = {}
    reported_listing_failures = set()
    for run in queue:
        decision = _check_parents(run) or devices.choose(run)
        if isinstance(decision, Start):
            devices.add(Running(decision.gpu, run.size, is_starting=True))
        elif isinstance(decision, Fail) and decision is run.gpus:
            # `run.gpus` is itself a Fail if the GPUs could not be listed. That may be temporary, so it fails only the
            # first run that it affects. The others get no decision, and wait for the next try.
            if decision in reported_listing_failures:
                continue
            reported_listing_failures.add(decision)
        decisions[run.id] = decision
    return decisions


def schedule_jobs(
    queue: Sequence[QueuedRun], in_flight: int, max_jobs: int, settings: QueueSettings = DEFAULT_QUEUE_SETTINGS
) -> dict[int, Decision]:
    """Decide, by run id, which queued runs are submitted to a cluster that already has `in_flight` of our jobs."""
    queue = _in_order(queue, settings)
    if settings.is_paused:
        return {run.id: Wait(PAUSED_REASON) for run in queue}
    at_limit = Wait(f"waiting for another Slurm job to end, since max_jobs in rqa.toml is {max_jobs}")
    decisions: dict[int, Decision] = {}
    for run in queue:
        wait_or_fail = _check_parents(run)  # None if every run that this one needs is done.
        if wait_or_fail:
            decisions[run.id] = wait_or_fail
        elif in_flight < max_jobs:
            decisions[run.id] = Start(None)  # The cluster chooses the GPUs.
            in_flight += 1
        else:
            decisions[run.id] = at_limit
    return decisions


def _in_order(queue: Sequence[QueuedRun], settings: QueueSettings) -> list[QueuedRun]:
    """Sort the queue, so that the run that is next in line comes first."""
    runs_by_id = {run.id: run for run in queue}
    in_study = {run.id: run.in_study for run in queue}
    return [runs_by_id[run_id] for run_id in settings.order(in_study)]


def _check_parents(run: QueuedRun) -> Wait | Fail | None:
    """Check the runs that `run` needs: Fail if one is missing or has stopped, Wait if one is unfinished, else None."""
    for parent, status in run.parents.items():
        if status is None:
            return Fail("The run's parent is not in this workspace, or cannot be read.")
        if status != "done" and status not in ACTIVE:
            outcome = "failed" if status == "failed" else f"was {status}"
            return Fail(f"The parent, run {parent}, {outcome}. `rqa resume {parent} {run.id}` resumes both runs.")
    if run.stranded_parents:  # Queued by another user or in another workspace, so this dispatcher will not start them.
        parent = run.stranded_parents[0]
        return Wait(
            f"waiting for its parent, run {parent}, which you did not queue here. `rqa resume {parent}` starts it"
        )
    for parent, status in run.parents.items():
        if status != "done":
            return Wait(f"waiting for its parent, run {parent}")
    return None


class _Devices:
    """The share of each device that runs have taken. Devices go by a GPU's UUID, or None for the CPU."""

    def __init__(self, policy: GpuPolicy, running: Sequence[Running]) -> None:
        self._policy = policy
        self._taken: defaultdict[str | None, Fraction] = defaultdict(Fraction)
        self._runs_starting: Counter[str | None] = Counter()
        # A device that a run waits for takes no later run, or a stream of small runs could keep a large one off it.
        self._awaited: set[str | None] = set()
        self._busy_hosts: set[str] = set()
        for run in running:
            self.add(run)

    def add(self, run: Running) -> None:
        if run.size.endpoint_host:
            self._busy_hosts.add(run.size.endpoint_host)
            return
        self._taken[run.gpu] += self._share(run.gpu, run.size)
        if run.is_starting:
            self._runs_starting[run.gpu] += 1

    def choose(self, run: QueuedRun) -> Decision:
        """Start the run on the least busy GPU that has room for it, or on the CPU if it has no GPU to use."""
        policy = self._policy
        host = run.size.endpoint_host
        if host in self._busy_hosts:  # Two runs could pay for the same request, and would share a rate limit.
            return Wait(f"waiting for another run to finish with {host}")
        if isinstance(run.gpus, Wait | Fail):  # The GPUs are still being listed, or could not be, or a key is lacking.
            return run.gpus
        if host:
            return Start(None)
        if not run.gpus or policy.use == ():  # `use = []` in rqa.toml turns the GPUs off.
            if self._has_room(None, run.size):
                return Start(None)
            self._awaited.add(None)
            return Wait("waiting for a run to finish on the CPU")

        allowed = [gpu for gpu in run.gpus if _is_allowed(gpu, policy)]
        if not allowed:
            visible = ", ".join(gpu.label for gpu in run.gpus)
            return Fail(
                "None of the GPUs that rqa.toml says to use is in this run's CUDA_VISIBLE_DEVICES, which holds "
                f"{visible}. Change the variable or [gpus] in rqa.toml, and resume the run."
            )
        with_room = [gpu for gpu in allowed if self._has_room(gpu.uuid, run.size, gpu.is_exclusive)]
        if not with_room:
            self._awaited.update(gpu.uuid for gpu in allowed)
            return Wait(f"waiting for a run to finish on {_join_labels(allowed)}")
        with_memory = [gpu for gpu in with_room if _has_free_memory(gpu, self._runs_starting[gpu.uuid], policy)]
        if not with_memory:
            return Wait(f"waiting for {policy.min_free_gb:g} GB to come free on {_join_labels(with_room)}")

        def least_taken_then_most_memory(gpu: Gpu) -> tuple[Fraction, float]:
            return self._taken[gpu.uuid], -(gpu.free_gb or 0)

        return Start(min(with_memory, key=least_taken_then_most_memory).uuid)

    def _has_room(self, device: str | None, size: RunSize, is_exclusive: bool = False) -> bool:
        if not self._taken[device]:
            return True
        if is_exclusive or device in self._awaited:
            return False
        return self._taken[device] + self._share(device, size) <= 1

    def _share(self, device: str | None, size: RunSize) -> Fraction:
        if device is None:
            return size.cpu_share
        if self._policy.runs_per_gpu:
            return Fraction(1, self._policy.runs_per_gpu)
        return Fraction(1, SMALL_RUNS_PER_DEVICE if size.is_small else 1)


def _is_allowed(gpu: Gpu, policy: GpuPolicy) -> bool:
    """Whether `use` in rqa.toml is unset, or names the GPU by its index or by the start of its UUID."""
    if policy.use is None:
        return True
    return any(str(entry) == str(gpu.index) or gpu.uuid.startswith(str(entry)) for entry in policy.use)


def _has_free_memory(gpu: Gpu, runs_starting: int, policy: GpuPolicy) -> bool:
    """Whether the GPU has memory for one more run, on top of the `runs_starting` that have yet to allocate theirs."""
    if gpu.free_gb is None or gpu.total_gb is None:
        return True
    # A GPU with less memory in all than `min_free_gb` can still take a run while it is nearly empty.
    gb_per_run = min(policy.min_free_gb, _FREE_SHARE_OF_AN_IDLE_GPU * gpu.total_gb)
    return gpu.free_gb >= gb_per_run * (1 + runs_starting)


def _join_labels(gpus: Sequence[Gpu]) -> str:
    return " or ".join(gpu.label for gpu in gpus)
