"""A study's tables with a column for each data set, or for each probe.

A row of such a table holds several seed groups: one method on different data, or one model under different probes.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from engine.augment.probes import CLEAN
from engine.errors import InputError
from rqa_console.analysis.alignment import MethodRuns
from rqa_console.analysis.grids import MethodAcrossData, ProbedModel, dataset_grid, join_into_rows
from rqa_console.analysis.lineage import DATA_FIELDS, REPEATS
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.scores.by_dataset import DatasetTable
from rqa_console.reports.scores.notes import STUDY_SEEDS_HINT
from rqa_console.reports.scores.probe_table import ProbeTable
from rqa_console.reports.settings import format_setting
from rqa_console.studies.planned_runs import PlannedRun, SeedGroup
from rqa_console.studies.report.section import Section, SectionInputs

_GridRow = Sequence[SeedGroup]


def dataset_section(inputs: SectionInputs) -> Section:
    """A table with a row for each method and a column for each data set."""

    def dataset_names(group: SeedGroup) -> list[str]:
        return [file.name for file in inputs.plan.catalog.reported_files(group[0].spec)]

    options = inputs.options
    stages: list[str | None] = list(options.stages)
    if options.against not in stages:  # The stage that every row is compared with needs a row of its own.
        stages.insert(0, options.against)
    groups = inputs.groups_in(stages)
    # A group has the seeds and folds of one setting. A row joins the groups that run one method on different data.
    rows = join_into_rows(groups, lambda group: _method_key(group[0]), dataset_names)
    naming_columns, labels = _name_rows(inputs, rows)
    scores, error_notes = _try_load_methods(inputs, groups)

    methods = []
    for label, row in zip(labels, rows, strict=True):
        finished = [scores[group[0]] for group in row if group[0] in scores]
        methods.append(MethodAcrossData(label, finished))
    row_stages = [row[0][0].stage for row in rows]  # The first run of each row's first group.
    reference = row_stages.index(options.against) if options.against in row_stages else None
    # `counts_trained_on` says whether questions on passages that a run trained on still count.
    grid = dataset_grid(methods, reference, inputs.metric, with_trained_on=inputs.counts_trained_on)
    view = DatasetTable(methods, grid, reference, STUDY_SEEDS_HINT)
    return _make_grid_section(inputs, view, view.table(inputs.title, naming_columns), error_notes, rows)


def probe_section(inputs: SectionInputs) -> Section:
    """A table with a row for each model and a column for each probe: an edit to the examples, such as typos."""

    def has_questions(group: SeedGroup) -> bool:
        """False if the group's probe applied to no question, so that a run finished without results."""
        run_ids = inputs.finished_run_ids(group)
        return all(inputs.runs[run_id].results for run_id in run_ids if run_id in inputs.runs)

    # A group has the seeds and folds of one model under one probe. A row joins a model's groups.
    rows = join_into_rows(inputs.groups, _probed_model_key, lambda group: [probe_name(group[0])])
    naming_columns, labels = _name_rows(inputs, rows)
    scores, error_notes = _try_load_methods(inputs, [group for group in inputs.groups if has_questions(group)])

    models = []
    for label, row in zip(labels, rows, strict=True):
        by_probe = {probe_name(group[0]): scores.get(group[0]) for group in row if inputs.finished_run_ids(group)}
        runs = [run for method in by_probe.values() if method for run in method.runs]
        # The ancestors show whether the model was trained on the same edit that a probe makes.
        models.append(ProbedModel(label, by_probe, inputs.lineages.with_ancestors(runs)))
    view = ProbeTable(models, STUDY_SEEDS_HINT)
    return _make_grid_section(inputs, view, view.table(inputs.title, naming_columns), error_notes, rows)


def probe_name(planned: PlannedRun) -> str:
    """The edit to the examples that a planned run is scored under, such as `typo`, or `clean` if there is none."""
    return getattr(planned.spec, "probe", None) or CLEAN


def _probed_model_key(group: SeedGroup) -> str:
    """A key that is equal for seed groups that differ only in their probe."""
    planned = group[0]
    labels = {name: value for name, value in planned.labels.items() if not name.endswith(("probe", *REPEATS))}
    return repr([planned.stage, labels, [parent.stage for parent in planned.parents]])


