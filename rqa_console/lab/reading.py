"""Finding runs, and reading what is stored of them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.store import queries
from rqa_console.store.curves import read_curves
from rqa_console.store.run_list import RunListWatcher
from rqa_console.workspace.answers import Answers
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import History, Run, Runs, strip_seed_and_fold
from rqa_console.workspace.run_folder import RunFolder

if TYPE_CHECKING:
    from engine.evaluation.metric_registry import Metric
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.analysis.relabelling import Labels
    from rqa_console.analysis.run_scores import RunScores
    from rqa_console.lab import Lab
    from rqa_console.workspace.config import Prices

RunRef = Run | int | str
"""A run, its id, or a name, which means the latest run of that name."""
T = TypeVar("T")


def as_list(values: Sequence[T]) -> Sequence[T]:
    """Wrap a single name, id, path or run in a list, so that a name is not taken for a list of its letters."""
    if isinstance(values, str | int | Path | Run):
        return [values]  # type: ignore[list-item]
    return values


def flatten_refs(refs: Sequence[Any]) -> list[RunRef]:
    """Flatten lists among the runs, so that a method that takes `*refs` also accepts a list of runs."""
    flat: list[RunRef] = []
    for ref in refs:
        if isinstance(ref, list | tuple):
            flat.extend(ref)
        else:
            flat.append(ref)
    return flat


def runs(
    lab: "Lab",
    *,
    ids: Sequence[int] | None = None,
    status: Sequence[str] = (),
    recipe: Sequence[str] = (),
    tag: Sequence[str] = (),
    study: Sequence[str] = (),
) -> Runs:
    """List the workspace's runs, oldest first.

    Each filter is one value or a list, and passes the runs that have any of its values. An empty filter passes all
    runs, except that an empty `ids` passes none.
    """
    if not lab.index.exists or (ids is not None and not ids):
        return Runs()
    filters: dict[str, Any] = {"id": ids, "status": status, "recipe": recipe, "tag": tag, "study": study}
    given_filters = {name: as_list(values) for name, values in filters.items() if values}
    return Runs(lab.index.read(lambda store: queries.runs(store, lab.workspace.runs, **given_filters)))


def run(lab: "Lab", ref: RunRef) -> Run:
    """A run as it is now, given its id, its name or an earlier `Run`. A name means the latest run of that name.

    If no run has the name, but the seeds of a method do, such as NAME-seed1 and NAME-seed2, it means the first of them.
    """
    try:
        return lab.find([ref])[0]
    except InputError:
        if not isinstance(ref, str):
            raise
    first, *others = find_with_seeds(lab, [ref], lineages_of(lab))
    if others:
        lab.warn(f"{ref} stands for {1 + len(others)} runs. This uses the first, run {first.id} ({first.name}).")
    return first


def find(lab: "Lab", refs: Sequence[RunRef]) -> Runs:
    """The runs as they are now, in the order asked for. Raises an InputError if one does not exist."""
    keys = [_id_or_name(ref) for ref in flatten_refs(as_list(refs))]
    if not keys:
        return Runs()
    if not lab.index.exists:
        raise _no_such_run(lab, keys[0])
    ids = lab.index.read(lambda store: [queries.id_of(store, str(key)) or 0 for key in keys])  # No run has the id 0.
    runs_by_id = {run.id: run for run in lab.runs(ids=ids)}
    for key, run_id in zip(keys, ids, strict=True):
        if run_id not in runs_by_id:
            raise _no_such_run(lab, key)
    return Runs(runs_by_id[run_id] for run_id in ids)


def _id_or_name(ref: RunRef) -> int | str:
    """The key to look a run up by. Typed text is cleared of invalid Unicode, which the database cannot take."""
    if isinstance(ref, Run):
        return ref.id
    return without_surrogates(str(ref)).strip()


def _no_such_run(lab: "Lab", key: int | str) -> InputError:
    """The error for a run that does not exist, with a hint for a user who has named a model instead."""
    looks_like_a_model = "/" in str(key) or os.path.isfile(f"{key}/config.json")  # noqa: PTH113 - never raises
    hint = (
        "To use a model by its name or folder, give it with --model."
        if looks_like_a_model
        else "`rqa ls` lists the runs."
    )
    return InputError(f"There is no run {key!r} in {lab.workspace.root}. {hint}")


def folders_of(lab: "Lab", refs: Sequence[RunRef]) -> list[RunFolder]:
    """Find runs as `find` does, and return their folders."""
    return [RunFolder(run.id, run.folder) for run in lab.find(refs)]


def history(lab: "Lab", run: Run) -> History:
    """A run's attempts, one for each time that it started, and the notices that it gave."""
    return lab.index.read(lambda store: queries.history(store, run.id))


