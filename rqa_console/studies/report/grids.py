"""A study's tables with a column for each data set, or for each probe."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from engine.augment.probes import CLEAN
from engine.errors import InputError
from rqa_console.analysis.grids import MethodAcrossData, ProbedModel, dataset_grid, joined
from rqa_console.analysis.lineage import DATA_FIELDS, REPEATS
from rqa_console.analysis.score_matrix import MethodRuns
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.scores.by_dataset import DatasetTable
from rqa_console.reports.scores.notes import STUDY_SEEDS_HINT
from rqa_console.reports.scores.probe_table import ProbeTable
from rqa_console.reports.settings import shown
from rqa_console.studies.planned_runs import PlannedRun, SeedGroup
from rqa_console.studies.report.section import Section, SectionInputs


def dataset_section(contents: SectionInputs) -> Section:
    def datasets(entry: SeedGroup) -> list[str]:
        return [file.name for file in contents.plan.catalog.scored_by(entry[0].spec)]

    keys = contents.keys
    listed = contents.entries_of([*([] if keys.against in keys.stages else [keys.against]), *keys.stages])
    rows = joined(listed, lambda entry: _method(entry[0]), datasets)
    naming, names = _names(contents, rows)
    parts, notes = _methods(contents, listed)
    methods = [
        MethodAcrossData(_label(name), [parts[entry[0]] for entry in row if entry[0] in parts])
        for name, row in zip(names, rows, strict=True)
    ]
    reference = next((index for index, row in enumerate(rows) if row[0][0].stage == keys.against), None)
    grid = dataset_grid(methods, reference, contents.metric, contents.counts_trained_on)
    found = DatasetTable(methods, grid, reference, STUDY_SEEDS_HINT)
    return _section(contents, found.table(contents.title, naming), notes, rows, found)


def probe_section(contents: SectionInputs) -> Section:
    def model(entry: SeedGroup) -> str:
        labels = {name: value for name, value in entry[0].labels.items() if not name.endswith(("probe", *REPEATS))}
        return repr([entry[0].stage, labels, [parent.stage for parent in entry[0].parents]])

    def is_scored(entry: SeedGroup) -> bool:
        return all(run not in contents.runs or contents.runs[run].results for run in contents.finished(entry))

    rows = joined(contents.entries, model, lambda entry: [probe_of(entry[0])])
    naming, names = _names(contents, rows)
    methods, notes = _methods(contents, list(filter(is_scored, contents.entries)))
    models = []
    for name, row in zip(names, rows, strict=True):
        own = {probe_of(entry[0]): methods.get(entry[0]) for entry in row if contents.finished(entry)}
        runs = [run for method in own.values() if method for run in method.runs]
        models.append(ProbedModel(_label(name), own, contents.lineages.with_ancestors(runs)))
    found = ProbeTable(models, STUDY_SEEDS_HINT)
    return _section(contents, found.table(contents.title, naming), notes, rows, found)


def probe_of(cell: PlannedRun) -> str:
    return getattr(cell.spec, "probe", None) or CLEAN


def _method(cell: PlannedRun) -> Hashable:
    """What a cell does, apart from its data. Settings that a contest chose may differ within a method."""
    settings = cell.labels if cell.contests else cell.spec.changed_fields()
    own = {name: value for name, value in settings.items() if name.rpartition(".")[2] not in (*DATA_FIELDS, *REPEATS)}
    if cell.trial:  # Each data set has its own search, and its own best trial.
        own = {
            name: value for name, value in cell.labels.items() if not name.endswith(("trial", *DATA_FIELDS, *REPEATS))
        }
    parents = [parent.stage if cell.contests or cell.trial else _method(parent) for parent in cell.parents]
    return repr([cell.stage, {n: own[n] for n in own if n not in cell.chosen}, parents, cell.existing_parents])


def _names(contents: SectionInputs, rows: Sequence[Sequence[SeedGroup]]) -> tuple[list[Column], list[list[str]]]:
    """The columns that tell the rows apart, whose items are the rows' indices, and each row's cells in them."""

    def value(row: Sequence[SeedGroup], name: str) -> str:
        cells = [entry[0] for entry in row]
        if name == "parent":
            return "+".join(dict.fromkeys(parent.stage for parent in cells[0].parents))
        values = {shown(cell.value(name)) for cell in cells}
        return values.pop() if len(values) == 1 else "best" if name in cells[0].chosen else "each"

    fields = [*contents.fields([entry for row in rows for entry in row]), "parent"]
    kept = list(contents.keys.by)
    for name in fields:  # Only while it tells more rows apart.
        told = [len({tuple(value(row, one) for one in some) for row in rows}) for some in (kept, [*kept, name])]
        kept += [name] * (told[1] > told[0])
    kept = kept or ["stage"]
    names = [[value(row, name) for name in kept] for row in rows]
    columns = [Column(name, wraps=True, group=None, cell=itemgetter(place)) for place, name in enumerate(kept)]
    return [column.of(names.__getitem__) for column in columns], names


def _label(names: Sequence[str]) -> str:
    return " ".join(filter(None, names)) or "none"


def _methods(contents: SectionInputs, listed: Sequence[SeedGroup]) -> tuple[Mapping[PlannedRun, MethodRuns], list[str]]:
    try:
        return contents.methods(listed, contents.keys.decoder), []
    except InputError as error:
        return {}, [str(error)]


def _section(
    contents: SectionInputs,
    table: Table,
    notes: Sequence[str],
    rows: Sequence[Sequence[SeedGroup]],
    found: DatasetTable | ProbeTable,
) -> Section:
    kind = contents.keys.figure.kind if contents.keys.figure else None
    cells = [[cell for entry in row for cell in entry] for row in rows]
    figure = found.grid.figure(contents.title, kind, contents.caveats)
    return contents.section(replace(table, notes=[*table.notes, *notes]), cells, figure, found.conclusion)