def _method_key(planned: PlannedRun) -> Hashable:
    """A key that is equal for planned runs that use the same method, whatever their data, seed and fold.

    Settings that a ranking of runs or a search picked are ignored, since each data set may have its own best ones.
    """
    ignored = (*DATA_FIELDS, *REPEATS)
    depends_on_a_ranking = bool(planned.best_ofs)
    # Where settings were picked, the spec differs by data set, so only `labels` is compared: the values that vary
    # within the run's stage. A label may be a parent's, such as `parent.seed`, so names are matched by their ends.
    if planned.trial:
        settings = {name: value for name, value in planned.labels.items() if not name.endswith(("trial", *ignored))}
    else:
        all_settings = planned.labels if depends_on_a_ranking else planned.spec.changed_fields()
        settings = {name: value for name, value in all_settings.items() if name.rpartition(".")[2] not in ignored}
    settings = {name: value for name, value in settings.items() if name not in planned.chosen_labels}

    parents: list[Hashable]
    if depends_on_a_ranking or planned.trial:  # The parents may differ by data set too, so only their stages count.
        parents = [parent.stage for parent in planned.parents]
    else:
        parents = [_method_key(parent) for parent in planned.parents]
    return repr([planned.stage, settings, parents, planned.existing_parents])


def _name_rows(inputs: SectionInputs, rows: Sequence[_GridRow]) -> tuple[list[Column], list[str]]:
    """The columns that tell a table's rows apart, and a label for each row. A column gets its cell by row index."""

    def count_distinct_rows(fields: Sequence[str]) -> int:
        return len({tuple(_row_value(row, name) for name in fields) for row in rows})

    all_groups = [group for row in rows for group in row]
    fields = list(inputs.options.by)
    # Beyond the fields that the table asks for in `by`, a field is added only if it tells more rows apart.
    for name in [*inputs.naming_fields(all_groups), "parent"]:
        if count_distinct_rows([*fields, name]) > count_distinct_rows(fields):
            fields.append(name)
    fields = fields or ["stage"]

    row_values = [[_row_value(row, name) for name in fields] for row in rows]
    columns = []
    for position, name in enumerate(fields):
        column = Column(name, wraps=True, group=None, cell=itemgetter(position))
        columns.append(column.of(lambda row_index: row_values[row_index]))
    labels = [" ".join(filter(None, values)) or "none" for values in row_values]
    return columns, labels


def _row_value(row: _GridRow, field: str) -> str:
    """A row's text for a field. A row has several groups of runs, such as one for each data set.

    If their values differ, the text is "best" where a ranking or a search picked each value, or else "each".
    """
    first_run = row[0][0]
    if field == "parent":
        return "+".join(dict.fromkeys(parent.stage for parent in first_run.parents))
    values = {format_setting(group[0].value(field)) for group in row}
    if len(values) == 1:
        return values.pop()
    return "best" if field in first_run.chosen_labels else "each"


def _try_load_methods(
    inputs: SectionInputs, groups: Sequence[SeedGroup]
) -> tuple[Mapping[PlannedRun, MethodRuns], list[str]]:
    """The finished groups' scores and no notes or, if they cannot be loaded, no scores and a note that says why."""
    try:
        return inputs.load_methods(groups, inputs.options.decoder), []
    except InputError as error:
        return {}, [str(error)]


def _make_grid_section(
    inputs: SectionInputs,
    view: DatasetTable | ProbeTable,
    table: Table,
    extra_notes: Sequence[str],
    rows: Sequence[_GridRow],
) -> Section:
    """A section with `table`, and with the figure and the conclusion of the `view` that it was made from."""
    figure_kind = inputs.options.figure.kind if inputs.options.figure else None
    figure = view.grid.figure(inputs.title, figure_kind, inputs.caveats)
    row_runs = [[planned for group in row for planned in group] for row in rows]
    table = replace(table, notes=[*table.notes, *extra_notes])
    section = inputs.make_section(table, row_runs, figure, view.conclusion)
    return replace(section, answers=view.grid.scores.answers_at)
