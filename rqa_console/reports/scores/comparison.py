"""Runs side by side, on the questions that all of them scored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import stdev

import numpy as np

from engine.augment.probes import CLEAN
from engine.errors import InputError
from engine.evaluation.diagnosis import SUSPECT, RunWarning
from engine.evaluation.metrics import halves
from engine.events import POOLED
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure
from rqa_console.reports.render.text import counted
from rqa_console.reports.runs import OWN_CUT_NOTE, copying_notes, never_notes, warning_notes
from rqa_console.reports.scores.grid import INTERVALS_NOTE, cell_of
from rqa_console.reports.scores.statistics import Difference, Floats, holm, paired_bootstrap
from rqa_console.workspace.answers import Grade, Graded
from rqa_console.workspace.views import Run

TUNED = "†"
TUNED_NOTE = f"{TUNED} Its weights or settings were chosen on these same questions, which flatters it."
LEVEL = 0.05
FEW_PASSAGES = 20


@dataclass(frozen=True)
class Side:
    label: str
    runs: Sequence[Graded]
    """One for each seed."""

    @property
    def name(self) -> str:
        """Of several runs, what their names have in common."""
        names = [run.name.split("-") for run in self.all_runs]
        return "-".join(word for word in names[0] if all(word in other for other in names)) or self.all_runs[0].name

    @property
    def all_runs(self) -> list[Run]:
        return [run for graded in self.runs for run in (graded.run, *graded.other_folds)]


@dataclass(frozen=True)
class Row:
    side: Side
    splits: Sequence[str]
    """For each of the side's runs, the split that holds the questions."""
    f1: float
    em: float
    f1_sd: float | None
    em_sd: float | None
    datasets: Mapping[str, tuple[float, float]]
    tuned: bool
    """Its weights or settings were chosen on some of these questions."""
    difference: Difference | None = None
    p_holm: float | None = None
    verdict: str | None = None
    halves: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def runs(self) -> list[Run]:
        return self.side.all_runs

    @property
    def warnings(self) -> list[RunWarning]:
        return [warning for run in self.runs for warning in run.warnings]


@dataclass(frozen=True)
class Comparison:
    """A row of scores for each run or group of seeds, set against the first."""

    rows: Sequence[Row]
    decoder: str
    questions: Sequence[str]
    scope: Sequence[str]
    """What the scores are of."""
    cautions: Sequence[str]
    trained_on: int = 0
    """How many questions were left out because a run or an ancestor trained on their passages."""

    def bar(self, row: Row) -> Bar:
        """A row's F1, with its own interval."""
        seeds = zip(row.side.runs, row.splits, strict=True)
        return Bar(*cell_of([[graded.splits[split][key] for key in self.questions] for graded, split in seeds]).own[:3])

    def figure(self, title: str, labels: Sequence[str], notes: Sequence[str] = ()) -> Figure:
        """Bars of each row's F1, and of its difference from the reference."""
        gaps = [Bar(*row.difference[:3]) if row.difference and row.p_holm is not None else None for row in self.rows]
        never = {NEVER: level} if (level := self.rows[0].halves.get("never_f1")) else {}
        panels = [Bars("F1", labels, [""], [list(map(self.bar, self.rows))], never)]
        panels += [Bars(f"ΔF1 from {labels[0]}", labels, [""], [gaps])] * any(gaps)
        return Figure(title, panels, [*notes, INTERVALS_NOTE])

    @property
    def notes(self) -> list[str]:
        return [*self.scope, *self.cautions]


def pool_folds(runs: Sequence[Graded]) -> list[Graded]:
    """For each seed, its folds' held-out questions as one set. The runs differ in nothing else."""
    turns: Counter[int] = Counter()
    by_seed: dict[int, list[Graded]] = {}
    for graded in runs:
        fold = graded.run.spec["fold"] if graded.run.spec.get("folds") else 0
        by_seed.setdefault(turns[fold], []).append(graded)
        turns[fold] += 1

    def pooled(folds: Sequence[Graded]) -> Graded:
        val = {key: grade for graded in folds for key, grade in graded.splits.get("val", {}).items()}
        return replace(
            folds[0],
            splits={"val": val},
            other_folds=[graded.run for graded in folds[1:]],
            chosen_on=frozenset().union(*(g.chosen_on for g in folds)),
            trained_on=frozenset().union(*(g.trained_on for g in folds)),
        )

    return [pooled(folds) if len(folds) > 1 else folds[0] for folds in by_seed.values()]


