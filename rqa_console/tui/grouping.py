"""Grouping the runs of a study, of a sweep, or of one method's seeds, so that each group can fold into one row."""

import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import fmean, stdev
from typing import Any

from engine.events import HAS_AND_NO_ANSWER_F1, Status
from rqa_console.workspace.run import Run, strip_seed_and_fold
from rqa_console.workspace.study_progress import StudyProgress

STATUS_ORDER: tuple[Status, ...] = ("running", "queued", "failed", "interrupted", "cancelled", "done")
"""The order for sorting by status. A group shows the first status that any of its runs has."""
# A seed, a fold, or the commit after a model's name, which a repeated run has and its original may lack.
_REPEAT_DETAILS_IN_JSON = re.compile(r'"(seed|fold)": \d+|@[0-9a-f]{40}(?=")')
_AVERAGED_SCORES = ("f1", "em", "test_f1", "never_f1", *HAS_AND_NO_ANSWER_F1)
_SPECS_SAMPLED = 64
_SPECS_CACHED = 50_000


@dataclass(frozen=True, eq=False)
class FoldingGroup:
    """Runs that fold into one row of the table."""

    key: str
    kind: str
    """`study`, `sweep`, or `repeats` for runs that differ only in seed and fold."""
    label: str
    runs: Sequence[Run]
    """Newest first."""
    planned_counts: tuple[int, int] | None = None
    """For a study: how many of its runs are done, and how many it has, with those not queued yet and those reused."""

    @property
    def size(self) -> int:
        return self.planned_counts[1] if self.planned_counts else len(self.runs)

    @cached_property
    def done_count(self) -> int:
        if self.planned_counts:
            return self.planned_counts[0]
        return sum(run.status == "done" for run in self.runs)

    @cached_property
    def noun(self) -> str:
        """What to call the members after their number: seeds, folds or runs."""
        if self.kind != "repeats":  # A study or a sweep, whose runs differ in more than seed and fold.
            return "runs"
        if len({run.spec.get("fold") for run in self.runs}) == 1:
            return "seeds"
        if len({run.spec.get("seed") for run in self.runs}) == 1:
            return "folds"
        return "runs"

    @property
    def f1_stdev(self) -> float | None:
        """The standard deviation of F1 among the runs, if the group has a mean F1."""
        if self.summary.f1 is None:
            return None
        return stdev(run.f1 or 0 for run in self.runs)

    @cached_property
    def summary(self) -> Run:
        """A stand-in run that fills the group's row in the table.

        It has the oldest run's id, and the first status in `STATUS_ORDER` that any run has. Its `step` and
        `total_steps` count finished runs and all runs, so that the Progress column shows those.
        """
        runs = self.runs
        oldest = runs[-1]
        settings = self._shared_settings()
        statuses = {run.status for run in runs}
        warnings_by_kind = {warning["kind"]: warning for run in runs for warning in run.warnings}
        parent_ids = {parent for run in runs for parent in run.parents}
        member_ids = {run.id for run in runs}
        return replace(
            oldest,
            name=self.label,
            recipe=settings.get("recipe", ""),
            status=min(statuses, key=STATUS_ORDER.index),
            step=self.done_count,
            total_steps=self.size,
            seconds=sum(run.seconds or 0 for run in runs) or None,
            warnings=list(warnings_by_kind.values()),
            parents=sorted(parent_ids - member_ids),
            tags=[tag for tag in oldest.tags if all(tag in run.tags for run in runs)],
            spec_json=json.dumps(settings),
            note="",
            loss=None,
            tokens_per_second=None,
            seconds_left=None,
            error=None,
            activity=None,
            job=None,
            **self._mean_scores(),
        )

    def _shared_settings(self) -> dict[str, Any]:
        """The spec fields on which the runs agree. In a large group only a sample is compared, for speed."""
        stride = max(1, len(self.runs) // _SPECS_SAMPLED)
        specs = [run.spec for run in self.runs[::stride]]
        return {name: value for name, value in specs[0].items() if all(spec.get(name) == value for spec in specs)}

    def _mean_scores(self) -> dict[str, Any]:
        """The mean of each score, by field name.

        A mean is None unless the runs differ only in seed or fold, are all done, and all have that score.
        """
        means: dict[str, float | None] = dict.fromkeys(_AVERAGED_SCORES)
        if self.kind == "repeats" and self.done_count == len(self.runs):
            for name in _AVERAGED_SCORES:
                scores = [getattr(run, name) for run in self.runs]
                if None not in scores:
                    means[name] = fmean(scores)
        return means


def count_study_runs(progress: StudyProgress, all_runs: Mapping[int, Run]) -> tuple[int, int]:
    """How many of a study's runs are done, and how many it has in all."""
    done_count = sum(all_runs[run_id].status == "done" for run_id in progress.runs if run_id in all_runs)
    return done_count, len(progress.runs) + progress.not_queued


def group_studies_and_sweeps(
    all_runs: Mapping[int, Run], studies: Mapping[str, StudyProgress]
) -> list[Run | FoldingGroup]:
    """Make a group of each study and each sweep. Of the other runs, group those that differ only in seed or fold."""
    grouped: list[Run | FoldingGroup] = []
    newest_first = [all_runs[run_id] for run_id in sorted(all_runs, reverse=True)]
    for members in _partition(newest_first, lambda run: (run.study, run.sweep)):
        study = members[0].study
        sweep = members[0].sweep
        if len(members) == 1:
            grouped += members
        elif study:
            counts = count_study_runs(studies[study], all_runs) if study in studies else None
            label = f"study {study}"
            grouped.append(FoldingGroup(key=label, kind="study", label=label, runs=members, planned_counts=counts))
        elif sweep and len({_method_key(run) for run in members}) > 1:  # It varies more than seed and fold.
            label = sweep.rpartition("#")[0]  # What follows the # only makes the sweep's name unique.
            grouped.append(FoldingGroup(key=f"sweep {sweep}", kind="sweep", label=label, runs=members))
        else:
            grouped += group_repeats(members)
    return grouped


def group_repeats(runs: Sequence[Run]) -> list[Run | FoldingGroup]:
    """Group the runs that differ only in seed or fold. If a seed and fold occur twice, those runs stay ungrouped."""
    grouped: list[Run | FoldingGroup] = []
    for members in _partition(runs, _method_key):
        has_no_duplicates = len({run.spec_json for run in members}) == len(members)
        if len(members) > 1 and has_no_duplicates:
            label = strip_seed_and_fold(members[0].name)  # The name without its seed and fold.
            grouped.append(FoldingGroup(key=f"repeats {members[-1].id}", kind="repeats", label=label, runs=members))
        else:
            grouped += members
    return grouped


def _method_key(run: Run) -> Hashable:
    """A key that is equal for runs that differ only in seed or fold."""
    # In a study, each seed of a method starts from a different parent run, so parents must not tell them apart.
    parents = () if run.study else tuple(run.parents)
    name_without_seed = strip_seed_and_fold(run.name)  # "lr3-seed1" becomes "lr3".
    return name_without_seed, _without_repeat_details(run.spec_json), parents


@lru_cache(maxsize=_SPECS_CACHED)  # Every run is grouped again at each step of a running one.
def _without_repeat_details(spec_json: str) -> str:
    return _REPEAT_DETAILS_IN_JSON.sub("", spec_json)


def _partition(runs: Sequence[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    """Split runs into lists with equal keys, keeping their order."""
    runs_by_key: dict[Hashable, list[Run]] = {}
    for run in runs:
        runs_by_key.setdefault(key(run), []).append(run)
    return list(runs_by_key.values())
