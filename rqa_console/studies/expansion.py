"""From a study's stages to their cells, given the scores so far."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from engine.errors import FieldError, InputError
from engine.spec import parse_spec, spec_class
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.cells import REPEATS, UNDECIDED, Cell, Contest, entries
from rqa_console.studies.definition import Selection, Study, as_axes
from rqa_console.studies.grid import MAX_RUNS, expand


@dataclass(frozen=True)
class _Pick:
    """A cell that a selection gave: as a parent, or for its settings."""

    cell: Cell | None = None
    contest: Contest | None = None
    per: Sequence[str] = ()
    others: Sequence["_Pick"] = ()
    """The further parents of a run that joins several."""

    @property
    def cells(self) -> tuple[Cell, ...]:
        return tuple(pick.cell for pick in (self, *self.others) if pick.cell)

    @property
    def contests(self) -> frozenset[Contest]:
        own = frozenset([*(self.cell.contests if self.cell else ()), *([self.contest] if self.contest else ())])
        return own.union(*(other.contests for other in self.others))

    @property
    def labels(self) -> dict[str, Any]:
        labels = dict(self.cell.labels) if self.cell else {}
        if self.contest and self.contest.winner is None:
            labels = {name: value if name in (*self.per, *REPEATS) else UNDECIDED for name, value in labels.items()}
        # Of several parents, only what they have in common describes their child.
        return {name: value for name, value in labels.items() if all(o.labels.get(name) == value for o in self.others)}


def _joined(picks: Sequence[_Pick]) -> list[_Pick]:
    """All at once, but each fold apart: another fold's runs have trained on this one's questions."""
    folds = dict.fromkeys(fold for pick in picks if (fold := pick.labels.get("fold")))
    groups = [[pick for pick in picks if pick.labels.get("fold", fold) == fold] for fold in folds] or [list(picks)]
    return [replace(group[0], others=group[1:]) for group in groups]


@dataclass
class Expansion:
    """The cells of each of a study's stages, and the contests among them."""

    study: Study
    catalog: Catalog
    f1_by_fingerprint: Mapping[str, float] = field(default_factory=dict)
    outside_parents: Sequence[str] = ()
    """The fingerprints of runs that the stages with no `from` start from."""
    stages: dict[str, list[Cell]] = field(init=False, default_factory=dict)
    contests: list[Contest] = field(init=False, default_factory=list)
    _settled: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        for name in self.study.stage_order():
            self.stages[name] = list(self._stage_cells(name))
            self._settled |= {cell.fingerprint for cell in self.stages[name] if not cell.undecided}

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.stages.values() for cell in cells]

    def _stage_cells(self, name: str) -> Iterator[Cell]:
        stage = self.study.definition.stages[name]
        parents = [pick for selection in stage.parents for pick in self._picks(selection, name, "from")] or [_Pick()]
        parents = _joined(parents) if spec_class(stage.recipe).joins_parents else parents
        models = self._picks(stage.settings, name, "settings") if stage.settings else [_Pick()]
        grid = self._axes(name, parents[0], models[0], stage.cases[0])
        count = len(parents) * len(models) * len(stage.cases) * math.prod(map(len, grid.values())) + len(self.cells)
        if count > MAX_RUNS:
            problem = f"This grid makes {count:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values."
            raise self.study.error(problem, "stages", name)
        for parent, model, case in product(parents, models, stage.cases):
            axes = self._axes(name, parent, model, case)
            for fields in expand(axes):
                yield self._cell(name, parent, model, case, fields, [key for key in axes if len(axes[key]) > 1])

    def _picks(self, selection: Selection, stage: str, key: str) -> list[_Pick]:
        cells = [
            cell
            for cell in self.stages[selection.source]
            if all(cell.value(name) in values for name, values in selection.where.items())
        ]
        if not cells:
            raise self.study.error(f"No run of {selection.source} matches this.", "stages", stage, key)
        if not selection.best:
            return [_Pick(cell) for cell in (cells if key == "from" else [entry[0] for entry in entries(cells)])]
        if not all(cell.spec.val for cell in cells):
            raise self.study.error(f"{selection.best} has no val data to be judged on.", "stages", stage, key)
        groups: dict[str, list[Cell]] = {}
        for cell in cells:
            groups.setdefault(repr([cell.value(name) for name in selection.per]), []).append(cell)
        picks = []
        for group in groups.values():
            contest = Contest(entries(group), self.f1_by_fingerprint)
            self.contests.append(contest)
            winner = contest.winner or contest.entries[0]
            picks += [_Pick(cell, contest, selection.per) for cell in (winner if key == "from" else winner[:1])]
        return picks

    def _axes(self, name: str, parent: _Pick, model: _Pick, case: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
        """Later sources win: the defaults, the copied settings, the stage, its case, and the command line."""
        study, stage = self.study, self.study.definition.stages[name]
        known = set(spec_class(stage.recipe).model_fields) - ({"model"} if parent.cell else set())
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
        return axes

    def _copied(self, name: str, model: Cell | None) -> dict[str, Any]:
        stage = self.study.definition.stages[name]
        # Settings that were chosen by cross-validation are then used on all the data.
        own = {
            *REPEATS,
            *(("folds", "val") if model and model.spec.folds else ()),
            *(stage.model_extra or ()),
            *(key for case in stage.cases for key in case),
        }
        known = set(spec_class(stage.recipe).model_fields) - ({"model"} if stage.parents else set())
        return {key: value for key, value in (model.fields if model else {}).items() if key in known - own}

    def _cell(
        self, name: str, parent: _Pick, model: _Pick, case: Mapping[str, Any], fields: dict[str, Any], swept: list[str]
    ) -> Cell:
        parents = parent.cells
        spec, fingerprint = self._identify(name, fields, parents)
        # Of the data that a parent cut into folds, it has trained on all but its own.
        if cut := next((p.spec for p in parents if p.spec.folds and {*p.spec.val} & {*spec.val}), None):
            fields = {"val": spec.val, **fields, "folds": cut.folds, "fold": cut.fold}
            spec, fingerprint = self._identify(name, fields, parents)
        copied = self._copied(name, model.cell)
        own = {key: value for key, value in model.labels.items() if key in copied}
        own |= {"case": case["name"]} if "name" in case else {key: getattr(spec, key) for key in case}
        own |= {key: getattr(spec, key) for key in swept}
        inherited = {f"parent.{key}" if key in own else key: value for key, value in parent.labels.items()}
        cell = Cell(name, fields, inherited | own, spec, fingerprint, parents, parent.contests | model.contests)
        if model.contest and cell.undecided and not any(parent.undecided for parent in parents):
            rivals = [entry[0] for entry in model.contest.entries]
            outcomes = (self._identify(name, fields | self._copied(name, rival), parents)[1] for rival in rivals)
            if not any(rival.undecided for rival in rivals) and all(outcome in self._settled for outcome in outcomes):
                return replace(cell, repeats=True)
        return cell

    def _identify(self, name: str, fields: Mapping[str, Any], parents: Sequence[Cell]) -> tuple[Any, str]:
        starts = [parent.fingerprint for parent in parents] or self.outside_parents
        try:
            spec = parse_spec({**fields, "recipe": self.study.definition.stages[name].recipe}, len(starts))
        except InputError as error:
            field_name = error.field if isinstance(error, FieldError) else ""
            if field_name in self.study.overrides:
                raise
            stage = self.study.definition.stages[name]
            from_defaults = field_name in self.study.definition.defaults.keys() - (stage.model_extra or {}).keys()
            place = ["defaults"] if from_defaults else ["stages", name]
            raise self.study.error(str(error), *place, *[field_name] * (field_name in fields)) from None
        spec = self.catalog.resolve(spec)
        return spec, self.catalog.fingerprint(spec, starts)
