"""Turning one point of a stage's grid into a planned run, with its complete spec, its fingerprint and its labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from engine.errors import FieldError, InputError
from engine.run_files import TEACHER
from engine.spec import Spec, parse_spec
from engine.spec.auto_data import ParentSettings
from rqa_console.analysis.lineage import REPEATS
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.completion import complete_spec
from rqa_console.studies.definition import RunSelector, Study
from rqa_console.studies.grid import GridPoint, copied_settings
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.studies.run_names import UNDECIDED
from rqa_console.studies.selection import SelectedRun, SelectorResolver
from rqa_console.workspace.record import Input


class _FingerprintedSpec(NamedTuple):
    """A complete spec with its fingerprint."""

    spec: Spec
    fingerprint: str
    resolved: Mapping[str, str]
    """The fields that rqa chose, each with the reason."""


class PlannedRunBuilder:
    """Builds the planned runs of one study, stage after stage."""

    def __init__(
        self, study: Study, catalog: Catalog, resolver: SelectorResolver, outside_parents: Sequence[Input]
    ) -> None:
        """`outside_parents` are existing runs that the stages with no `from` start from."""
        self._study = study
        self._catalog = catalog
        self._resolver = resolver
        self._outside_parents = outside_parents
        # Hashes of the settings of the earlier stages' runs, by which a later stage recognizes a duplicate. A run
        # that still waits to learn which earlier run scores best has no final settings, and is not here.
        self._decided_fingerprints: set[str] = set()
        # The runs that an entry such as `teacher = { best = "tune" }` names, by stage name and entry. Looking one up
        # adds a ranking to the study's plan, so each is looked up only once.
        self._resolved_selectors: dict[tuple[str, str], list[SelectedRun]] = {}

    def record_stage(self, runs: Iterable[PlannedRun]) -> None:
        """Remember the runs of a fully expanded stage, so that later stages can recognize duplicates of them."""
        self._decided_fingerprints.update(run.fingerprint for run in runs if not run.undecided)

    def build(self, point: GridPoint, searched: Mapping[str, Any]) -> PlannedRun:
        """The planned run for one combination of a stage's field values.

        `searched` has the values that a hyperparameter search proposes, and is empty outside a search.
        """
        starts = point.parent.starts  # All its parents: other planned runs, or runs that existed before the study.
        parents = [start for start in starts if isinstance(start, PlannedRun)]
        fields = {**point.fields, **searched}
        # `resolved` has the fields that rqa chose itself, each with the reason.
        spec, fingerprint, resolved = self._complete(point.stage_name, fields, starts)

        # A parent that cut this val data into folds has trained on all but its own fold, so the child takes that fold.
        folded_parent = _parent_with_folds_of(spec.val, parents)
        if folded_parent:
            fields = {"val": spec.val, **fields, "folds": folded_parent.spec.folds, "fold": folded_parent.spec.fold}
            spec, fingerprint, resolved = self._complete(point.stage_name, fields, starts)

        # `labels` are the values that tell this run from the others of its stage. `chosen_labels` names those of them
        # that an earlier ranking or search picked.
        labels, chosen_labels = self._labels(point, spec, searched)
        inputs = self._select_inputs(point.stage_name, fields, spec)
        # The run must wait for every ranking that picks its parent, its settings or an input such as its teacher.
        best_ofs = point.parent.best_ofs | point.settings_source.best_ofs
        for selected in inputs.values():
            best_ofs |= selected.best_ofs
        # A run's name shortens `a/bert` to `bert`, unless the sweep also has `b/bert`. The name repeats the labels of
        # the run's parents and of the run whose settings it copies, so the clashes in their sweeps count too.
        ambiguous_names = point.ambiguous_names
        for source in (*parents, point.settings_source.planned):
            if source:
                ambiguous_names |= source.ambiguous_names

        run = PlannedRun(
            stage=point.stage_name,
            fields=fields,
            labels=labels,
            spec=spec,
            fingerprint=fingerprint,
            starts=starts,
            best_ofs=best_ofs,
            chosen_labels=chosen_labels,
            reads={name: selected.planned for name, selected in inputs.items() if selected.planned},
            resolved=resolved,
            ambiguous_names=ambiguous_names,
        )
        # An input such as a teacher may await a ranking of its own, which the check for duplicates does not cover.
        if not inputs and self._is_duplicate_whoever_wins(run, point.settings_source):
            return replace(run, is_duplicate=True)
        return run

    def _labels(
        self, point: GridPoint, spec: Spec, searched_fields: Iterable[str]
    ) -> tuple[dict[str, Any], frozenset[str]]:
        """A run's labels: the values that tell it from the other runs of its stage, with its parent's first.

        Also returns the names of the labels whose values an earlier ranking of runs, or an earlier search, picked.
        """
        parent = point.parent
        source = point.settings_source
        parent_labels = parent.labels
        source_labels = source.labels
        copied = copied_settings(self._study, point.stage_name, source.planned)

        stage_labels = {name: value for name, value in source_labels.items() if name in copied}
        if "name" in point.case:
            stage_labels["case"] = point.case["name"]
        else:
            stage_labels |= {name: getattr(spec, name) for name in point.case}
        stage_labels |= {name: getattr(spec, name) for name in (*point.swept_fields, *searched_fields)}
        # If the parent or the settings' source is labelled with the data set that it leaves out, so is this run, once.
        if "leave_out" in parent_labels and spec.leave_out == parent.left_out:
            stage_labels.pop("leave_out", None)  # The parent's label already says it.
        elif "leave_out" in parent_labels or "leave_out" in source_labels:
            stage_labels["leave_out"] = spec.leave_out

        # Where both have a label such as `lr`, the parent's becomes `parent.lr`.
        inherited_names = {name: f"parent.{name}" if name in stage_labels else name for name in parent_labels}
        labels = {inherited_names[name]: value for name, value in parent_labels.items()} | stage_labels
        chosen_labels = {inherited_names[name] for name in parent.chosen_labels if name in inherited_names}
        chosen_labels |= source.chosen_labels & copied.keys()
        return labels, frozenset(chosen_labels)

    def _is_duplicate_whoever_wins(self, run: PlannedRun, settings_source: SelectedRun) -> bool:
        """Whether a run that copies the best candidate's settings will equal an earlier stage's run, whichever is best.

        Knowing this early keeps the study's number of runs from shrinking once the winner is known.
        """
        if not settings_source.best_of or not run.undecided:
            return False
        # A candidate's runs differ only in seed and fold, which are not copied, so its first run will do.
        candidates = [group[0] for group in settings_source.best_of.candidates]
        if any(other.undecided for other in (*run.parents, *candidates)):  # Their own settings await other scores.
            return False
        # Each candidate is tried as the winner, to see whether an earlier stage already has the resulting run.
        for candidate in candidates:
            fields = {**run.fields, **copied_settings(self._study, run.stage, candidate)}
            if self._complete(run.stage, fields, run.starts).fingerprint not in self._decided_fingerprints:
                return False
        return True

    def _complete(
        self, stage_name: str, fields: Mapping[str, Any], starts: Sequence[PlannedRun | Input]
    ) -> _FingerprintedSpec:
        """Fill in the spec of the run that has these fields and the parents `starts`, and compute its fingerprint.

        A fingerprint is a hash of everything that decides the run's result, by which an equal run can be reused.
        """
        parents = starts or self._outside_parents
        given = {**fields, "recipe": self._study.definition.stages[stage_name].recipe}

        # Which run `teacher = { stage = "NAME" }` means depends on this run's seed and fold, so a draft spec is parsed
        # with placeholders for such fields.
        placeholders = dict.fromkeys(self._input_selectors(stage_name, fields), UNDECIDED)
        with self._errors_with_line(stage_name, fields):
            draft = parse_spec(given | placeholders, len(parents))
        selected_inputs = self._select_inputs(stage_name, fields, draft)
        inputs = {name: selected.planned for name, selected in selected_inputs.items() if selected.planned}
        # A teacher that does not exist yet has no id to put in its field, so its fingerprint goes there. This run's
        # own fingerprint is then the same as it will be once the teacher exists.
        given |= {name: run.fingerprint for name, run in inputs.items()}

        teacher_settings = None
        for name, annotation in draft.named_inputs.items():  # The fields that name a run, a model or a file.
            if annotation.role == TEACHER:
                teacher = inputs.get(name) or self._catalog.input_named(annotation, getattr(draft, name))
                teacher_settings = self._inheritable_settings(teacher)
        with self._errors_with_line(stage_name, fields):
            parent_settings = [self._inheritable_settings(parent) for parent in parents]
            spec, resolved = complete_spec(
                given, self._catalog, parent_settings, teacher_settings, self._study.shared_train
            )

        spec = self._catalog.resolve(spec)  # Its paths now hold from any directory.
        # A parent that already exists has its fingerprint in `revision`.
        parent_fingerprints = [
            parent.fingerprint if isinstance(parent, PlannedRun) else parent.revision for parent in parents
        ]
        return _FingerprintedSpec(spec, self._catalog.fingerprint(spec, parent_fingerprints), resolved)

    def _select_inputs(self, stage_name: str, fields: Mapping[str, Any], spec: Spec) -> dict[str, SelectedRun]:
        """For each field such as `teacher = { stage = "NAME" }`, that stage's one run with `spec`'s seed and fold."""
        inputs = {}
        for name, selector in self._input_selectors(stage_name, fields).items():
            cache_key = (stage_name, repr(selector))
            if cache_key not in self._resolved_selectors:
                self._resolved_selectors[cache_key] = self._resolver.resolve(selector, stage_name, name)
            matches = [run for run in self._resolved_selectors[cache_key] if _has_same_seed_and_split(run, spec)]
            if len(matches) != 1:
                problem = (
                    f"{name} must name one run for each seed and fold, and this gives {len(matches)} runs. "
                    "Narrow it with best or where, or name a stage that combines the runs."
                )
                raise self._study.error(problem, "stages", stage_name, name)
            inputs[name] = matches[0]
        return inputs

    def _input_selectors(self, stage_name: str, fields: Mapping[str, Any]) -> dict[str, RunSelector]:
        """The `fields` that name other runs of the study, as `teacher = { stage = "NAME" }` does, with parsed values.

        Earlier stages are searched too, since such a field may have been copied with an earlier stage's settings.
        """
        if not any(type(value) is dict for value in fields.values()):  # Such a value is always a TOML table.
            return {}
        selectors = {}
        for other_name in (*self._resolver.stages, stage_name):
            stage = self._study.definition.stages[other_name]
            for name, selector in stage.input_selectors.items():
                if fields.get(name) == stage.fields[name]:
                    selectors[name] = selector
        return selectors

    def _inheritable_settings(self, source: PlannedRun | Input) -> ParentSettings:
        """The settings that a child or student can take over from a planned run, an existing run or a model."""
        if isinstance(source, PlannedRun):
            return self._catalog.parent_settings_for_spec(source.spec)
        return self._catalog.parent_settings(source.name)

    @contextmanager
    def _errors_with_line(self, stage_name: str, fields: Mapping[str, Any]) -> Iterator[None]:
        """Add the study file's line to an error in a stage's fields, unless the command line set that field."""
        try:
            yield
        except InputError as error:
            field_name = error.field if isinstance(error, FieldError) else ""
            if field_name in self._study.overrides:
                raise
            definition = self._study.definition
            if field_name in definition.defaults and field_name not in definition.stages[stage_name].fields:
                place = ["defaults"]
            else:
                place = ["stages", stage_name]
            if field_name in fields:
                place.append(field_name)
            raise self._study.error(str(error), *place) from None


def _parent_with_folds_of(val_data: Sequence[str], parents: Sequence[PlannedRun]) -> PlannedRun | None:
    """The first parent that cross-validates on any of `val_data`."""
    for parent in parents:
        if parent.spec.folds and set(parent.spec.val) & set(val_data):
            return parent
    return None


def _has_same_seed_and_split(selected: SelectedRun, spec: Spec) -> bool:
    """Whether a selected run has the spec's seed, fold and left-out data set, where its stage varies those."""
    labels = selected.labels
    return all(labels[name] == getattr(spec, name) for name in (*REPEATS, "leave_out") if name in labels)
