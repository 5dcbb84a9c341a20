"""A study's report: its claims, tables and figures, from whichever runs have finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.augment.probes import CLEAN
from engine.display import Record, Shown
from engine.errors import InputError
from engine.evaluation.metric_registry import find_metric
from rqa_console.analysis.lineage import Lineages
from rqa_console.reports.runs import OWN_CUT_NOTE
from rqa_console.reports.settings import format_setting
from rqa_console.studies.definition import TableKeys
from rqa_console.studies.planned_runs import PlannedRun, seed_groups
from rqa_console.studies.planning import Plan
from rqa_console.studies.report.claim_tables import comparisons_section, verdicts_section
from rqa_console.studies.report.claims import Claim, claim_comparisons, judge_claims
from rqa_console.studies.report.grids import dataset_section, probe_name, probe_section
from rqa_console.studies.report.scores import score_section
from rqa_console.studies.report.section import ScoreLoader, Section, SectionInputs
from rqa_console.studies.report.trials import search_section

__all__ = ["Report", "Section", "incomparable", "report", "unknown_metrics"]

# By the value of a table's `columns`.
_SECTION_BUILDERS = {None: score_section, "dataset": dataset_section, "probe": probe_section}


@dataclass(frozen=True, repr=False)
class Report(Shown):
    """A study's claims, tables and figures."""

    title: str
    caveats: Sequence[str]
    """Notes on the whole study, such as that it was scaled down or is unfinished."""
    sections: Sequence[Section]
    """The tables that the study file asks for, and one for each search. The claims' tables are not among them."""
    claims: Sequence[Claim] = ()

    @cached_property
    def in_order(self) -> list[Section]:
        """Every section as it is shown: the claims' verdicts, the study's tables, and the claims' comparisons."""
        if not self.claims:
            return list(self.sections)
        sections = [verdicts_section(self.claims, self.caveats), *self.sections]
        if any(claim.comparisons for claim in self.claims):
            sections.append(comparisons_section(self.claims))
        return sections

    def as_dict(self) -> dict[str, Any]:
        """The output of `rqa study report --json`."""
        tables = [
            section.table.as_dict() | {"runs": section.runs, "verdict": section.verdict.sentences}
            for section in self.sections
        ]
        claims = [claim.as_dict() for claim in self.claims]
        return {"title": self.title, "caveats": self.caveats, "claims": claims, "tables": tables}

    def _summary(self) -> str:
        return f"{self.title}: {len(self.sections)} tables. {' '.join(self.caveats)}".strip()

    def _records(self) -> Sequence[Record]:
        tables = [section.table for section in self.sections]
        return [{"table": table.title, **record} for table in tables for record in table._records()]

    def _repr_html_(self) -> str:
        html = ""
        for section in self.in_order:
            html += section.table._repr_html_()
            if section.figure:
                html += f'<img src="{section.figure.as_uri()}">'
        return html


def report(plan: Plan, load_scores: ScoreLoader, lineages: Lineages, overlaps: Sequence[str] = ()) -> Report:
    """Build a study's report. `overlaps` are the runs' notices about questions that are in both train and val data."""
    caveats = _caveats(plan)
    caveats += [f"The {notice}." for notice in overlaps]
    missing_metrics = unknown_metrics(plan)
    for name in sorted(missing_metrics):
        caveats.append(f"The metric {name} needs its plug-in in RQA_PLUGINS. Without it, tables show F1 in its place.")

    sections = []
    for options in _tables(plan):
        shown_options = options.model_copy(update={"metric": "f1"}) if options.metric in missing_metrics else options
        build_section = _SECTION_BUILDERS[options.columns]
        sections.append(build_section(SectionInputs(plan, shown_options, load_scores, lineages, caveats)))
    for stage in plan.searches:
        options = TableKeys(title=f"Trials of {stage}", stages=[stage])
        sections.append(search_section(SectionInputs(plan, options, load_scores, lineages, caveats)))

    title = plan.study.definition.title or plan.study.name
    return Report(title, caveats, sections, judge_claims(plan, load_scores, lineages))


def unknown_metrics(plan: Plan) -> set[str]:
    """The metrics that the study's tables and claims name, but that neither rqa nor a loaded plug-in has."""
    unknown = set()
    for name in plan.study.definition.reported_metrics:
        try:
            find_metric(name)
        except InputError:
            unknown.add(name)
    return unknown