def compare(sides: Sequence[Side], against_first: bool = True) -> Comparison:
    runs = [run for side in sides for run in side.runs]
    common, splits = _shared_questions(runs)
    unseen, seen_notes = without_trained_on(list(common), runs)
    if not unseen:
        raise InputError(
            f"{seen_notes[0]} None is left to compare on.",
            "Score the runs on other data, with `rqa run eval --from RUN --val DATA`.",
        )
    shared = {key: common[key] for key in unseen}
    datasets = np.array([grade.dataset for grade in shared.values()])
    rows, f1s = [], []
    for side in sides:
        own = [splits[run.run.id] for run in side.runs]
        grades = [[run.splits[split][key] for key in shared] for run, split in zip(side.runs, own, strict=True)]
        f1s.append(np.array([[grade.f1 for grade in seed] for seed in grades]))
        em = np.array([[grade.em for grade in seed] for seed in grades])
        tuned = any(not run.chosen_on.isdisjoint(shared) for run in side.runs)
        by_dataset = {
            name: (float(f1s[-1][:, datasets == name].mean()), float(em[:, datasets == name].mean()))
            for name in dict.fromkeys(datasets.tolist())
        }
        means = float(f1s[-1].mean()), float(em.mean())
        both = halves([(grade.f1, grade.has_answer, grade.abstained) for seed in grades for grade in seed])
        rows.append(Row(side, own, *means, _spread(f1s[-1]), _spread(em), by_dataset, tuned, halves=both))
    passages = [grade.passage for grade in shared.values()]
    notes = [*warning_notes([run for row in rows for run in row.runs]), *never_notes(rows[0].halves["never_f1"])]
    notes += _floor_notes(runs, splits, len(shared))
    if against_first:
        differences = paired_bootstrap(f1s, passages, datasets.tolist())
        rows[0] = replace(rows[0], difference=Difference(0.0, 0.0, 0.0, 1.0), verdict="reference")
        for index, (found, p) in enumerate(zip(differences, holm([d.p for d in differences]), strict=True), 1):
            verdict = verdict_on(found.delta, p, len(set(passages)), rows[index].runs)
            rows[index] = replace(rows[index], difference=found, p_holm=p, verdict=verdict)
        notes += _noise_notes(sides, len(set(passages))) if differences else []
    if any(row.tuned for row in rows):
        notes.append(TUNED_NOTE)
    scope = [*_scope_notes(runs, len(shared), len(common), splits), *seen_notes]
    return Comparison(rows, runs[0].decoder, list(shared), scope, notes, len(common) - len(shared))


def without_trained_on(keys: Sequence[str], runs: Sequence[Graded]) -> tuple[list[str], list[str]]:
    """The questions on passages that none of the runs or their ancestors trained on, and a note on the others."""
    trained_on = frozenset().union(*(graded.trained_on for graded in runs))
    # A question that a data set repeats has its key with a + for each repeat.
    seen = {key.rstrip("+") for key in keys} & trained_on
    unseen = [key for key in keys if key.rstrip("+") not in seen]
    if not seen:
        return unseen, []
    ids = [str(graded.run.id) for graded in runs if not seen.isdisjoint(graded.trained_on)]
    who = f"run {ids[0]}" if len(ids) == 1 else f"runs {', '.join(ids)}"
    left_out = counted(len(keys) - len(unseen), "question")
    return unseen, [f"Left out: {left_out} on passages that {who} or an ancestor trained on."]


def _floor_notes(runs: Sequence[Graded], splits: Mapping[int, str], questions: int) -> list[str]:
    """The best trivial system, from a run that was scored on exactly the compared questions."""
    for graded in runs:
        for score in graded.run.results:
            is_same = (score["split"], score["dataset"], score["n"]) == (splits[graded.run.id], POOLED, questions)
            if is_same and score.get("trivial_system") and not graded.run.spec.get("probe"):
                return copying_notes(score)
    return []


