"""The data that a run has seen through the runs that it builds on: in their training, or in model selection."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from engine.data.exposure import Exposure, read_exposure
from engine.data.selection import select_examples
from engine.errors import InputError
from engine.monitor import Monitor
from engine.spec import stored_spec
from rqa_console.workspace.ancestry import walk_ancestors
from rqa_console.workspace.inputs import data_files_of, inputs_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.run_folder import RunFolder, find_run, find_run_by_uuid


def inherited_exposure(workspace: Workspace, run: RunFolder) -> Exposure:
    """The passages that the run's ancestors trained on, and the questions that were used to select them or the run.

    Scores on that data are optimistic. Both come as sets of hashes, which together are called the run's exposure.
    Ancestors include parents, ensemble members and teachers.
    """
    stored = read_exposure(run.path)
    if stored:  # An earlier attempt worked it out, and the ancestors may be gone by now.
        return stored

    @cache
    def stored_exposure(ancestor: RunFolder) -> Exposure | None:
        return read_exposure(ancestor.path)

    def sources_to_visit(ancestor: RunFolder) -> Iterable[RunFolder]:
        if stored_exposure(ancestor):  # Its stored list of the data seen already covers its own ancestors.
            return []
        return _source_runs(workspace, ancestor)

    # An exposure has three sets: the passages `trained_on`, the questions that were used for model selection
    # (`chosen_on`), and a run's own val questions (`validated_on`), whether or not they selected anything.
    trained_on: set[int] = set()
    chosen_on = _questions_that_chose_settings(workspace, run)
    for ancestor in walk_ancestors(_source_runs(workspace, run), sources_to_visit):
        exposure = stored_exposure(ancestor)
        if exposure is None:  # Runs from before rqa 0.3 stored none.
            exposure = _recompute_own_exposure(workspace, ancestor)
            chosen_on |= _questions_that_chose_settings(workspace, ancestor)
        trained_on |= exposure.trained_on
        chosen_on |= exposure.chosen_on
        if _used_val_data_for_selection(ancestor.record):
            chosen_on |= exposure.validated_on
    return Exposure(frozenset(trained_on), frozenset(chosen_on))


def _source_runs(workspace: Workspace, run: RunFolder) -> Iterator[RunFolder]:
    """The runs that `run` reads directly, whether it names them as runs or by the folder of their weights."""
    sources = chain(run.record.starts, *inputs_of(workspace, run.record).values())
    for source in dict.fromkeys(sources):
        if source.kind == "folder":
            owner_id = workspace.id_of_run_containing(source.name)
            if owner_id and owner_id != run.id:
                for folder in workspace.runs.glob(f"{owner_id:04d}-*/"):
                    yield RunFolder(owner_id, folder)
        elif source.kind == "run":
            source_run = find_run(workspace, source)
            if source_run:
                yield source_run


def _questions_that_chose_settings(workspace: Workspace, run: RunFolder) -> set[int]:
    """The hashes of the val questions of the best runs from which a study took this run's settings or parent."""
    questions: set[int] = set()
    if run.record.study is None:
        return questions
    for uuid in run.record.study.chosen_by:  # The UUIDs of those best runs.
        best_run = find_run_by_uuid(workspace, uuid)
        if best_run:
            data_seen = read_exposure(best_run.path) or _recompute_own_exposure(workspace, best_run)
            questions |= data_seen.validated_on
    return questions


def _used_val_data_for_selection(record: RunRecord) -> bool:
    """Whether the run's val scores selected its weights or, in a search, its settings."""
    is_search_trial = record.study is not None and record.study.trial is not None
    return is_search_trial or record.spec.get("keep") == "best"


def _recompute_own_exposure(workspace: Workspace, run: RunFolder) -> Exposure:
    """The hashes of the passages that a run itself trained on and of its val questions, from its data files.

    Runs from before rqa 0.3 did not store them. The result is empty if the files have changed or are gone.
    """
    try:
        spec = stored_spec(run.record.spec)
        files = data_files_of(workspace, run.record)
        selection = select_examples(spec, files, workspace.cache, Monitor(lambda event: None))
    except InputError:
        return Exposure()
    # A recipe that is not scored, such as `generate`, does not count as having trained on its passages.
    trained_on = selection.examples("train") if spec.is_scored else []
    return Exposure().after(trained_on, selection.examples("val"))
