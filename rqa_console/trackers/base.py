"""What every tracker has in common: its interface, its error, and the settings that it is sent."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from engine.errors import RqaError
from rqa_console.workspace.curves import MetricValue
from rqa_console.workspace.run import Run


class TrackerDown(RqaError):
    """The tracker cannot be reached or written now, but may be later. A lasting failure is an InputError instead."""


class Tracker(Protocol):
    """A connection to an experiment tracker."""

    def escape(self, part: str) -> str:
        """Spell one part of a metric's `/`-separated name in characters that the tracker accepts. No two collide."""

    def last_steps(self, run: Run) -> Mapping[str, int]:
        """The last step that the tracker holds for each of the run's series, by name. Call it before `send`."""

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        """Send the points, with the run's settings, labels and status if new. Returns how many points were taken."""


def settings_to_send(run: Run) -> dict[str, Any]:
    """A run's settings as numbers and strings. A child run's `model` is the base model that it descends from."""
    spec = run.spec | {"from": run.parents}  # The parents' ids, named after the flag --from.
    if run.record.workload:  # It is stored for time estimates, and names the base model even of a child run.
        spec["model"] = run.record.workload.model
    settings: dict[str, Any] = {}
    for name, value in spec.items():
        if isinstance(value, int | float):
            settings[name] = value
        elif isinstance(value, list):
            settings[name] = ",".join(map(str, value))
        elif value is not None:  # One "None" among numbers would make TensorBoard treat the whole column as text.
            settings[name] = str(value)
    return settings