def verdict_on(delta: float, p: float, passages: int, runs: Sequence[Run]) -> str:
    if passages < FEW_PASSAGES or p >= LEVEL:
        return "unknown" if passages < FEW_PASSAGES else "within noise"
    is_suspect = any(warning["kind"] in SUSPECT for run in runs for warning in run.warnings)
    return "worse" if delta <= 0 else "suspect" if is_suspect else "better"


def _spread(scores: Floats) -> float | None:
    return stdev(scores.mean(axis=1).tolist()) if len(scores) > 1 else None


def _shared_questions(runs: Sequence[Graded]) -> tuple[dict[str, Grade], dict[int, str]]:
    """Takes the first run's split that the others cover best, test on a tie. They may have it under any label."""

    def match(questions: Mapping[str, Grade]) -> tuple[float, dict[str, Grade], dict[int, str]]:
        common, splits = set(questions), {}
        for run in runs:
            covered = {split: common.intersection(run.splits[split]) for split in sorted(run.splits)}
            splits[run.run.id] = split = max(covered, key=lambda split: len(covered[split]))
            common = covered[split]
        return len(common) / len(questions), {key: questions[key] for key in questions if key in common}, splits

    _, shared, splits = max((match(runs[0].splits[split]) for split in sorted(runs[0].splits)), key=lambda m: m[0])
    if not shared:
        scored = {_scored_data(graded): graded.run for graded in reversed(runs)}
        listed = "; ".join(f"run {run.id} on {data}" for data, run in reversed(scored.items()))
        raise InputError(
            f"These runs have no question in common ({listed}). "
            "Score them on the same data with `rqa run eval --from RUN --val DATA`, or give --by-dataset."
        )
    return shared, splits


def _scored_data(graded: Graded) -> str:
    return ", ".join(entry for split in graded.splits for entry in graded.run.spec[split])


def _scope_notes(runs: Sequence[Graded], compared: int, in_common: int, splits: Mapping[int, str]) -> list[str]:
    first = runs[0]
    data = ", ".join(first.run.spec[splits[first.run.id]])
    notes = [f"{counted(compared, 'question')} of {data}, by the {first.decoder} decoder."]
    for graded in (graded for graded in runs if graded.run.spec.get("probe") not in (None, CLEAN)):
        notes.append(f"Run {graded.run.id} met them as the probe {graded.run.spec['probe']} changes them.")
    if folds := first.run.spec.get("folds"):
        notes.append(f"Each was held out of training in one of {folds} folds.")
    if len(own := {graded.run.spec["decoder"] for graded in runs}) > 1:
        notes.append(
            f"The runs' own decoders differ ({', '.join(sorted(own))}); all scores here are {first.decoder}'s."
        )
    sizes = {graded.run.id: len(graded.splits[splits[graded.run.id]]) for graded in runs}
    if (widest := max(sizes, key=sizes.__getitem__)) and sizes[widest] > in_common:
        notes.append(
            f"The runs were scored on different questions (run {widest} on {sizes[widest]:,}). "
            f"Only the {in_common:,} that all have count here, so scores differ from the runs' own."
        )
    return notes + [OWN_CUT_NOTE] * any(graded.run.uses_own_cut for graded in runs)


def _noise_notes(sides: Sequence[Side], passages: int) -> list[str]:
    seeded = [len(side.runs) > 1 for side in sides]
    notes = [
        f"ΔF1 is against {sides[0].label}, with a 95% interval from a paired bootstrap over "
        f"{counted(passages, 'passage')}{' and the seeds' * any(seeded)}."
        + (f" p and the verdict are corrected for {len(sides) - 1} comparisons (Holm)." if len(sides) > 2 else "")
    ]
    if not all(seeded):
        notes.append("Where a side has one seed, the interval leaves training noise out.")
    if passages < FEW_PASSAGES:
        notes.append(f"With under {FEW_PASSAGES} passages the interval is too narrow, so there is no verdict.")
    return notes