def warn_of_empty_comparisons(plan: Plan) -> list[str]:
    """A warning for each claim or table that will have nothing to compare, as far as can be told before any run."""
    warnings = []
    for claim in plan.study.definition.claims:
        try:
            claim_comparisons(plan, claim)
        except InputError as error:
            warnings.append(f"The claim {claim.claim!r} cannot be tested. {error}")

    for options in _tables(plan):
        stages = set(options.stages)
        if options.against:
            stages.add(options.against)
        rows = [group[0] for stage in stages for group in seed_groups(plan.stages[stage])]
        # A probe scores a model on edited examples, and is measured against the `clean` run on unedited ones.
        if options.columns == "probe" and CLEAN not in map(probe_name, rows):
            warnings.append(
                f"The table {options.title!r} has no run on unedited examples to compare its probes with. "
                'Add "clean" to the values of `probe`.'
            )
        # A table with no `columns` puts the scores of all its rows in one column, so they need common questions.
        if not options.columns and _share_no_scored_file(plan, rows):
            warnings.append(
                f"The rows of the table {options.title!r} are scored on different files. A row gets a ΔF1 only from a "
                'reference with the same questions. Use columns = "dataset" to show data sets side by side.'
            )
    return warnings


def _share_no_scored_file(plan: Plan, planned_runs: Sequence[PlannedRun]) -> bool:
    """Whether there is no file that all the runs are scored on. Runs that score nothing are ignored."""
    files_by_run = []
    for planned in planned_runs:
        data = plan.catalog.data_of(planned.spec)
        # A run that leaves a data set out of training is judged on that set alone, which is its test data.
        splits = ("test",) if planned.spec.leave_out else ("test", "val")
        # A file that has not been read has no hash yet.
        files = {file.sha256 or file.name for split in splits for file in data.get(split, ())}
        if files:
            files_by_run.append(files)
    return bool(files_by_run) and not set.intersection(*files_by_run)


def _tables(plan: Plan) -> list[TableKeys]:
    """The tables that the study file asks for, or else default ones.

    The defaults are one for its ordinary stages, and one for those that score models on edited examples (probes).
    """
    if plan.study.definition.tables:
        return plan.study.definition.tables
    probing_stages = [name for name, runs in plan.stages.items() if any(probe_name(run) != CLEAN for run in runs)]
    scored_stages = [
        name
        for name in plan.study.definition.stages
        if name not in probing_stages and plan.stages[name][0].spec.is_scored
    ]

    tables = []
    if scored_stages and not _trials_table_shows_all(plan, scored_stages):
        leaves_data_out = any(planned.spec.leave_out for planned in plan.statuses)
        results = TableKeys(
            title="Results",
            stages=scored_stages,
            against=scored_stages[0],
            only_best=True,
            columns="dataset" if leaves_data_out else None,
        )
        tables.append(results)
    if probing_stages:
        tables.append(TableKeys(title="Probes", stages=probing_stages, columns="probe"))
    return tables


def _trials_table_shows_all(plan: Plan, stages: Sequence[str]) -> bool:
    """Whether `stages` is one search with no test data, so that its table of trials already has every score."""
    if len(stages) != 1:
        return False
    (stage,) = stages
    return stage in plan.searches and not plan.stages[stage][0].spec.test


def _caveats(plan: Plan) -> list[str]:
    """Notes on how this study differs from the study as written: other settings, other data, or unfinished runs."""
    study = plan.study
    caveats = []
    if study.overrides:
        changes = "; ".join(
            f"{name}={','.join(map(format_setting, values))}" for name, values in study.overrides.items()
        )
        if study.changed_settings:  # The command line set more than just the data.
            caveats.append(f"Scaled down or changed ({changes}): these are not the results of the study as written.")
        else:
            caveats.append(f"These results are on other data than the study names ({changes}).")

    for dataset, published_count in study.definition.published_questions.items():
        count = plan.catalog.question_count(dataset)
        if count is not None and count != published_count:
            caveats.append(
                f"{dataset} has {count:,} questions here and had {published_count:,} for the published scores, "
                "so the two are not comparable."
            )
    # `own_cut` marks a file that rqa sampled itself, whose questions therefore differ from the benchmark's.
    if any(file.own_cut for files in plan.catalog.files.values() for file in files):
        caveats.append(OWN_CUT_NOTE)
    if not plan.is_complete:
        caveats.append(f"Unfinished: {plan.finished} of {len(plan.runs)} runs are done.")
    return caveats