def curves(lab: "Lab", run: RunRef, max_points: int = 2000, earlier: Curves | None = None) -> Curves:
    """A run's training curves. Their `metrics` holds the steps and values of each metric, by name.

    A curve that is longer than `max_points` is thinned. Given an `earlier` result for the run, only new steps are read.
    """
    run_id = run.id if isinstance(run, Run) else lab.run(run).id
    return lab.index.read(lambda store: read_curves(store, run_id, max_points, earlier))


def watch_runs(lab: "Lab") -> RunListWatcher:
    """An object to poll for the current list of runs, for a display that refreshes often."""
    return RunListWatcher(lab.workspace, lab.index)


def answers(lab: "Lab", run: RunRef, split: str = "val", decoder: str | None = None) -> Answers:
    """A run's stored answer to each question of a split, with the gold answers and its score.

    `split` is "val" or "test". `decoder` defaults to the run's own.
    """
    if not isinstance(run, Run):
        run = lab.run(run)
    if split not in ("val", "test"):
        raise InputError(f"There is no split {split!r}. Choose val or test.")
    run_id = run.id
    decoder_name = run.decoder_for(decoder)
    if decoder and run.results:
        run.scored_splits(None, decoder)  # Raises if the run has no scores by this decoder.
    return Answers(lab.index.read(lambda store: queries.answers(store, run_id, split, decoder_name)))


def lineages_of(lab: "Lab") -> "Lineages":
    """An index of all runs, which finds a run's ancestors and the runs that differ only in seed or fold."""
    from rqa_console.analysis.lineage import Lineages

    return Lineages({run.id: run for run in lab.runs()})


def find_with_seeds(lab: "Lab", refs: Sequence[RunRef], lineages: "Lineages", exact_names: bool = False) -> list[Run]:
    """Find runs, where a name also stands for its finished seeds and folds, such as NAME-seed2.

    With `exact_names`, a name does so only if no run has that very name.
    """
    refs = flatten_refs(refs)
    if not refs:
        raise InputError("Name the runs to compare.")
    latest_by_name = {run.name: run for run in lineages.runs.values()}
    expanded: list[RunRef] = []
    for ref in refs:
        name = ref.strip() if isinstance(ref, str) else ""
        exact_match = latest_by_name.get(name)
        seed_runs = [
            run
            for run in latest_by_name.values()
            if run.name != name and strip_seed_and_fold(run.name) == name and run.results
        ]
        if not seed_runs or (exact_match and exact_names):
            expanded.append(ref)
            continue
        if exact_match:
            expanded.append(exact_match)
        # A name may have been reused with other settings. `method_key` is equal only if just the seed or fold differs.
        seed_runs.sort(key=lambda run: run.id)
        method = lineages.method_key(exact_match or seed_runs[-1])
        expanded += [run for run in seed_runs if lineages.method_key(run) == method and run.name not in refs]
    return lab.find(expanded)


def run_scores(
    lab: "Lab",
    runs: Sequence[Run],
    lineages: "Lineages",
    split: str | None = None,
    decoder: str | None = None,
    metric: "Metric | None" = None,
    winners: Mapping[int, Sequence[int]] | None = None,
    labels: Data = None,
) -> list["RunScores"]:
    """Read each run's score on each question, by `metric` or else by F1.

    `lineages` looks up the runs' ancestors. A study may pick a run's settings or its parent by the val scores of
    earlier runs, which makes its scores on the same questions optimistic. `winners` maps a run's id to the ids of those
    earlier runs. Their val questions are flagged as `chosen_on` in the result. `labels` is data whose gold answers
    replace the stored ones.
    """
    from engine.evaluation.metric_registry import F1
    from rqa_console.store.grading import read_run_scores

    prices = read_prices(lab)
    gold = _read_labels(lab, labels)
    return lab.index.read(
        lambda store: read_run_scores(store, runs, lineages, split, decoder, metric or F1, winners, prices, gold)
    )


def _read_labels(lab: "Lab", data: Data) -> "Labels | None":
    """The gold answers in some data, to score stored predictions against. None if no data is given."""
    from rqa_console.analysis.relabelling import Labels
    from rqa_console.datasets.files import read_data

    entries = [] if data is None else as_data_paths(lab.workspace, data)
    if not entries:
        return None
    datasets = [dataset for dataset in read_data(lab.workspace, entries) if dataset.labelled]
    if not datasets:
        raise InputError(f"{', '.join(entries)} has no labels to score against.")
    return Labels(entries, [example for dataset in datasets for example in dataset.examples])


def read_prices(lab: "Lab") -> "Prices | None":
    """The prices in rqa.toml. A mistake in that file is no reason to withhold scores."""
    if not lab.workspace.config.exists():
        return None
    from rqa_console.workspace.config import read_config

    try:
        return read_config(lab.workspace.config).prices
    except InputError as error:
        lab.index.warn_once(f"No prices are shown. {error}")
        return None
