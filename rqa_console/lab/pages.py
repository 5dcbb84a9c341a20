"""A study or a comparison as one page. `Page.save` writes it as HTML."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.reading import RunRef
from rqa_console.lab.reports import runs_by_id
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.runs import warning_notes
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.page import Page, Part
    from rqa_console.studies.planning import Plan


def study_page(lab: "Lab", plan: "Plan") -> "Page":
    from rqa_console.reports.page import Page, Part
    from rqa_console.reports.typed import as_typed
    from rqa_console.studies.sources import BUNDLED

    made, study, source = lab.report(plan), plan.study, Path(plan.study.source)
    ids = [run for planned in plan.runs if (run := planned.result or planned.run)]
    runs = _with_ancestors(lab, lab.runs(ids=ids) if ids else [])
    words = ["rqa", "study", "run", study.name if source.parent == BUNDLED.resolve() else source.name]
    for field, values in study.overrides.items():
        is_data = isinstance(values[0], list)
        for value in (values[0] or [""]) if is_data else [",".join(map(as_typed, values))]:
            words += ["--set", f"{field}={value}"]
    parts = [
        _with_examples(lab, Part(section.table, section.figure or section.bars(), section.verdict))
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
    group_seeds: bool = False,
    by_dataset: bool = False,
    slices: Sequence[str] = (),
) -> "Page":
    from rqa_console.reports.page import Page, Part
    from rqa_console.reports.provenance import repeat_command
    from rqa_console.reports.scores.verdict import Verdict
    from rqa_console.reports.scores.why import reasons_table

    named = lab.find(refs)
    if by_dataset:
        grids = lab.compare_by_dataset(*refs, split=split, decoder=decoder)
        parts = [Part(grids.method_table(), grids.grid.figure("", None), grids.verdict)]
    else:
        compared = lab.compare(*refs, split=split, decoder=decoder, group_seeds=group_seeds)
        rows = compared.comparison.rows
        verdict = Verdict.of(compared.comparison, compared.labels)
        parts = [
            Part(
                compared.table(),
                compared.comparison.figure("", [f"{row.runs[0].id} {row.side.name}" for row in rows]),
                verdict,
            )
        ]
        for index, row in enumerate(rows):
            if verdict.pair and index and verdict.pair[1] in row.runs:
                title = f"Why {row.side.label} differs from {rows[0].side.label}"
                parts.append(
                    Part(reasons_table(title, lab.why(compared, index, slices), bool(slices)), None, Verdict())
                )
    runs = _with_ancestors(lab, named)
    flags = {"--split": [split], "--decoder": [decoder], "--slice": slices}
    words = [word for flag, values in flags.items() for value in values if value for word in (flag, value)]
    words += ["--group-seeds"] * group_seeds + ["--by-dataset"] * by_dataset
    commands = [f"{repeat_command(run)}  # run {run.id}" for run in runs]
    commands.append(shlex.join(["rqa", "compare", *(str(run.id) for run in named), *words, "-o", "report.html"]))
    title = f"A comparison with {named[0].name}" if len(named) > 1 else named[0].title
    provenance = [_settings(named), *_provenance(lab, runs)]
    return Page(
        title, [], [_with_examples(lab, part, split, decoder) for part in parts], _warnings(runs), provenance, commands
    )


def _with_examples(lab: "Lab", part: "Part", split: str | None = None, decoder: str | None = None) -> "Part":
    with suppress(InputError):  # The table's notes say why runs cannot be compared.
        return part._replace(diff=part.verdict.pair and lab.diff(*part.verdict.pair, split=split, decoder=decoder))
    return part


def _with_ancestors(lab: "Lab", runs: Sequence[Run]) -> list[Run]:
    from rqa_console.reports.scores.probe_table import lineage_of

    return sorted({run.id: run for run in lineage_of(runs, runs_by_id(lab))}.values(), key=lambda run: run.id)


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
    from rqa_console.reports.settings import settings_of, shown

    first, *others = (settings_of(run, {}) for run in runs)
    shared = [(name, shown(value)) for name, value in first.items() if all(own.get(name) == value for own in others)]
    rows = [row for row in shared if row[1] and " " not in row[0]]
    return Table("Settings that all these runs share", [Column("Setting"), Column("Value", wraps=True)], rows)
