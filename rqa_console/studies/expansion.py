"""From a study's stages to their cells, given the scores so far."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from engine.errors import FieldError, InputError
from engine.run_files import TEACHER
from engine.spec import Spec, needs_of, parse_spec, spec_class
from engine.spec.auto_data import ParentSettings
from rqa_console.analysis.lineage import REPEATS
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.completion import complete
from rqa_console.studies.definition import RunSelector, Study, as_axes
from rqa_console.studies.grid import MAX_RUNS, expand, shared_last_parts
from rqa_console.studies.planned_runs import (
    UNDECIDED,
    BestOf,
    Layout,
    PlannedRun,
    RunOutcomes,
    contests_among,
    entries,
    matching,
)
from rqa_console.studies.search import Space, extremes, starting_points
from rqa_console.studies.trials import Maker, first_possible, trials_of
from rqa_console.workspace.record import Input


class _Identified(NamedTuple):
    spec: Spec
    fingerprint: str
    resolved: Mapping[str, str]


@dataclass(frozen=True)
class _Pick:
    """A cell that a selection gave: as a parent, or for its settings."""

    cell: PlannedRun | None = None
    contest: BestOf | None = None
    per: Sequence[str] = ()
    others: Sequence["_Pick"] = ()
    """The further parents of a run that joins several."""
    run: Input | None = None
    """In place of a cell, a run that existed before the study."""
    run_label: str | None = None

    @property
    def starts(self) -> tuple[PlannedRun | Input, ...]:
        return tuple(start for pick in (self, *self.others) if (start := pick.cell or pick.run))

    @property
    def left_out(self) -> str | None:
        return next(
            (pick.cell.spec.leave_out for pick in (self, *self.others) if pick.cell and pick.cell.spec.leave_out), None
        )

    @property
    def chosen(self) -> set[str]:
        own = self.labels.keys() - {*self.per, *REPEATS} if self.contest else set()
        return own.union(self.cell.chosen if self.cell else ())

    @property
    def contests(self) -> frozenset[BestOf]:
        own = frozenset([*(self.cell.contests if self.cell else ()), *([self.contest] if self.contest else ())])
        return own.union(*(other.contests for other in self.others))

    @property
    def labels(self) -> dict[str, Any]:
        labels = dict(self.cell.labels) if self.cell else {"from": self.run_label} if self.run_label else {}
        if self.contest and self.contest.winner is None:
            labels = {name: value if name in (*self.per, *REPEATS) else UNDECIDED for name, value in labels.items()}
        # Of several parents, only what they have in common describes their child.
        return {name: value for name, value in labels.items() if all(o.labels.get(name) == value for o in self.others)}


def _joined(picks: Sequence[_Pick]) -> list[_Pick]:
    """All at once, but each fold and left-out data set apart: the others' runs have trained on its questions."""
    groups = [list(picks)]
    partings: list[Callable[[_Pick], Any]] = [lambda pick: pick.labels.get("fold"), lambda pick: pick.left_out]
    for part_of in partings:
        parts = dict.fromkeys(filter(None, map(part_of, picks))) or [None]
        groups = [[pick for pick in group if part_of(pick) in (part, None)] for group in groups for part in parts]
    groups = [group for group in groups if group]
    return [replace(group[0], others=group[1:]) for group in groups]


