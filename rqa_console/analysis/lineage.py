"""What a run's ancestry determines: which method the run belongs to, and which training runs it comes from."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from engine.spec import SPLITS, Spec, stored_spec
from rqa_console.analysis.samples import Training
from rqa_console.workspace.ancestry import walk_ancestors
from rqa_console.workspace.record import PLUGIN, Input, RunRecord
from rqa_console.workspace.run import Run, strip_seed_and_fold

Settings = dict[str, Any]
"""A run's settings by name. One such as "model revision" describes the field that its first word names."""
PARENT = "parent."
REPEATS = ("seed", "fold")
"""The fields in which the runs of one method may differ."""
DATA_FIELDS = (*SPLITS, "leave_out")
_HASH_PREFIX_LENGTH = 8


class Lineages:
    """Looks up the ancestry of the runs of one workspace, and caches the results."""

    def __init__(self, runs: Mapping[int, Run]) -> None:
        self.runs = runs
        self._cached_training: dict[int, Training] = {}
        self._cached_method_keys: dict[tuple[int, bool], Hashable] = {}
        self._cached_settings: dict[int, Settings] = {}

    def sources(self, run: Run) -> list[Run | str]:
        """The runs that a run directly builds on: its parents, and then others such as its teacher.

        A run that is no longer in the workspace is given as its UUID.
        """
        inputs = [source for sources in (run.record.inputs or {}).values() for source in sources]
        parents_or_base_model = run.record.starts
        # An input that is a run has its UUID as its name. A parent may be among `inputs` too, and counts once.
        by_uuid = {source.name: source for source in (*parents_or_base_model, *inputs) if source.kind == "run"}
        return [self._run_or_uuid(source, run) for source in by_uuid.values()]

    def existing_sources(self, run: Run) -> list[Run]:
        """The runs that a run directly builds on, without those that are no longer in the workspace."""
        return [source for source in self.sources(run) if isinstance(source, Run)]

    def missing_sources(self, run: Run) -> list[str]:
        """The UUIDs of the runs that a run directly builds on, and that are no longer in the workspace."""
        return [source for source in self.sources(run) if isinstance(source, str)]

    def with_ancestors(self, runs: Sequence[Run]) -> list[Run]:
        """The runs and all that they build on, oldest first."""
        return sorted(walk_ancestors(runs, self.existing_sources, key=_run_id), key=_run_id)

    def training(self, run: Run) -> Training:
        """Identify the training behind a run: the fingerprint (a hash of settings and inputs) of each run that trained.

        Those are the run itself and its ancestors.
        """
        if run.id not in self._cached_training:
            fingerprints = set()
            for ancestor in self.with_ancestors([run]):
                if depends_on_seed(ancestor):
                    fingerprints.add(ancestor.record.fingerprint)
                # Nothing is known of a run that is gone, so it is taken to have trained, and its UUID stands in.
                fingerprints.update(self.missing_sources(ancestor))
            self._cached_training[run.id] = frozenset(fingerprints)
        return self._cached_training[run.id]

    def last_training(self, run: Run) -> set[str]:
        """The run's fingerprint if it trains, and otherwise the fingerprints of its nearest ancestors that do.

        A fingerprint is a hash of a run's settings and inputs. For an ancestor that is gone, its UUID stands in.
        """

        def sources_unless_it_trains(ancestor: Run) -> list[Run]:
            return [] if depends_on_seed(ancestor) else self.existing_sources(ancestor)

        fingerprints = set()
        for ancestor in walk_ancestors([run], sources_unless_it_trains, key=_run_id):
            if depends_on_seed(ancestor):
                fingerprints.add(ancestor.record.fingerprint)
            else:
                fingerprints.update(self.missing_sources(ancestor))
        return fingerprints

    def method_key(self, run: Run, with_data: bool = True) -> Hashable:
        """A key that is equal for runs of one method: runs that differ, as their ancestors do, only in seed and fold.

        Without `with_data`, they may also differ in their data.
        """
        if (run.id, with_data) not in self._cached_method_keys:
            self._cached_method_keys[run.id, with_data] = self._compute_method_key(run, with_data)
        return self._cached_method_keys[run.id, with_data]

    def _compute_method_key(self, run: Run, with_data: bool) -> Hashable:
        """A run's settings without its seed and fold, together with the same key of each run that it builds on."""
        ignored = set(REPEATS)  # The seed and the fold.
        # "from" holds the parents' ids. The runs that fields name count by their own keys, in `source_keys`.
        ignored.update(["from", *_fields_that_name_runs(run)])
        if not with_data:
            ignored.update(DATA_FIELDS)
        system_name = None
        name_without_seed_or_fold = strip_seed_and_fold(run.name)
        if run.recipe == "score" and name_without_seed_or_fold != run.name:
            # Such a run only grades a file of predictions, so its settings cannot tell which system made the file.
            # Runs named like llm-seed1 and llm-seed2 are taken to be one system, whichever files they read.
            system_name = name_without_seed_or_fold
            ignored |= {"predictions", "prediction_column", "confidence_column"}
        # A name's first word is its field, so ignoring "train" also ignores "train content".
        settings = frozenset(
            (name, value) for name, value in self._own_settings(run).items() if name.split()[0] not in ignored
        )
        source_keys = tuple(
            self.method_key(source, with_data) if isinstance(source, Run) else source for source in self.sources(run)
        )
        return settings, source_keys, system_name

    def settings(self, run: Run) -> Settings:
        """The run's settings, its only parent's under `parent.`, that run's under `parent.parent.`, and so on."""
        settings = {}
        for depth, ancestor in enumerate(walk_ancestors([run], self._only_parent, key=_run_id)):
            prefix = PARENT * depth  # "", "parent.", "parent.parent." and so on.
            for name, value in self._own_settings(ancestor).items():
                settings[prefix + name] = value
        return settings

    def shared_settings(self, runs: Sequence[Run]) -> Settings:
        """The settings on which all the runs agree."""
        first, *others = map(self.settings, runs)
        return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}

    def tokens_trained_on(self, run: Run) -> int | None:
        """Estimate the training tokens of the run and all its ancestors. None if rqa 0.1 queued any of them."""
        tokens = 0
        for ancestor in self.with_ancestors([run]):
            if takes_training_steps(ancestor):
                workload = ancestor.record.workload
                if workload is None:  # rqa 0.1 did not record the size of a step.
                    return None
                tokens += ancestor.step * workload.tokens_per_step
        return tokens

    def _only_parent(self, run: Run) -> list[Run]:
        """A list of the run's parent if it has exactly one and that still exists, and otherwise an empty list."""
        if len(run.parents) == 1 and run.parents[0] in self.runs:
            return [self.runs[run.parents[0]]]
        return []

    def _run_or_uuid(self, source: Input, child: Run) -> Run | str:
        """The run that one of `child`'s inputs names, or its UUID if no run of the workspace has that id and UUID."""
        uuid = source.name
        run_id = source.run  # None unless the run was in this workspace.
        run = self.runs.get(run_id or 0)
        if run and run.id != child.id and run.record.uuid == uuid:
            return run
        return uuid

    def _own_settings(self, run: Run) -> Settings:
        """The settings that affect a run's result, without those of its ancestors."""
        if run.id not in self._cached_settings:
            self._cached_settings[run.id] = _effective_settings(run.record)
        return self._cached_settings[run.id]


