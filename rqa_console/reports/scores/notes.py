"""The notes under a table of scores: what the scores are of, and what the verdicts mean."""

from collections.abc import Iterable, Sequence

from engine.augment.probes import CLEAN
from engine.display import format_count
from engine.evaluation.metric_registry import Metric
from engine.events import ALL_DATASETS, NO_DECODER
from rqa_console.analysis.alignment import MethodRuns, relabelled_questions
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.samples import MIN_CLUSTERS, MIN_SEEDS
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.reports.runs import (
    OWN_CUT_NOTE,
    SEVERAL_ANSWERS_NOTE,
    never_notes,
    trivial_baseline_notes,
    warning_notes,
)
from rqa_console.reports.scores.columns import TUNED
from rqa_console.reports.scores.label_notes import label_notes

TUNED_NOTE = f"{TUNED} These same questions were used for model selection, so the score is optimistic."
INTERVALS_NOTE = "Lines are 95% intervals."
STUDY_SEEDS_HINT = "Run the study with --set seed=1,2,3."
_DEFAULT_DECODERS = {"exact", NO_DECODER}


def comparison_notes(comparison: Comparison, seeds_hint: str) -> list[str]:
    """All the notes under a comparison's table. `seeds_hint` is a sentence that says how to add seeds."""
    rows = comparison.rows
    notes = scope_notes(comparison.matrix)
    notes += warning_notes([run for row in rows for run in row.runs])
    notes += never_notes(rows[0].answerability_scores["never_f1"])
    notes += _trivial_baseline_notes(comparison.matrix)
    findings = comparison.findings
    if findings:
        note = f"Δ{comparison.metric.title} is against {rows[0].method.label}, {interval_phrase(findings)}."
        if len(findings) > 1:
            note += f" The p-values and verdicts are corrected for {len(findings)} comparisons (Holm)."
        notes.append(note)
        notes += verdict_notes(findings, comparison.metric, seeds_hint)
    if any(row.tuned for row in rows):
        notes.append(TUNED_NOTE)
    return notes


def scope_notes(matrix: ScoreMatrix) -> list[str]:
    """Notes on which questions count and which were left out. The first gives their number and their data."""
    first_run = matrix.methods[0].first_run_scores.run
    runs = [run for method in matrix.methods for run in method.runs]
    split = matrix.splits[0][0]  # "val" or "test", as used by the first method's first seed.
    data = ", ".join(first_run.spec[split])
    notes = [f"{format_count(len(matrix.questions), 'question')} of {data}{decoder_phrase(matrix.methods)}."]
    for run in runs:
        probe = run.spec.get("probe")
        if probe not in (None, CLEAN):  # A robustness test edited the run's data.
            notes.append(f"Run {run.id} was scored on these questions as changed by the probe {probe}.")
    if any(run.has_several_answers for run in runs):
        notes.append(SEVERAL_ANSWERS_NOTE)

    folds = first_run.spec.get("folds")
    has_several_folds = any(len(seed.folds) > 1 for method in matrix.methods for seed in method.seeds)
    if folds and split == "val":
        notes.append(f"Each question was held out of training in one of {folds} folds.")
    elif has_several_folds and split == "test":
        notes.append("Test scores are averaged over the folds.")

    notes += _different_questions_notes(matrix)
    if any(run.uses_own_cut for run in runs):  # rqa split the benchmark's data, unlike in published results.
        notes.append(OWN_CUT_NOTE)
    return notes + trained_on_notes(matrix) + label_notes([matrix])


def _different_questions_notes(matrix: ScoreMatrix) -> list[str]:
    """Notes on the questions that were left out because not every run has them, with the same gold answers."""
    largest_run, most_questions = matrix.run_with_most_questions()
    if most_questions <= matrix.shared_question_count:
        return []
    notes = [
        f"The runs were scored on different questions (run {largest_run.id} on {most_questions:,}). "
        f"Only the {matrix.shared_question_count:,} that they share count here, "
        "so these scores differ from the runs' own."
    ]
    relabelled = relabelled_questions(matrix.methods)
    if relabelled:
        notes.append(
            f"Left out: {format_count(relabelled, 'question')} whose gold answers differ between the runs. "
            "--labels DATA scores all the runs against the same ones."
        )
    return notes


def decoder_phrase(methods: Iterable[MethodRuns]) -> str:
    """A phrase to end a sentence, such as ", with the course decoder". It is empty if all use the default decoder.

    A decoder is a rule for turning logits into an answer. A run that only scored a file has `NO_DECODER`.
    """
    decoders = {method.first_run_scores.decoder for method in methods}
    if decoders <= _DEFAULT_DECODERS:
        return ""
    names = sorted(decoders - {NO_DECODER})
    if len(names) == 1:
        return f", with the {names[0]} decoder"
    return f", with each run's own decoder ({', '.join(names)})"


