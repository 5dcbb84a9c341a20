"""The notes under a table of scores: what the scores are of, and what the verdicts mean."""

from collections.abc import Iterable, Sequence

from engine.augment.probes import CLEAN
from engine.evaluation.metric_registry import Metric
from engine.events import NO_DECODER, POOLED
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.samples import MIN_CLUSTERS, MIN_SEEDS
from rqa_console.analysis.score_matrix import MethodRuns, ScoreMatrix, relabelled_questions
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.reports.render.text import counted
from rqa_console.reports.runs import OWN_CUT_NOTE, copying_notes, never_notes, warning_notes
from rqa_console.reports.scores.columns import TUNED

TUNED_NOTE = f"{TUNED} Its weights or settings were chosen on these same questions, so its score is optimistic."
INTERVALS_NOTE = "Lines are 95% intervals."
STUDY_SEEDS_HINT = "Run the study with --set seed=1,2,3."
_DEFAULT_DECODERS = {"exact", NO_DECODER}


def comparison_notes(comparison: Comparison, seeds_hint: str) -> list[str]:
    """All of a comparison's notes. `seeds_hint` says how to add seeds."""
    matrix, rows = comparison.matrix, comparison.rows
    notes = scope_notes(matrix)
    notes += warning_notes([run for row in rows for run in row.runs])
    notes += never_notes(rows[0].halves["never_f1"])
    notes += _floor_notes(matrix)
    findings = comparison.findings
    if findings:
        note = f"Δ{comparison.metric.title} is against {rows[0].method.label}, {interval_in_words(findings)}."
        if len(findings) > 1:
            note += f" p and the verdict are corrected for {len(findings)} comparisons (Holm)."
        notes += [note, *verdict_notes(findings, comparison.metric, seeds_hint)]
    if any(row.tuned for row in rows):
        notes.append(TUNED_NOTE)
    return notes


def scope_notes(matrix: ScoreMatrix) -> list[str]:
    """Which questions count, and which were left out."""
    first = matrix.methods[0].first.run
    runs = [run for method in matrix.methods for run in method.runs]
    split = matrix.splits[0][0]
    data = ", ".join(first.spec[split])
    notes = [f"{counted(len(matrix.questions), 'question')} of {data}{decoders_in_words(matrix.methods)}."]
    for run in runs:
        if run.spec.get("probe") not in (None, CLEAN):
            notes.append(f"Run {run.id} met them as the probe {run.spec['probe']} changes them.")
    folds = first.spec.get("folds")
    if folds and split == "val":
        notes.append(f"Each was held out of training in one of {folds} folds.")
    elif any(len(seed.folds) > 1 for method in matrix.methods for seed in method.seeds) and split == "test":
        notes.append("Test scores are averaged over the folds.")
    widest, size = matrix.widest()
    if size > matrix.in_common:
        notes.append(
            f"The runs were scored on different questions (run {widest.id} on {size:,}). "
            f"Only the {matrix.in_common:,} that all have count here, so scores differ from the runs' own."
        )
        relabelled = relabelled_questions(matrix.methods)
        if relabelled:
            notes.append(f"Left out: {counted(relabelled, 'question')} whose gold answers differ between the runs.")
    if any(run.uses_own_cut for run in runs):
        notes.append(OWN_CUT_NOTE)
    return notes + trained_on_notes(matrix)


def decoders_in_words(methods: Iterable[MethodRuns]) -> str:
    """Such as ", by the course decoder". It is empty where every reader has the default one."""
    decoders = {method.first.decoder for method in methods}
    if decoders <= _DEFAULT_DECODERS:
        return ""
    names = sorted(decoders - {NO_DECODER})
    if len(names) == 1:
        return f", by the {names[0]} decoder"
    return f", by each run's own decoder ({', '.join(names)})"


def trained_on_notes(matrix: ScoreMatrix) -> list[str]:
    if not matrix.trained_on:
        return []
    ids = [str(run.id) for run in matrix.trained_on_by]
    who = f"run {ids[0]}" if len(ids) == 1 else f"runs {', '.join(ids)}"
    return [f"Left out: {counted(matrix.trained_on, 'question')} on passages that {who} or an ancestor trained on."]


def interval_in_words(findings: Sequence[JudgedDifference]) -> str:
    """Such as "with a 95% interval over 40 passages and the seeds"."""
    contrasts = [finding.case.contrast for finding in findings]
    samples = {counted(contrast.clusters.size, contrast.clusters.noun) for contrast in contrasts}
    nouns = sorted({f"{contrast.clusters.noun}s" for contrast in contrasts})
    words = f"with a 95% interval over {samples.pop() if len(samples) == 1 else ' or '.join(nouns)}"
    if any(noise.variance for contrast in contrasts for noise in contrast.estimate.seeds):
        words += " and the seeds"
    return words


def verdict_notes(findings: Sequence[JudgedDifference], metric: Metric, seeds_hint: str) -> list[str]:
    """What each of the verdicts that occur does not say, and how to get a firmer one."""
    notes = []
    verdicts = {finding.verdict for finding in findings}
    judged = [finding for finding in findings if finding.verdict != "unknown"]
    if verdicts & {"ahead", "behind"}:
        notes.append(
            "ahead, behind: these models differ beyond the noise of the questions. To say that training again would "
            f"repeat it takes {MIN_SEEDS} seeds of each run that the two do not share. {seeds_hint}"
        )
    elif not all(finding.case.contrast.has_enough_seeds for finding in judged):
        notes.append(f"Where a side has under {MIN_SEEDS} seeds, the interval leaves training noise out.")
    if any(finding.case.is_same_method for finding in findings):
        notes.append("Runs that differ only in seed are one method, so what parts them is noise.")
    sizes = [one.detectable for one in judged if one.verdict == "within noise" and not one.case.is_same_method]
    if any(sizes):
        size = " to ".join(dict.fromkeys([f"{min(sizes):.1f}", f"{max(sizes):.1f}"]))
        notes.append(f"within noise: a true difference of {size} {metric.title} would be found four times in five.")
    if "suspect" in verdicts:
        notes.append("suspect: the side that leads has collapsed or diverged, or was tuned on these questions.")
    for shortage in dict.fromkeys(finding.case.contrast.clusters.shortage for finding in findings):
        if shortage:
            note = f"With {shortage} the interval cannot be trusted, so there is no verdict."
            if "document" in shortage:
                note += f" --folds {MIN_CLUSTERS} scores every document of the training data."
            notes.append(note)
    return notes


def _floor_notes(matrix: ScoreMatrix) -> list[str]:
    """The best trivial system, from a run that was scored on exactly the compared questions."""
    for method, splits in zip(matrix.methods, matrix.splits, strict=True):
        run = method.first.run
        for score in run.results:
            is_same = (score["split"], score["dataset"], score["n"]) == (splits[0], POOLED, len(matrix.questions))
            if is_same and score.get("trivial_system") and not run.spec.get("probe"):
                return copying_notes(score)
    return []
