"""A study or a comparison as one page. `Page.save` writes it as HTML."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.lab.comparing import explain_difference
from rqa_console.lab.plotting import learning_curves, method_colours
from rqa_console.lab.reading import RunRef, find_with_seeds, lineages_of
from rqa_console.lab.studying import report_of_plan
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.runs import warning_notes
from rqa_console.workspace.run import Run, group_name

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.page import Page, PageSection
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.studies.definition import Study
    from rqa_console.studies.planning import Plan


def study_page(lab: "Lab", plan: "Plan") -> "Page":
    """A study's report as a page, with its figures, curves, example answers, provenance and commands to repeat it.

    `plan` is from `plan_study` or `wait_for_study`. The page's `save(path)` writes it as one HTML file.
    """
    from rqa_console.reports.method_curves import group_by_method
    from rqa_console.reports.page import Page, PageSection

    report = report_of_plan(lab, plan)
    study = plan.study
    # For each planned run: the id of the run whose scores count, or else of an unfinished one, or else None.
    run_ids = [planned.result or planned.run for planned in plan.runs]
    lineages = lineages_of(lab)
    runs = lineages.with_ancestors(lab.runs(ids=[run_id for run_id in run_ids if run_id]))
    sections = []
    for section in report.in_order:
        figure = section.figure or section.bars()
        sections.append(_with_examples(lab, PageSection(section.table, figure, section.verdict)))
    study_file = (Path(study.source).name, study.text)
    provenance = _provenance_tables(lab, runs)
    commands = _study_commands(study)
    curves = learning_curves(lab, group_by_method(runs, lineages), lineages, _runs_in_verdicts(sections))
    return Page(report.title, report.caveats, sections, _run_warnings(runs), provenance, commands, study_file, curves)


def _runs_in_verdicts(sections: Sequence["PageSection"]) -> list[Run]:
    """A run of each method that the sections' verdicts name."""
    return [run for section in sections for run in section.verdict.pair or ()]


def _study_commands(study: "Study") -> list[str]:
    """The shell commands that run a study again with the same overrides, and write its page."""
    from rqa_console.studies.sources import BUNDLED
    from rqa_console.workspace.field_parsing import as_typed

    source = Path(study.source)
    name_or_file = study.name if source.parent == BUNDLED.resolve() else source.name
    run_words = ["rqa", "study", "run", name_or_file]
    for field, values in study.overrides.items():
        # Each override is a list of values. A data field has one value, which is itself a list of files.
        is_data = isinstance(values[0], list)
        if is_data:  # Each file gets a --set of its own. With no files, `--set FIELD=` says that there is no data.
            for entry in values[0] or [""]:
                run_words += ["--set", f"{field}={entry}"]
        else:
            run_words += ["--set", f"{field}={','.join(as_typed(value) for value in values)}"]
    report_words = ["rqa", "study", "report", name_or_file, "-o", "report.html"]
    return [shlex.join(run_words), shlex.join(report_words)]


def comparison_page(
    lab: "Lab",
    *refs: RunRef,
    split: str | None = None,
    decoder: str | None = None,
    group_seeds: bool | None = None,
    by_dataset: bool = False,
    slices: Sequence[str] = (),
    metric: str = "f1",
    labels: Data = None,
) -> "Page":
    """A comparison as a page, with its figure, curves, example answers, provenance and the commands that repeat it.

    The page's `save(path)` writes it as one HTML file. `split`, `decoder`, `group_seeds`, `metric` and `labels` are
    as for `compare`. `by_dataset` gives a column for each data set. `slices` names columns of the data to explain a
    difference by.
    """
    from rqa_console.reports.method_curves import group_by_method
    from rqa_console.reports.page import Page, PageSection
    from rqa_console.reports.provenance import repeat_command

    lineages = lineages_of(lab)
    runs = find_with_seeds(lab, refs, lineages, exact_names=group_seeds is False)
    if by_dataset:
        table = lab.compare_by_dataset(*runs, split=split, decoder=decoder, metric=metric, labels=labels)
        sections = [PageSection(table.method_table(), table.grid.figure("", None), table.conclusion)]
        # A row of this table may join runs on different data, whose curves must not be averaged.
        groups: Sequence[Sequence[Run]] = group_by_method(runs, lineages)
    else:
        compared = lab.compare(
            *runs, split=split, decoder=decoder, group_seeds=group_seeds, metric=metric, labels=labels
        )
        sections = _comparison_sections(lab, compared, slices)
        groups = [row.runs for row in compared.comparison.rows]
    curves = learning_curves(lab, groups, lineages, _runs_in_verdicts(sections))

    runs_and_ancestors = lineages.with_ancestors(runs)
    commands = [f"{repeat_command(run)}  # run {run.id}" for run in runs_and_ancestors]
    flags = _compare_flags(split, decoder, group_seeds, by_dataset, slices, metric)
    label_entries = [] if labels is None else as_data_paths(lab.workspace, labels)
    for entry in label_entries:
        flags += ["--labels", entry]
    commands.append(shlex.join(["rqa", "compare", *(str(run.id) for run in runs), *flags, "-o", "report.html"]))

    reference_name = group_name([run.name for run in groups[0]])
    title = f"A comparison with {reference_name}" if len(runs) > 1 else runs[0].title
    provenance = [_shared_settings_table(runs), *_provenance_tables(lab, runs_and_ancestors)]
    if not label_entries:  # The example answers are shown with their stored labels.
        sections = [_with_examples(lab, section, split, decoder) for section in sections]
    return Page(title, [], sections, _run_warnings(runs_and_ancestors), provenance, commands, curves=curves)


