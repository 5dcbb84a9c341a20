"""A study or a comparison as one page. `Page.save` writes it as HTML."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.comparing import find_with_seeds, lineages_of
from rqa_console.lab.reading import RunRef
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.runs import warning_notes
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.page import Page, PageSection
    from rqa_console.studies.planning import Plan


def study_page(lab: "Lab", plan: "Plan") -> "Page":
    from rqa_console.reports.page import Page, PageSection
    from rqa_console.studies.sources import BUNDLED
    from rqa_console.workspace.field_parsing import as_typed

    made, study, source = lab.report(plan), plan.study, Path(plan.study.source)
    ids = [run for planned in plan.runs if (run := planned.result or planned.run)]
    runs = lineages_of(lab).with_ancestors(lab.runs(ids=ids) if ids else [])
    words = ["rqa", "study", "run", study.name if source.parent == BUNDLED.resolve() else source.name]
    for field, values in study.overrides.items():
        is_data = isinstance(values[0], list)
        for value in (values[0] or [""]) if is_data else [",".join(map(as_typed, values))]:
            words += ["--set", f"{field}={value}"]
    parts = [
        _with_examples(lab, PageSection(section.table, section.figure or section.bars(), section.verdict))
        for section in made.in_order
    ]
    commands = [shlex.join(words), shlex.join(["rqa", "study", "report", words[3], "-o", "report.html"])]
    return Page(
        made.title, made.caveats, parts, _warnings(runs), _provenance(lab, runs), commands, (source.name, study.text)
    )


def comparison_page(
    lab: "Lab",
    *refs: RunRef,
    split: str | None = None,
    decoder: str | None = None,
    group_seeds: bool | None = None,
    by_dataset: bool = False,
    slices: Sequence[str] = (),
    metric: str = "f1",
) -> "Page":
    from rqa_console.reports.page import Page, PageSection
    from rqa_console.reports.provenance import repeat_command
    from rqa_console.reports.scores.comparison_tables import comparison_figure
    from rqa_console.reports.scores.conclusion import Conclusion
    from rqa_console.reports.scores.why import reasons_table

    lineages = lineages_of(lab)
    named = find_with_seeds(lab, refs, lineages, exact_names=group_seeds is False)
    if by_dataset:
        grids = lab.compare_by_dataset(*named, split=split, decoder=decoder, metric=metric)
        parts = [PageSection(grids.method_table(), grids.grid.figure("", None), grids.conclusion)]
    else:
        compared = lab.compare(*named, split=split, decoder=decoder, group_seeds=group_seeds, metric=metric)
        rows, conclusion = compared.comparison.rows, compared.conclusion
        figure = comparison_figure(compared.comparison, "", [f"{row.runs[0].id} {row.method.name}" for row in rows])
        parts = [PageSection(compared.table(), figure, conclusion)]
        for row in rows[1:]:
            if conclusion.pair and conclusion.pair[1] in row.runs and (slices or compared.differs(row.index)):
                table = reasons_table(row, lab.why(compared, row.index, slices), bool(slices))
                parts.append(PageSection(table, None, Conclusion()))
    runs = lineages.with_ancestors(named)
    flags = {
        "--split": [split],
        "--decoder": [decoder],
        "--slice": slices,
        "--metric": [metric] if metric != "f1" else [],
    }
    words = [word for flag, values in flags.items() for value in values if value for word in (flag, value)]
    if group_seeds is not None:
        words.append("--group-seeds" if group_seeds else "--no-group-seeds")
    if by_dataset:
        words.append("--by-dataset")
    commands = [f"{repeat_command(run)}  # run {run.id}" for run in runs]
    commands.append(shlex.join(["rqa", "compare", *(str(run.id) for run in named), *words, "-o", "report.html"]))
    title = f"A comparison with {named[0].name}" if len(named) > 1 else named[0].title
    provenance = [_settings(named), *_provenance(lab, runs)]
    return Page(
        title, [], [_with_examples(lab, part, split, decoder) for part in parts], _warnings(runs), provenance, commands
    )


def _with_examples(
    lab: "Lab", part: "PageSection", split: str | None = None, decoder: str | None = None
) -> "PageSection":
    with suppress(InputError):  # The table's notes say why runs cannot be compared.
        return part._replace(diff=part.verdict.pair and lab.diff(*part.verdict.pair, split=split, decoder=decoder))
    return part


def _warnings(runs: Sequence[Run]) -> list[str]:
    return [*warning_notes(runs), *(f"{run.title} {run.status}: {run.error}" for run in runs if run.error)]


def _provenance(lab: "Lab", runs: Sequence[Run]) -> list[Table]:
    from rqa_console.reports.provenance import provenance_tables

    histories = [lab.history(run) for run in runs]
    notices = dict.fromkeys((notice,) for history in histories for notice in history.notices)
    told = Table("What the runs noticed", [Column("Notice", wraps=True)], list(notices))
    return [*provenance_tables(runs, histories), *[told] * bool(notices)]


def _settings(runs: Sequence[Run]) -> Table:
    """Those that all share. The scores' table has the others."""
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.reports.settings import shown

    shared = [(name, shown(value)) for name, value in Lineages({}).shared_settings(runs).items()]
    rows = [row for row in shared if row[1] and " " not in row[0]]
    return Table("Settings that all these runs share", [Column("Setting"), Column("Value", wraps=True)], rows)
