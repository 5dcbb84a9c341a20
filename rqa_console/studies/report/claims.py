"""A study's claims: the runs that each names, its verdict, and their tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

from engine.errors import InputError
from engine.evaluation.metric_registry import metric_named
from rqa_console.analysis.claims import ClaimTest, ClaimVerdict, weakest
from rqa_console.analysis.intervals import LEVEL
from rqa_console.analysis.lineage import Lineages
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Column, Table
from rqa_console.reports.render.terminal import VERDICT_COLUMN
from rqa_console.reports.render.text import counted
from rqa_console.reports.runs import warning_notes
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.notes import scope_notes
from rqa_console.studies.definition import ClaimKeys, RunSelector, TableKeys
from rqa_console.studies.planned_runs import SeedGroup, contests_among, entries, entry_name, matching
from rqa_console.studies.planning import Plan
from rqa_console.studies.report.section import Grader, Section, SectionInputs

MAX_PARTS = 200


class Chosen(NamedTuple):
    """An entry that a claim names."""

    entry: SeedGroup
    is_decided: bool = True
    """False while it only leads a choice that is still open."""
    is_winner: bool = False

    @property
    def name(self) -> str:
        return entry_name(self.entry).removeprefix("the mean of ").partition(" over ")[0]


class ClaimComparison(NamedTuple):
    """One of a claim's comparisons. It has a contrast once its runs are done."""

    side: Chosen
    other: Chosen
    contrast: ClaimTest | None = None
    problem: str | None = None

    @property
    def name(self) -> str:
        return f"{self.side.name} against {self.other.name}"

    @property
    def verdict(self) -> ClaimVerdict:
        return self.contrast.verdict if self.contrast else "inconclusive" if self.problem else "pending"


@dataclass(frozen=True)
class Claim:
    """A claim and what the study shows of it."""

    keys: ClaimKeys
    parts: Sequence[ClaimComparison]
    problem: str | None = None
    by_own_decoder: "Claim | None" = None
    """Where the claim names another decoder than its runs', the same test by theirs."""

    @cached_property
    def decider(self) -> ClaimComparison | None:
        """The weakest of its comparisons, once all have been made."""
        contrasts = [part.contrast for part in self.parts if part.contrast]
        is_whole = contrasts and len(contrasts) == len(self.parts)
        return next(part for part in self.parts if part.contrast is weakest(contrasts)) if is_whole else None

    @property
    def verdict(self) -> ClaimVerdict:
        if self.decider:
            return self.decider.verdict
        return "pending" if any(part.verdict == "pending" for part in self.parts) else "inconclusive"

    @cached_property
    def remarks(self) -> list[str]:
        if not self.decider or not (contrast := self.decider.contrast):
            return list(dict.fromkeys(filter(None, [self.problem, *(part.problem for part in self.parts)])))
        remarks = []
        if len(self.parts) > 1:
            held = sum(part.verdict == "supported" for part in self.parts)
            remarks.append(f"Supported in {held} of {len(self.parts)} comparisons. The weakest is {self.decider.name}.")
        remarks += [contrast.to_settle()] if self.verdict == "inconclusive" else []
        rows = [row for part in self.parts if part.contrast for row in part.contrast.comparison.rows]
        if any(row.tuned for row in rows):
            remarks.append("Weights or settings were chosen on these same questions, so their scores are optimistic.")
        own = self.by_own_decoder
        if own and own.verdict != self.verdict and own.decider and own.decider.contrast:
            decoder = own.decider.contrast.comparison.rows[0].method.first.decoder
            remarks.append(f"By the {decoder} decoder it is {own.verdict}: {own.gap}.")
        return remarks

    @property
    def gap(self) -> str:
        delta, low, high = _figures(self.decider)
        title = _title_of(self.keys.metric)
        return "" if delta is None else f"{delta:+z.2f} {title} ({low:+z.2f} to {high:+z.2f})"

    @property
    def sentence(self) -> str:
        outcome = ", ".join(filter(None, [self.verdict, self.gap]))
        return " ".join([f"{self.keys.claim.rstrip('. ')}: {outcome}.", *self.remarks])

    def as_dict(self) -> dict[str, Any]:
        def figures(part: ClaimComparison | None) -> dict[str, float | None]:
            by_metric = _figures(part)
            by_f1 = by_metric if self.keys.metric == "f1" else (None, None, None)
            names = ("delta", "delta_low", "delta_high", "delta_f1", "delta_f1_low", "delta_f1_high")
            return dict(zip(names, (*by_metric, *by_f1), strict=True))

        def described(part: ClaimComparison) -> dict[str, Any]:
            found: dict[str, Any] = {"runs": part.side.name, "against": part.other.name, "verdict": part.verdict}
            if part.contrast:
                rows = part.contrast.comparison.rows
                found["value"], found["their_value"] = (row.mean(row.metric) for row in rows)
            return found | figures(part)

        return {
            "claim": self.keys.claim,
            "metric": self.keys.metric,
            **figures(self.decider),
            "verdict": self.verdict,
            "margin": self.keys.margin,
            "remarks": self.remarks,
            "comparisons": list(map(described, self.parts)),
        }


