"""Telling which runs are one method, from their settings."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from engine.spec import SPLITS
from rqa_console.reports.scores.by_dataset import Method, datasets_of, joined
from rqa_console.reports.scores.comparison import Side, pool_folds
from rqa_console.reports.settings import Settings, differing, settings_of, shown, unseeded
from rqa_console.workspace.answers import Graded
from rqa_console.workspace.views import Run

_MAX_SETTINGS_IN_A_LABEL = 2


def seed_groups(runs: Sequence[Graded], ancestors: Mapping[int, Run]) -> list[tuple[Settings, list[Graded]]]:
    """Runs that differ only in seed and fold. A run that repeats another is left out."""
    groups: dict[frozenset[object], tuple[Settings, dict[str, Graded]]] = {}
    for graded in runs:
        own = unseeded(settings_of(graded.run, ancestors))
        groups.setdefault(frozenset(own.items()), (own, {}))[1].setdefault(graded.run.record.fingerprint, graded)
    return [(settings, list(group.values())) for settings, group in groups.values()]


def methods_among(runs: Sequence[Graded], ancestors: Mapping[int, Run]) -> list[Method]:
    def without_data(settings: Settings) -> Settings:
        data = (*SPLITS, "leave_out")
        return {name: value for name, value in settings.items() if name.rpartition(".")[2].split()[0] not in data}

    sides = [(own, Side(group[0].run.name, pool_folds(group))) for own, group in seed_groups(runs, ancestors)]
    rows = joined(sides, lambda pair: frozenset(without_data(pair[0]).items()), lambda pair: datasets_of(pair[1]))
    shared = [
        {name: value for name, value in row[0][0].items() if all(own.get(name) == value for own, _ in row)}
        for row in rows
    ]
    methods = [Method("", [side for _, side in row]) for row in rows]
    return [method._replace(label=label) for method, label in zip(methods, _labels(methods, shared), strict=True)]


def _labels(methods: Sequence[Method], settings: Sequence[Settings]) -> list[str]:
    """The start that a method's run names share and, where that is not enough, a setting or a run's id."""

    def common_start(method: Method) -> str:
        parts = zip(*(run.name.split("-") for run in method.runs), strict=False)
        return "-".join(same[0] for same in takewhile(lambda words: len(set(words)) == 1, parts))

    labels = [common_start(method) or method.runs[0].recipe for method in methods]
    for name in differing(settings)[:_MAX_SETTINGS_IN_A_LABEL]:
        pairs = zip(labels, settings, strict=True)
        labels = [
            f"{label} {name}={shown(own.get(name)) or 'none'}" if labels.count(label) > 1 else label
            for label, own in pairs
        ]
    return [
        f"{label} (run {m.runs[0].id})" if labels.count(label) > 1 else label
        for label, m in zip(labels, methods, strict=True)
    ]