def trained_on_notes(matrix: ScoreMatrix) -> list[str]:
    """A note on the questions that were left out because a compared run trained on their passages, if any were."""
    if not matrix.trained_on_count:
        return []
    ids = [str(run.id) for run in matrix.trained_on_by]
    runs = f"run {ids[0]}" if len(ids) == 1 else f"runs {', '.join(ids)}"
    questions = format_count(matrix.trained_on_count, "question")
    return [f"Left out: {questions} on passages that {runs} or an ancestor trained on."]


def interval_phrase(findings: Sequence[JudgedDifference]) -> str:
    """What the intervals account for, such as "with a 95% interval over 40 passages and the seeds"."""
    contrasts = [finding.case.contrast for finding in findings]
    # The questions are sampled in clusters, whose `noun` is "passage" or "document".
    sample_sizes = {format_count(contrast.clusters.size, contrast.clusters.noun) for contrast in contrasts}
    if len(sample_sizes) == 1:
        sample = sample_sizes.pop()
    else:
        sample = " or ".join(sorted({f"{contrast.clusters.noun}s" for contrast in contrasts}))
    seed_variances = [component.variance for contrast in contrasts for component in contrast.estimate.seeds]
    if any(seed_variances):
        sample += " and the seeds"
    return f"with a 95% interval over {sample}"


def verdict_notes(findings: Sequence[JudgedDifference], metric: Metric, seeds_hint: str) -> list[str]:
    """Notes that explain each verdict that occurs in a table, and say how to get a firmer one."""
    notes = []
    verdicts = {finding.verdict for finding in findings}
    judged = [finding for finding in findings if finding.verdict != "unknown"]  # Those with enough data.
    if verdicts & {"ahead", "behind"}:
        notes.append(
            "ahead, behind: these models differ significantly on these questions, but training again might not repeat "
            f"that. To find out, use {MIN_SEEDS} seeds of each run that the two methods do not share. {seeds_hint}"
        )
    elif not all(finding.case.contrast.has_enough_seeds for finding in judged):
        notes.append(
            f"Where a compared method has under {MIN_SEEDS} seeds, the interval leaves out the variation between seeds."
        )
    if any(finding.case.is_same_method for finding in findings):
        notes.append("Runs that differ only in seed are one method, so any difference between them is noise.")
    notes += _power_notes(judged, metric)
    if "suspect" in verdicts:
        notes.append("suspect: the method that leads has collapsed or diverged, or was tuned on these questions.")
    return notes + _too_little_data_notes(findings)


def _power_notes(findings: Sequence[JudgedDifference], metric: Metric) -> list[str]:
    """A note on how large a difference the tests could have detected, if any of them found no significant one."""
    # Two seeds of one method have no true difference to detect, so they are left out.
    sizes = [
        finding.detectable
        for finding in findings
        if finding.verdict == "within noise" and not finding.case.is_same_method
    ]
    if not any(sizes):
        return []
    smallest = f"{min(sizes):.1f}"
    largest = f"{max(sizes):.1f}"
    size = smallest if smallest == largest else f"{smallest} to {largest}"
    return [f"within noise: this test would detect a true difference of {size} {metric.title} four times in five."]


def _too_little_data_notes(findings: Sequence[JudgedDifference]) -> list[str]:
    """A note for each way in which there are too few passages or documents for a verdict.

    A `shortage` is a phrase such as "under 20 passages", or None where there is enough data.
    """
    notes = []
    for shortage in dict.fromkeys(finding.case.contrast.clusters.shortage for finding in findings):
        if not shortage:
            continue
        note = f"With {shortage} the interval cannot be trusted, so there is no verdict."
        if "document" in shortage:
            note += f" --folds {MIN_CLUSTERS} scores every document of the training data."
        notes.append(note)
    return notes


def _trivial_baseline_notes(matrix: ScoreMatrix) -> list[str]:
    """A note with the F1 of the best trivial baseline, such as answering with each passage's first five words.

    That F1 is stored with a run's scores, so it is taken from a run that was scored on just the compared questions.
    There is no note without such a run, or if the best baseline is never to answer, which has a note of its own.
    """
    if matrix.methods[0].first_run_scores.labels:  # The stored scores are for other gold answers.
        return []
    has_several_answers = any(method.runs[0].has_several_answers for method in matrix.methods)
    for method, splits in zip(matrix.methods, matrix.splits, strict=True):
        run = method.first_run_scores.run
        if run.spec.get("probe"):  # A robustness test may have edited its passages.
            continue
        if has_several_answers and not run.has_several_answers:  # Its stored scores follow the other rule.
            continue
        compared_split = splits[0]  # That of the method's first seed.
        for score in run.results:
            covers_whole_split = score["split"] == compared_split and score["dataset"] == ALL_DATASETS
            if covers_whole_split and score["n"] == len(matrix.questions) and score.get("trivial_system"):
                return trivial_baseline_notes(score)
    return []