def pairs_of(plan: Plan, keys: ClaimKeys) -> list[ClaimComparison]:
    """Raises an InputError if the claim has nothing to compare, as when `--set` has left out its runs."""
    parts = []
    for sides, others in pairwise(_chosen(plan, selection) for selection in keys.selections):
        found = [
            ClaimComparison(side, other)
            for side, other in product(sides, others)
            if side.entry[0] is not other.entry[0]
            and all(side.entry[0].value(name) == other.entry[0].value(name) for name in (*keys.per, "leave_out"))
        ]
        if not found:
            raise InputError("It names no two sets of runs that can be compared.")
        parts += found
    if len(parts) > MAX_PARTS:
        raise InputError(f"It makes {len(parts):,} comparisons, and the limit is {MAX_PARTS}. Use where, best or per.")
    return parts


def _chosen(plan: Plan, selection: RunSelector) -> list[Chosen]:
    if not (cells := matching(plan.stages[selection.source], selection.where)):
        raise InputError(f"No run of {selection.source} matches it.")
    if not selection.best:
        return [Chosen(entry) for entry in entries(cells)]
    if not all(cell.spec.val for cell in cells):
        raise InputError(f"{selection.best} has no val data to be judged on.")
    contests = contests_among(cells, [*selection.per, "leave_out"], plan.outcomes, selection.metric)
    return [Chosen(contest.leader, contest.winner is not None, len(contest.entries) > 1) for contest in contests]


def judged(plan: Plan, grade: Grader, lineages: Lineages) -> list[Claim]:
    def judge(keys: ClaimKeys, decoder: str | None) -> Claim:
        try:
            metric_named(keys.metric)
            parts = pairs_of(plan, keys)
        except InputError as error:
            return Claim(keys, [], str(error))
        # Bonferroni's rule, and not Holm's: a claim of no gain needs an interval, and a claim can be judged alone.
        tail = LEVEL / 2 / len(plan.study.definition.claims) / len(parts)
        contents = SectionInputs(
            plan, TableKeys(title="", stages=[keys.runs.source], metric=keys.metric), grade, lineages, ()
        )
        return Claim(keys, [_contrasted(contents, part, decoder, keys.margin, tail) for part in parts])

    claims = []
    for keys in plan.study.definition.claims:
        claim = judge(keys, keys.decoder)
        is_foreign = claim.decider and keys.decoder not in (None, claim.decider.side.entry[0].value("decoder"))
        claims.append(replace(claim, by_own_decoder=judge(keys, None)) if is_foreign else claim)
    return claims