@dataclass
class Expansion:
    """The cells of each of a study's stages, and the contests among them."""

    study: Study
    catalog: Catalog
    outcomes: RunOutcomes = field(default_factory=dict)
    outside_parents: Sequence[Input] = ()
    """The runs that the stages with no `from` start from."""
    stages: dict[str, list[PlannedRun]] = field(init=False, default_factory=dict)
    contests: list[BestOf] = field(init=False, default_factory=list)
    searches: dict[str, list[BestOf]] = field(init=False, default_factory=dict)
    """For each stage that searches, the trials of each of its searches."""
    extreme_trials: list[PlannedRun] = field(init=False, default_factory=list)
    """A cell for each end of a searched range and each choice. They are only checked, since a trial may go there."""
    _offered: dict[tuple[str, str], list[_Pick]] = field(init=False, default_factory=dict)
    _settled: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        for name in self.study.stage_order():
            self.stages[name] = self._stage_cells(name)
            self._settled |= {cell.fingerprint for cell in self.stages[name] if not cell.undecided}

    @property
    def layout(self) -> Layout:
        return Layout(self.stages, self.contests, self.searches, self.outcomes)

    @property
    def cells(self) -> list[PlannedRun]:
        return self.layout.cells

    def _stage_cells(self, name: str) -> list[PlannedRun]:
        stage = self.study.definition.stages[name]
        parents = [pick for selection in stage.parents for pick in self._picks(selection, name, "from")] or [_Pick()]
        parents = parents if len(stage.parents) > 1 else [replace(pick, run_label=None) for pick in parents]
        parents = _joined(parents) if spec_class(stage.recipe).joins_parents else parents
        models = self._picks(stage.settings, name, "settings") if stage.settings else [_Pick()]
        grid = self._axes(name, parents[0], models[0], stage.cases[0])
        pairs = [(p, m) for p, m in product(parents, models) if len({p.left_out, m.left_out} - {None}) < 2]
        space = self.study.space_of(name)
        trials = stage.search.trials if stage.search and space else 1
        count = len(pairs) * len(stage.cases) * math.prod(map(len, grid.values())) * trials + len(self.cells)
        if count > MAX_RUNS:
            problem = f"This grid makes {count:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values."
            raise self.study.error(problem, "stages", name)
        makers: list[Maker] = []
        for (parent, model), case in product(pairs, stage.cases):
            axes = self._axes(name, parent, model, case)
            swept = [key for key, values in axes.items() if len(values) > 1]
            ambiguous_names = frozenset(part for key in swept for part in shared_last_parts(axes[key]))
            for fields in expand(axes):
                makers.append(partial(self._cell, name, parent, model, case, fields, swept, ambiguous_names))
        if not makers:
            raise self.study.error(
                "No run that it builds on leaves out the same data set.", "stages", name, "leave_out"
            )
        return self._trials(name, space, makers) if space else [make({}) for make in makers]

    def _trials(self, name: str, space: Space, makers: Sequence[Maker]) -> list[PlannedRun]:
        """Each point of the stage's grid has a search of its own. A trial has all the seeds and folds."""
        keys = self.study.definition.stages[name].search
        assert keys
        candidates = starting_points(keys, space)
        cells = first_possible(makers, candidates)
        maker_of = dict(zip(cells, makers, strict=True))
        tried = []
        for extreme in extremes(space):
            # A value is a mistake only if it is impossible whatever the other searched fields have.
            (cell,) = first_possible(makers[:1], (settings | extreme for settings in candidates))
            self.extreme_trials.append(cell)
            tried.append(cell.spec)
        if not all(cell.spec.val for cell in maker_of):
            raise self.study.error("A search needs val data to be judged on.", "stages", name, "search")
        for idle in (key for key in space if not any(spec.uses(key) for spec in (*tried, *(c.spec for c in maker_of)))):
            problem = f"{idle} has no effect without {needs_of(type(tried[0]), idle)}."
            raise self.study.error(problem, "stages", name, "search", idle)
        self.searches[name] = [
            BestOf(
                trials_of(keys, space, [maker_of[cell] for cell in entry], self.outcomes, self.catalog.repeats_trials),
                self.outcomes,
                keys.metric or "",
            )
            for entry in entries(maker_of)
        ]
        return [cell for search in self.searches[name] for trial in search.entries for cell in trial]

    def _picks(self, selection: RunSelector, stage: str, key: str) -> list[_Pick]:
        if selection.run:
            return [_Pick(run=self.catalog.run_named(selection.run), run_label=selection.run)]
        cells = matching(self.stages[selection.source], selection.where)
        if not cells:
            raise self.study.error(f"No run of {selection.source} matches this.", "stages", stage, key)
        if not selection.best:
            return [_Pick(cell) for cell in (cells if key != "settings" else [entry[0] for entry in entries(cells)])]
        if not all(cell.spec.val for cell in cells):
            raise self.study.error(f"{selection.best} has no val data to be judged on.", "stages", stage, key)
        per = [*selection.per, "leave_out"]  # Runs that leave out another data set were judged on this one.
        picks = []
        for contest in contests_among(cells, per, self.outcomes, selection.metric):
            self.contests.append(contest)
            winner = contest.winner or contest.entries[0]
            picks += [_Pick(cell, contest, per) for cell in (winner if key != "settings" else winner[:1])]
        return picks

    def _axes(self, name: str, parent: _Pick, model: _Pick, case: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
        """Later sources win: the defaults, the copied settings, the stage, its case, and the command line."""
        study, stage = self.study, self.study.definition.stages[name]
        kind = spec_class(stage.recipe)
        known = set(kind.model_fields) - kind.unused_fields - ({"model"} if parent.starts else set())
        own = as_axes(stage.model_extra or {}) | {key: [value] for key, value in case.items() if key != "name"}
        shared = {key: values for key, values in as_axes(study.definition.defaults).items() if key not in own}
        shared |= {key: list(values) for key, values in study.overrides.items()}
        for key in shared.keys() & parent.labels.keys():  # A shared grid is swept once, and children keep their value.
            if parent.cell and key in parent.cell.fields and parent.cell.fields[key] in shared[key]:
                shared[key] = [parent.cell.fields[key]]
        copied = {key: [value] for key, value in self._copied(name, model.cell).items()}
        axes: dict[str, Sequence[Any]] = {
            **own,
            **{key: values for key, values in (shared | copied).items() if key in known},
        }
        if parent.cell and parent.cell.spec.folds and parent.cell.spec.fold in axes.get("fold", ()):
            axes["fold"] = [parent.cell.spec.fold]
        if left_out := parent.left_out or model.left_out:  # It stays out, unless the stage says "none".
            wanted = axes.get("leave_out", [left_out])
            axes["leave_out"] = [one for one in wanted if str(one).lower() in (left_out.lower(), "none", "")]
        searched = study.space_of(name)
        return {key: values for key, values in axes.items() if key not in searched}

    def _copied(self, name: str, model: PlannedRun | None) -> dict[str, Any]:
        stage = self.study.definition.stages[name]
        # Settings that were chosen by cross-validation are then used on all the data.
        own = {
            *REPEATS,
            *(("folds", "val") if model and model.spec.folds else ()),
            *(stage.model_extra or ()),
            *self.study.space_of(name),
            *(key for case in stage.cases for key in case),
        }
        known = set(spec_class(stage.recipe).model_fields) - ({"model"} if stage.parents else set())
        return {key: value for key, value in (model.fields if model else {}).items() if key in known - own}

    def _cell(
        self,
        name: str,
        parent: _Pick,
        model: _Pick,
        case: Mapping[str, Any],
        fields: dict[str, Any],
        swept: list[str],
        ambiguous_names: frozenset[str],
        searched: Mapping[str, Any],
    ) -> PlannedRun:
        starts, fields, swept = parent.starts, {**fields, **searched}, [*swept, *searched]
        parents = [start for start in starts if isinstance(start, PlannedRun)]
        spec, fingerprint, resolved = self._identify(name, fields, starts)
        # Of the data that a parent cut into folds, it has trained on all but its own.
        if cut := next((p.spec for p in parents if p.spec.folds and {*p.spec.val} & {*spec.val}), None):
            fields = {"val": spec.val, **fields, "folds": cut.folds, "fold": cut.fold}
            spec, fingerprint, resolved = self._identify(name, fields, starts)
        copied = self._copied(name, model.cell)
        own = {key: value for key, value in model.labels.items() if key in copied}
        own |= {"case": case["name"]} if "name" in case else {key: getattr(spec, key) for key in case}
        own |= {key: getattr(spec, key) for key in swept}
        if "leave_out" in parent.labels and spec.leave_out == parent.left_out:
            own.pop("leave_out", None)
        elif "leave_out" in parent.labels | model.labels:
            own["leave_out"] = spec.leave_out
        renamed = {key: f"parent.{key}" if key in own else key for key in parent.labels}
        labels = {renamed[key]: value for key, value in parent.labels.items()} | own
        chosen = frozenset([*(renamed[key] for key in parent.chosen & renamed.keys()), *model.chosen & copied.keys()])
        read = self._read_by(name, fields, spec)
        contests = parent.contests.union(model.contests, *(pick.contests for pick in read.values()))
        reads = {key: pick.cell for key, pick in read.items() if pick.cell}
        inherited = [source.ambiguous_names for source in (*parents, model.cell) if source]
        cell = PlannedRun(
            name,
            fields,
            labels,
            spec,
            fingerprint,
            starts,
            contests,
            chosen=chosen,
            reads=reads,
            resolved=resolved,
            ambiguous_names=ambiguous_names.union(*inherited),
        )
        if model.contest and cell.undecided and not read and not any(parent.undecided for parent in parents):
            rivals = [entry[0] for entry in model.contest.entries]
            outcomes = (
                self._identify(name, fields | self._copied(name, rival), starts).fingerprint for rival in rivals
            )
            if not any(rival.undecided for rival in rivals) and all(outcome in self._settled for outcome in outcomes):
                return replace(cell, repeats=True)
        return cell

    def _read_by(self, name: str, fields: Mapping[str, Any], spec: Spec) -> dict[str, _Pick]:
        """For each field whose value is a selection, its one run that has the spec's seed, fold and left-out set."""
        found = {}
        for key, selection in self._selections_in(name, fields).items():
            if (name, repr(selection)) not in self._offered:
                self._offered[name, repr(selection)] = self._picks(selection, name, key)
            picks = [
                pick
                for pick in self._offered[name, repr(selection)]
                if all(pick.labels[one] == getattr(spec, one) for one in (*REPEATS, "leave_out") if one in pick.labels)
            ]
            if len(picks) != 1:
                problem = f"{key} must be one run for each seed and fold, and this gives {len(picks)}."
                raise self.study.error(f"{problem} Use best or where, or a stage that combines.", "stages", name, key)
            found[key] = picks[0]
        return found

    def _selections_in(self, name: str, fields: Mapping[str, Any]) -> dict[str, RunSelector]:
        """The stage's own, and those that came with copied settings."""
        stages = self.study.definition.stages
        earlier = [stages[one] for one in (*self.stages, name)] if dict in map(type, fields.values()) else []
        return {k: one for s in earlier for k, one in s.reads.items() if fields.get(k) == (s.model_extra or {})[k]}

    def _identify(self, name: str, fields: Mapping[str, Any], parents: Sequence[PlannedRun | Input]) -> _Identified:
        """The whole spec and the fingerprint of a stage's run that has these fields and parents."""
        parents = parents or self.outside_parents
        given = {**fields, "recipe": self.study.definition.stages[name].recipe}
        with self._placing_errors(name, fields):
            spec = parse_spec(given | dict.fromkeys(self._selections_in(name, fields), UNDECIDED), len(parents))
        read = {key: pick.cell for key, pick in self._read_by(name, fields, spec).items() if pick.cell}
        # A run that is not pinned stands for itself by its name, so a fingerprint in its place gives the same identity.
        given |= {key: cell.fingerprint for key, cell in read.items()}

        teacher = None
        for key, mark in spec.named_inputs.items():
            if mark.role == TEACHER:
                teacher = self._start(read.get(key) or self.catalog.input_named(mark, getattr(spec, key)))
        with self._placing_errors(name, fields):
            starts = list(map(self._start, parents))
            spec, resolved = complete(given, self.catalog, starts, teacher, self.study.shared_train)
        spec = self.catalog.resolve(spec)
        fingerprints = [one.fingerprint if isinstance(one, PlannedRun) else one.revision for one in parents]
        return _Identified(spec, self.catalog.fingerprint(spec, fingerprints), resolved)

    def _start(self, source: PlannedRun | Input) -> ParentSettings:
        if isinstance(source, PlannedRun):
            return self.catalog.start_of(source.spec)
        return self.catalog.start_named(source.name)

    @contextmanager
    def _placing_errors(self, name: str, fields: Mapping[str, Any]) -> Iterator[None]:
        """Give an error in a stage's fields its line in the study file."""
        try:
            yield
        except InputError as error:
            field_name = error.field if isinstance(error, FieldError) else ""
            if field_name in self.study.overrides:
                raise
            stage = self.study.definition.stages[name]
            from_defaults = field_name in self.study.definition.defaults.keys() - (stage.model_extra or {}).keys()
            place = ["defaults"] if from_defaults else ["stages", name]
            if field_name in fields:
                place.append(field_name)
            raise self.study.error(str(error), *place) from None
