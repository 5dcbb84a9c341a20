"""What a user has asked of their queue: whether it is paused, and the order of its runs."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Self

from engine.files import prepare_output_file, write_small_file
from rqa_console.workspace.paths import Workspace

PAUSED_REASON = "waiting, since the queue is paused. `rqa queue resume` ends the pause"


@dataclass(frozen=True)
class QueueSettings:
    """One user's pause and order. Until a run is moved, single runs go before the runs of studies, oldest first.

    The queue therefore has two parts, and a new run joins the end of its own. Moving a run stores the order of both.
    """

    is_paused: bool = False
    front: tuple[int, ...] = ()
    """The ids in the part that new single runs join, as of the last move."""
    back: tuple[int, ...] = ()
    """The ids in the part that studies' new runs join, as of the last move."""

    def order(self, in_study: Mapping[int, bool]) -> list[int]:
        """The ids of the queued runs, next in line first. `in_study` says for each id whether a study queued it."""
        front, back = self._parts(in_study)
        return front + back

    def with_run_moved(self, in_study: Mapping[int, bool], run_id: int, index: int) -> Self:
        """These settings with a run at `index` of the order, or last if that is past the end.

        `in_study` says for each queued run's id whether a study queued it.
        """
        others = {other_id: is_in_study for other_id, is_in_study in in_study.items() if other_id != run_id}
        front, back = self._parts(others)
        index = min(index, len(others))
        if index <= len(front):
            front.insert(index, run_id)
        else:
            back.insert(index - len(front), run_id)
        return replace(self, front=tuple(front), back=tuple(back))

    def _parts(self, in_study: Mapping[int, bool]) -> tuple[list[int], list[int]]:
        """The queued runs' ids in the front and the back part: the stored ones first, and then those queued since."""
        front = [run_id for run_id in self.front if run_id in in_study]
        back = [run_id for run_id in self.back if run_id in in_study]
        for run_id in sorted(in_study.keys() - {*front, *back}):
            if in_study[run_id]:
                back.append(run_id)
            else:
                front.append(run_id)
        return front, back


DEFAULT_QUEUE_SETTINGS = QueueSettings()


def read_queue_settings(workspace: Workspace) -> QueueSettings:
    """This user's queue settings. A missing or damaged file gives the defaults, so that it stops no run."""
    return _parse_settings(workspace) or DEFAULT_QUEUE_SETTINGS


def has_damaged_queue_settings(workspace: Workspace) -> bool:
    """Whether this user has a file of queue settings that cannot be read."""
    return workspace.queue_settings.exists() and _parse_settings(workspace) is None


def write_queue_settings(workspace: Workspace, settings: QueueSettings) -> None:
    """Store this user's queue settings. The caller holds the workspace's lock, so that no other change is lost."""
    write_small_file(prepare_output_file(workspace.queue_settings), json.dumps(asdict(settings)))


def _parse_settings(workspace: Workspace) -> QueueSettings | None:
    """The content of this user's file, or None if it is missing or damaged. pydantic would slow every command."""
    try:
        if not workspace.queue_settings.is_file():  # Reading a pipe would never end.
            return None
        stored = json.loads(workspace.queue_settings.read_bytes())
        settings = QueueSettings(stored["is_paused"], tuple(stored["front"]), tuple(stored["back"]))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    run_ids = settings.front + settings.back
    has_right_types = isinstance(settings.is_paused, bool) and all(type(run_id) is int for run_id in run_ids)
    if not has_right_types or len(set(run_ids)) < len(run_ids):
        return None
    return settings