def _contrasted(
    contents: SectionInputs, part: ClaimComparison, decoder: str | None, margin: float | None, tail: float
) -> ClaimComparison:
    both = part.side, part.other
    if not all(one.is_decided and contents.finished(one.entry) for one in both):
        return part
    try:
        winners = [one.entry[0] for one in both if one.is_winner]
        methods = contents.methods([one.entry for one in both], decoder, winners)
        comparison = contents.comparison([methods[one.entry[0]] for one in both], against_first=False)
        test = ClaimTest(comparison, margin, tail)
        test.verdict  # noqa: B018 - It raises here if the two cannot be compared.
        return part._replace(contrast=test)
    except InputError as error:
        return part._replace(problem=str(error))


def verdicts_section(claims: Sequence[Claim], caveats: Sequence[str]) -> Section:
    columns = [Column("Claim", wraps=True, group=None, key="numbered"), *_interval_columns(claims)]
    rows = [{"numbered": f"{number}. {claim.keys.claim}", **claim.as_dict()} for number, claim in enumerate(claims, 1)]
    notes = [f"{number}. {' '.join(claim.remarks)}" for number, claim in enumerate(claims, 1) if claim.remarks]
    contrasts = [part.contrast for claim in claims for part in claim.parts if part.contrast]
    if contrasts:
        notes += dict.fromkeys(scope_notes(contrast.comparison.matrix)[0] for contrast in contrasts)
        notes.append(
            "The intervals cover the noise of questions and seeds. They are widened so that all hold at once with 95% "
            f"confidence, for {counted(len(claims), 'claim')} and their comparisons (Bonferroni)."
        )
        compared = {run.id: run for one in contrasts for row in one.comparison.rows for run in row.runs}
        notes += warning_notes(list(compared.values()))
    table = Table.of("Claims", columns, rows, [*caveats, *notes]).without_empty_columns()
    return Section(
        table,
        [_run_of(claim.decider) for claim in claims],
        verdict=Conclusion([c.sentence for c in claims], is_list=True),
    )


def comparisons_section(claims: Sequence[Claim]) -> Section:
    title = _metric_title(claims)
    columns = [
        Column("Claim", COUNT, group=None, key="number"),
        Column("Runs", wraps=True, group=None, key="runs"),
        Column("Against", wraps=True, group=None, key="against"),
        Column(title, SCORE, key="value"),
        Column(f"Their {title}", SCORE, key="their_value"),
        *_interval_columns(claims),
    ]
    rows = [
        {"number": number, "margin": claim.keys.margin, **part}
        for number, claim in enumerate(claims, 1)
        for part in claim.as_dict()["comparisons"]
    ]
    table = Table.of("The comparisons behind the claims", columns, rows).without_empty_columns()
    return Section(table, [_run_of(part) for claim in claims for part in claim.parts])


def _interval_columns(claims: Sequence[Claim]) -> list[Column]:
    return [
        Column(f"Δ{_metric_title(claims)}", SIGNED, key="delta"),
        Column("Low", SIGNED, key="delta_low"),
        Column("High", SIGNED, key="delta_high"),
        Column("Margin", SCORE, key="margin"),
        Column(VERDICT_COLUMN, key="verdict"),
    ]


def _metric_title(claims: Sequence[Claim]) -> str:
    return " or ".join(dict.fromkeys(_title_of(claim.keys.metric) for claim in claims))


def _title_of(metric: str) -> str:
    """A plug-in's metric goes by its name, whether or not the plug-in is still loaded."""
    with suppress(InputError):
        return metric_named(metric).title
    return metric


def _figures(part: ClaimComparison | None) -> tuple[float | None, float | None, float | None]:
    return (part.contrast.estimate.delta, *part.contrast.interval) if part and part.contrast else (None, None, None)


def _run_of(part: ClaimComparison | None) -> int | None:
    return part.contrast.comparison.rows[0].runs[0].id if part and part.contrast else None
