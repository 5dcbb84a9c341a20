"""A study's tables and figures, from whatever has finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.augment.probes import CLEAN
from engine.display import Record, Shown
from engine.errors import InputError
from engine.evaluation.metric_registry import metric_named
from rqa_console.analysis.lineage import Lineages
from rqa_console.reports.runs import OWN_CUT_NOTE
from rqa_console.reports.settings import shown
from rqa_console.studies.definition import TableKeys
from rqa_console.studies.planned_runs import entries
from rqa_console.studies.planning import Plan
from rqa_console.studies.report.claims import Claim, comparisons_section, judged, pairs_of, verdicts_section
from rqa_console.studies.report.grids import dataset_section, probe_of, probe_section
from rqa_console.studies.report.scores import score_section
from rqa_console.studies.report.section import Grader, Section, SectionInputs
from rqa_console.studies.report.trials import search_section

__all__ = ["Report", "Section", "incomparable", "report", "unknown_metrics"]

_SECTIONS = {None: score_section, "dataset": dataset_section, "probe": probe_section}


@dataclass(frozen=True, repr=False)
class Report(Shown):
    """A study's tables and figures."""

    title: str
    caveats: Sequence[str]
    sections: Sequence[Section]
    """The study's own tables."""
    claims: Sequence[Claim] = ()

    @cached_property
    def in_order(self) -> list[Section]:
        """All that is shown: the verdicts on the claims, the study's own tables, and what lies behind the verdicts."""
        if not self.claims:
            return list(self.sections)
        behind = [comparisons_section(self.claims)] * any(claim.parts for claim in self.claims)
        return [verdicts_section(self.claims, self.caveats), *self.sections, *behind]

    def _summary(self) -> str:
        return f"{self.title}: {len(self.sections)} tables. {' '.join(self.caveats)}".strip()

    def _records(self) -> Sequence[Record]:
        return [{"table": s.table.title, **record} for s in self.sections for record in s.table._records()]

    def _repr_html_(self) -> str:
        return "".join(
            s.table._repr_html_() + (f'<img src="{s.figure.as_uri()}">' if s.figure else "") for s in self.in_order
        )

    def as_dict(self) -> dict[str, Any]:
        tables = [
            section.table.as_dict() | {"runs": section.runs, "verdict": section.verdict.sentences}
            for section in self.sections
        ]
        claims = [claim.as_dict() for claim in self.claims]
        return {"title": self.title, "caveats": self.caveats, "claims": claims, "tables": tables}


def report(plan: Plan, grade: Grader, lineages: Lineages, overlaps: Sequence[str] = ()) -> Report:
    """`overlaps` are the runs' notices of questions that they were both trained and scored on."""
    notes = [*caveats(plan), *(f"The {notice}." for notice in overlaps)]
    unknown = unknown_metrics(plan)
    for name in sorted(unknown):
        notes.append(f"The metric {name} needs its plug-in in RQA_PLUGINS. Without it, tables show F1 in its place.")
    sections = []
    for keys in tables_of(plan):
        shown_keys = keys.model_copy(update={"metric": "f1"}) if keys.metric in unknown else keys
        sections.append(_SECTIONS[keys.columns](SectionInputs(plan, shown_keys, grade, lineages, notes)))
    for stage in plan.searches:
        sections.append(
            search_section(
                SectionInputs(plan, TableKeys(title=f"Trials of {stage}", stages=[stage]), grade, lineages, notes)
            )
        )
    return Report(plan.study.definition.title or plan.study.name, notes, sections, judged(plan, grade, lineages))


def unknown_metrics(plan: Plan) -> set[str]:
    """Those of its tables and claims that neither rqa nor a loaded plug-in has."""
    unknown = set()
    for name in plan.study.definition.reported_metrics:
        try:
            metric_named(name)
        except InputError:
            unknown.add(name)
    return unknown


def tables_of(plan: Plan) -> list[TableKeys]:
    """A study that names no table gets one of all its stages, and another for those that probe."""
    if plan.study.definition.tables:
        return plan.study.definition.tables
    probing = [name for name, cells in plan.stages.items() if any(probe_of(cell) != CLEAN for cell in cells)]
    tables = [TableKeys(title="Probes", stages=probing, columns="probe")] if probing else []
    stages = [
        name for name in plan.study.definition.stages if name not in probing and plan.stages[name][0].spec.is_scored
    ]
    is_one_search = len(stages) == 1 and stages[0] in plan.searches and not plan.stages[stages[0]][0].spec.test
    if stages and not is_one_search:
        leaves_out = any(cell.spec.leave_out for cell in plan.cells)
        tables.insert(
            0,
            TableKeys(
                title="Results",
                stages=stages,
                against=stages[0],
                only_best=True,
                columns="dataset" if leaves_out else None,
            ),
        )
    return tables


def incomparable(plan: Plan) -> list[str]:
    """What the claims and tables will not be able to compare, as far as can be told before any run."""
    found = []
    for claim in plan.study.definition.claims:
        try:
            pairs_of(plan, claim)
        except InputError as error:
            found.append(f"The claim {claim.claim!r} cannot be tested. {error}")
    for keys in tables_of(plan):
        cells = [
            entry[0] for stage in {*keys.stages, *filter(None, [keys.against])} for entry in entries(plan.stages[stage])
        ]
        if keys.columns == "probe" and CLEAN not in map(probe_of, cells):
            found.append(f'The table {keys.title!r} has no clean run to set its probes against. Add "clean" to probe.')
        scored = [
            {
                file.sha256 or file.name
                for split in ("test", "val")[: 1 if cell.spec.leave_out else 2]
                for file in plan.catalog.data_of(cell.spec).get(split, ())
            }
            for cell in cells
        ]
        if not keys.columns and any(scored) and not set.intersection(*filter(None, scored)):
            found.append(
                f"The rows of the table {keys.title!r} are scored on different files. A row gets a ΔF1 only from a "
                'reference with the same questions. columns = "dataset" sets data sets side by side.'
            )
    return found


def caveats(plan: Plan) -> list[str]:
    found = []
    if overrides := plan.study.overrides:
        changes = "; ".join(f"{key}={','.join(map(shown, values))}" for key, values in overrides.items())
        found.append(
            f"Scaled down or changed ({changes}): these are not the results of the study as written."
            if plan.study.changed_settings
            else f"On other data than the study names ({changes})."
        )
    for entry, published in plan.study.definition.published_questions.items():
        if (here := plan.catalog.questions_in(entry)) not in (None, published):
            found.append(
                f"{entry} has {here:,} questions here and had {published:,} for the published figures, "
                "so the two are not comparable."
            )
    if any(file.own_cut for files in plan.catalog.files.values() for file in files):
        found.append(OWN_CUT_NOTE)
    if not plan.is_complete:
        found.append(f"Unfinished: {plan.finished} of {len(plan.runs)} runs are done.")
    return found