def takes_training_steps(run: Run) -> bool:
    """Whether the run takes training steps, or will once it starts."""
    if run.total_steps is None:
        return "epochs" in run.spec  # Its steps are not counted yet. Only recipes that train have this field.
    return run.total_steps > 0


def depends_on_seed(run: Run) -> bool:
    """Whether another seed would give the run another system: it trains, or draws the shots of a prompt."""
    return takes_training_steps(run) or (run.recipe == "prompt" and bool(run.spec.get("shots")))


def _run_id(run: Run) -> int:
    return run.id


def _effective_settings(record: RunRecord) -> Settings:
    """The fields of a run that affect its result, with hashes of its data, its model and its other inputs."""
    spec = stored_spec(record.spec)
    settings = {name: _hashable(getattr(spec, name)) for name in type(spec).model_fields if spec.uses(name)}
    # A preset acts only through the other fields that it fills in.
    for name in (*spec.operational_fields, "preset"):
        settings.pop(name, None)

    for split in SPLITS:
        if split in settings and record.data.get(split):
            settings[f"{split} content"] = tuple(file.sha256[:_HASH_PREFIX_LENGTH] for file in record.data[split])
    if record.model:
        settings["model"] = record.model.name  # The spec's value may have the revision in it too.
        settings["model revision"] = record.model.revision[:_HASH_PREFIX_LENGTH]
    else:
        settings.pop("model", None)

    # Runs made by rqa 0.2 or earlier stored "auto", and not the "on" or "off" that it came to for their data.
    if settings.get("no_answer") == "auto":
        if any(file.has_unanswerable for files in record.data.values() for file in files):
            settings["no_answer"] = "on"
        else:
            settings["no_answer"] = "off"
            del settings["no_answer_threshold"]

    # A revision is a commit or a hash, which tells two versions of a model, a run or a file apart.
    for name, inputs_of_field in _inputs_by_field(spec, record).items():
        settings[f"{name} revision"] = _short_revisions(inputs_of_field)
    inputs = record.inputs or {}
    if inputs.get(PLUGIN):
        settings[PLUGIN] = tuple(PurePath(source.name).name for source in inputs[PLUGIN])
        settings[f"{PLUGIN} revision"] = _short_revisions(inputs[PLUGIN])
    settings["from"] = tuple(parent.id or parent.uuid for parent in record.parents)
    return settings


def _short_revisions(inputs: Sequence[Input]) -> tuple[str, ...]:
    return tuple(source.revision[:_HASH_PREFIX_LENGTH] for source in inputs)


def _fields_that_name_runs(run: Run) -> list[str]:
    """The fields, such as `teacher`, whose value in this run is another run."""
    inputs_by_field = _inputs_by_field(stored_spec(run.spec), run.record)
    return [name for name, inputs in inputs_by_field.items() if any(source.kind == "run" for source in inputs)]


def _inputs_by_field(spec: Spec, record: RunRecord) -> dict[str, Sequence[Input]]:
    """For each field that names a model, a run or a file to read, such as `teacher`, what the run recorded for it."""
    # The record files its inputs by role, which is what each is used for. A field's declaration gives its role.
    inputs_by_role = record.inputs or {}
    return {name: inputs_by_role.get(declaration.role, ()) for name, declaration in spec.named_inputs.items()}


def _hashable(value: Any) -> Any:
    """A field's value in a hashable form. A plug-in's field may hold a list or a dict."""
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return str(value)
    return value
