"""What the runs that a run builds on were trained on and chosen on."""

from collections.abc import Iterator
from itertools import chain

from engine.data.exposure import Exposure, read_exposure
from engine.data.selection import select_examples
from engine.errors import InputError
from engine.monitor import Monitor
from engine.spec import stored_spec
from rqa_console.workspace.inputs import data_files_of, inputs_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.run_folder import RunFolder, find_run, find_run_by_uuid


def inherited_exposure(workspace: Workspace, run: RunFolder) -> Exposure:
    """All that the run's parents, members and teachers were trained on and chosen on, and its study's winners."""
    stored = read_exposure(run.path)
    if stored:  # An earlier attempt worked it out, and those runs may be gone by now.
        return stored
    trained_on: set[int] = set()
    chosen_on: set[int] = set()
    for source in _runs_read_by(workspace, run):
        exposure = _exposure_of(workspace, source)
        trained_on |= exposure.trained_on
        chosen_on |= exposure.chosen_on
        if _val_data_chose_something(source.record):
            chosen_on |= exposure.validated_on
    for uuid in run.record.study.chosen_by if run.record.study else ():
        winner = find_run_by_uuid(workspace, uuid)
        if winner:
            chosen_on |= _exposure_of(workspace, winner).validated_on
    return Exposure(frozenset(trained_on), frozenset(chosen_on))


def _runs_read_by(workspace: Workspace, run: RunFolder) -> Iterator[RunFolder]:
    """Those that it names as runs, and those whose weights it names by their folder."""
    sources = chain(run.record.starts, *inputs_of(workspace, run.record).values())
    for source in dict.fromkeys(sources):
        if source.kind == "folder":
            owner = workspace.run_holding(source.name)
            folders = workspace.runs.glob(f"{owner:04d}-*/") if owner and owner != run.id else ()
            yield from (RunFolder(owner or 0, folder) for folder in folders)
        elif source.kind == "run":
            found = find_run(workspace, source)
            if found:
                yield found


def _val_data_chose_something(record: RunRecord) -> bool:
    is_trial = record.study is not None and record.study.trial is not None
    return is_trial or record.spec.get("keep") == "best"


def _exposure_of(workspace: Workspace, run: RunFolder) -> Exposure:
    """A run from before 0.3 stored none, so it is worked out from its data files, as far as they are unchanged."""
    stored = read_exposure(run.path)
    if stored:
        return stored
    inherited = inherited_exposure(workspace, run)
    try:
        spec = stored_spec(run.record.spec)
        files = data_files_of(workspace, run.record)
        selection = select_examples(spec, files, workspace.cache, Monitor(lambda event: None))
    except InputError:
        return inherited
    trained_on = selection.examples("train") if spec.is_scored else []
    return inherited.after(trained_on, selection.examples("val"))
