"""Studies, sweeps and seeds, each as one row that stands for its runs."""

import json
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev

from engine.events import HAS_AND_NO_ANSWER_F1, Status
from rqa_console.workspace.names import stem
from rqa_console.workspace.views import ListedRun

STATUS_ORDER: tuple[Status, ...] = ("running", "queued", "failed", "interrupted", "cancelled", "done")
_REPEAT_IN_A_SPEC = re.compile(r'"(seed|fold)": \d+')
_MEANS = ("f1", "em", "test_f1", "never_f1", *HAS_AND_NO_ANSWER_F1)
_SPECS_COMPARED = 64


@dataclass(frozen=True, eq=False)
class Group:
    key: str
    kind: str
    """`study`, `sweep`, or `repeats` for runs that differ only in seed and fold."""
    label: str
    runs: Sequence[ListedRun]
    """Newest first."""

    @cached_property
    def done(self) -> int:
        return sum(run.status == "done" for run in self.runs)

    @cached_property
    def noun(self) -> str:
        if self.kind != "repeats":
            return "runs"
        seeds, folds = ({run.spec.get(name) for run in self.runs} for name in ("seed", "fold"))
        return "seeds" if len(folds) == 1 else "folds" if len(seeds) == 1 else "runs"

    @property
    def spread(self) -> float | None:
        """The standard deviation of F1."""
        return stdev(run.f1 or 0 for run in self.runs) if self.summary.f1 is not None else None

    @cached_property
    def summary(self) -> ListedRun:
        """A run that stands for them all. Only repeats have mean scores, and only once all are done."""
        runs, has_means = self.runs, self.kind == "repeats" and self.done == len(self.runs)
        means = {name: [getattr(run, name) for run in runs] if has_means else [None] for name in _MEANS}
        specs = [run.spec for run in runs[:: max(1, len(runs) // _SPECS_COMPARED)]]
        shared = {name: value for name, value in specs[0].items() if all(s.get(name) == value for s in specs)}
        ids, statuses = {run.id for run in runs}, {run.status for run in runs}
        return replace(
            runs[-1],
            name=self.label,
            recipe=shared.get("recipe", ""),
            status=next(status for status in STATUS_ORDER if status in statuses),
            step=self.done,
            total_steps=len(runs),
            seconds=sum(run.seconds or 0 for run in runs) or None,
            warnings=list({warning["kind"]: warning for run in runs for warning in run.warnings}.values()),
            parents=sorted({parent for run in runs for parent in run.parents} - ids),
            tags=[tag for tag in runs[-1].tags if all(tag in run.tags for run in runs)],
            note="",
            spec_json=json.dumps(shared),
            **dict.fromkeys(("loss", "tokens_per_second", "seconds_left", "error", "activity", "job")),  # type: ignore[arg-type]
            **{name: None if None in values else fmean(values) for name, values in means.items()},  # type: ignore[arg-type]
        )


def batches(runs: Sequence[ListedRun]) -> list[ListedRun | Group]:
    """Each study and each sweep as a group, and among the other runs, repeats."""
    found: list[ListedRun | Group] = []
    for own in _by(runs, lambda run: (run.study, run.sweep)).values():
        kind, name = ("study", own[0].study) if own[0].study else ("sweep", own[0].sweep)
        inner = repeats(own) if not name or (kind == "sweep" and len({*map(_unrepeated, own)}) == 1) else None
        label = f"study {name}" if kind == "study" else str(name).rpartition("#")[0]
        found += inner or ([Group(f"{kind} {name}", kind, label, own)] if len(own) > 1 else own)
    return found


def repeats(runs: Sequence[ListedRun]) -> list[ListedRun | Group]:
    found: list[ListedRun | Group] = []
    for own in _by(runs, _unrepeated).values():
        differ = len(own) > 1 and len({run.spec_json for run in own}) == len(own)
        found += [Group(f"repeats {own[-1].id}", "repeats", stem(own[0].name), own)] if differ else own
    return found


def _unrepeated(run: ListedRun) -> Hashable:
    """In a study each seed has a parent of its own, so there the name says which runs belong together."""
    return stem(run.name), _REPEAT_IN_A_SPEC.sub("", run.spec_json), () if run.study else tuple(run.parents)


def _by(runs: Sequence[ListedRun], key: Callable[[ListedRun], Hashable]) -> dict[Hashable, list[ListedRun]]:
    found: dict[Hashable, list[ListedRun]] = {}
    for run in runs:
        found.setdefault(key(run), []).append(run)
    return found
