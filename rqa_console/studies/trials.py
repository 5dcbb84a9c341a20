"""Planning a search's trials. A trial stays undecided until the trials that it learns from have finished."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from engine.errors import InputError
from rqa_console.studies.planned_runs import BestOf, PlannedRun, RunOutcomes, SeedGroup
from rqa_console.studies.run_names import UNDECIDED
from rqa_console.studies.sampler import Sampler, Usability
from rqa_console.studies.search import SearchKeys, Space, TrialSettings, count_combinations

RunFactory = Callable[[Mapping[str, Any]], PlannedRun]
"""Builds the run of one seed and fold from a trial's settings. It raises an InputError if they are invalid."""


def plan_trials(
    options: SearchKeys, space: Space, factories: Sequence[RunFactory], outcomes: RunOutcomes, allow_repeats: bool
) -> list[SeedGroup]:
    """The trials of one hyperparameter search. Each has a run for every seed and fold, built by `factories`.

    There are fewer than `options.trials` if the space runs out of valid settings that give different runs.
    `allow_repeats` lets two trials be the same run, as they could be in studies that rqa 0.3 or earlier started.
    """
    accepted: list[list[PlannedRun]] = []
    accepted_fingerprints: set[str] = set()

    def try_settings(settings: TrialSettings) -> Usability:
        """Build the runs for the sampler's proposal, and add them to `accepted` if they are valid and new."""
        try:
            runs = [make_run(settings) for make_run in factories]
        except InputError:
            return "impossible"
        # Fingerprints are compared, since settings that differ only in a field with no effect give the same run.
        if runs[0].fingerprint in accepted_fingerprints and not allow_repeats:
            return "repeated"
        accepted_fingerprints.add(runs[0].fingerprint)
        accepted.append(runs)
        return "new"

    sampler = Sampler(options, space)
    trials: list[SeedGroup] = []
    results_reported = 0
    trial_count = options.trials if allow_repeats else int(min(options.trials, count_combinations(space)))
    for index in range(trial_count):
        results_needed = sampler.results_needed(index)  # How many earlier trials this one's settings are drawn from.
        ranking = None
        if results_needed:
            ranking = BestOf(trials[:results_needed], outcomes, options.metric or "")

        waits_for_results = ranking is not None and ranking.winner is None
        if waits_for_results:
            # The first trial's runs are placeholders. The study is planned again whenever a run ends.
            runs = accepted[0]
        else:
            # The sampler is told each score that it has not had yet, and then proposes the next settings.
            while ranking is not None and results_reported < results_needed:
                score = ranking.scores[results_reported]
                sampler.tell(results_reported, score.as_number if score else 0.0)
                results_reported += 1
            if not sampler.draw(try_settings):
                break
            runs = accepted[-1]  # `try_settings` has just added the runs of the settings that were drawn.
        trials.append([_mark_as_trial(run, index + 1, space, ranking) for run in runs])
    return trials


def build_first_valid(factories: Sequence[RunFactory], candidates: Iterable[TrialSettings]) -> list[PlannedRun]:
    """One run from each factory, with the first of a search's candidate settings that all of them accept.

    If no candidate is valid, this raises the first one's error.
    """
    errors = []
    for settings in candidates:
        try:
            return [make_run(settings) for make_run in factories]
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _mark_as_trial(run: PlannedRun, trial_number: int, space: Space, earlier_trials: BestOf | None) -> PlannedRun:
    """A copy of `run` as a search's trial, labelled with its number and then its value of each searched field.

    It depends on `earlier_trials`, which the sampler learns from. Until all have finished, its values are `UNDECIDED`.
    """
    labels = {}
    for name, value in run.labels.items():
        if name == "trial":  # The label is inherited from a parent that was a trial itself.
            labels["parent.trial"] = value
        elif name not in space:
            labels[name] = value
    labels["trial"] = trial_number
    # A ranking has no winner until all its trials have finished.
    is_waiting = earlier_trials is not None and earlier_trials.winner is None
    for name in space:
        labels[name] = UNDECIDED if is_waiting else run.labels[name]

    best_ofs = run.best_ofs
    if earlier_trials:
        best_ofs |= {earlier_trials}
    return replace(
        run,
        labels=labels,
        best_ofs=best_ofs,
        chosen_labels=run.chosen_labels.union(space),
        is_duplicate=False,
        trial=trial_number,
    )