def _comparison_sections(lab: "Lab", compared: "RunComparison", slices: Sequence[str]) -> list["PageSection"]:
    """The table of scores with its figure, and then what explains the difference that the conclusion is about."""
    from rqa_console.reports.page import PageSection
    from rqa_console.reports.scores.comparison_tables import comparison_figure
    from rqa_console.reports.scores.conclusion import Conclusion
    from rqa_console.reports.scores.why import reasons_table

    rows = compared.comparison.rows
    conclusion = compared.conclusion
    labels = [f"{row.runs[0].id} {row.method.name}" for row in rows]
    colours = method_colours(compared.lineages).colours_for([row.runs[0] for row in rows])
    figure = comparison_figure(compared.comparison, "", labels, colours)
    sections = [PageSection(compared.table(), figure, conclusion)]
    for row in rows[1:]:
        # `pair` holds a run of the first row, which is the reference, and a run of the best row.
        is_in_conclusion = conclusion.pair and conclusion.pair[1] in row.runs
        if is_in_conclusion and (slices or compared.differs_significantly(row.index)):
            explanation = explain_difference(lab, compared, row.index, slices)
            sections.append(PageSection(reasons_table(row, explanation, bool(slices)), None, Conclusion()))
    return sections


def _compare_flags(
    split: str | None,
    decoder: str | None,
    group_seeds: bool | None,
    by_dataset: bool,
    slices: Sequence[str],
    metric: str,
) -> list[str]:
    """The flags that give `rqa compare` these options. Defaults are left out."""
    flags = []
    if split:
        flags += ["--split", split]
    if decoder:
        flags += ["--decoder", decoder]
    for column in slices:
        if column:
            flags += ["--slice", column]
    if metric != "f1":
        flags += ["--metric", metric]
    if group_seeds is not None:
        flags.append("--group-seeds" if group_seeds else "--no-group-seeds")
    if by_dataset:
        flags.append("--by-dataset")
    return flags


def _with_examples(
    lab: "Lab", section: "PageSection", split: str | None = None, decoder: str | None = None
) -> "PageSection":
    """If the verdict of a page's section compares a pair of runs, add the answers on which they differ."""
    if not section.verdict.pair:
        return section
    try:
        return section._replace(diff=lab.diff(*section.verdict.pair, split=split, decoder=decoder))
    except InputError:  # The table's notes already say why the runs cannot be compared.
        return section


def _run_warnings(runs: Sequence[Run]) -> list[str]:
    """The runs' warnings, and the error of each run that has one."""
    errors = [f"{run.title} {run.status}: {run.error}" for run in runs if run.error]
    return [*warning_notes(runs), *errors]


def _provenance_tables(lab: "Lab", runs: Sequence[Run]) -> list[Table]:
    """Tables of where the runs came from, and of the notices that they gave, if any."""
    from rqa_console.reports.provenance import provenance_tables

    histories = [lab.history(run) for run in runs]
    tables = list(provenance_tables(runs, histories))
    notices = dict.fromkeys(notice for history in histories for notice in history.notices)
    if notices:
        rows = [(notice,) for notice in notices]
        tables.append(Table("What the runs noticed", [Column("Notice", wraps=True)], rows))
    return tables


def _shared_settings_table(runs: Sequence[Run]) -> Table:
    """A table of the settings that all the runs share. The table of scores shows those that differ."""
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.reports.settings import format_setting

    rows = []
    for name, value in Lineages({}).shared_settings(runs).items():
        text = format_setting(value)
        is_field = " " not in name  # Names such as "train content" stand for hashes, and are not fields.
        if text and is_field:
            rows.append((name, text))
    return Table("Settings that all these runs share", [Column("Setting"), Column("Value", wraps=True)], rows)
