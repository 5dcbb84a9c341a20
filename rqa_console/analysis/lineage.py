"""What a run's ancestors say about it: which method it is, and which training it rests on."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from engine.spec import SPLITS, stored_spec
from rqa_console.analysis.samples import Training
from rqa_console.workspace.names import stem
from rqa_console.workspace.record import PLUGIN, Input
from rqa_console.workspace.views import Run

Settings = dict[str, Any]
PARENT = "parent."
REPEATS = ("seed", "fold")
DATA_FIELDS = (*SPLITS, "leave_out")


class Lineages:
    """Answers questions about the runs of one workspace, and remembers the answers."""

    def __init__(self, runs: Mapping[int, Run]) -> None:
        self.runs = runs
        self._training: dict[int, Training] = {}
        self._method_keys: dict[tuple[int, bool], Hashable] = {}
        self._own_settings: dict[int, Settings] = {}

    def sources(self, run: Run) -> list[Run | str]:
        """The runs that it builds on: its parents, then such as its teacher. One that is gone stands as its UUID."""
        inputs = [source for sources in (run.record.inputs or {}).values() for source in sources]
        by_uuid = {source.name: source for source in (*run.record.starts, *inputs) if source.kind == "run"}
        return [self._run_or_uuid(source, run) for source in by_uuid.values()]

    def with_ancestors(self, runs: Sequence[Run]) -> list[Run]:
        """The runs and all that they build on, oldest first."""
        found: dict[int, Run] = {}
        waiting = list(runs)
        while waiting:
            run = waiting.pop()
            if run.id not in found:
                found[run.id] = run
                waiting += [source for source in self.sources(run) if isinstance(source, Run)]
        return [found[run_id] for run_id in sorted(found)]

    def training(self, run: Run) -> Training:
        if run.id not in self._training:
            found = {run.record.fingerprint} if trains(run) else set()
            for source in self.sources(run):
                # Nothing is known of a run that is gone, so it is taken to have trained.
                found |= self.training(source) if isinstance(source, Run) else {source}
            self._training[run.id] = frozenset(found)
        return self._training[run.id]

    def method_key(self, run: Run, with_data: bool = True) -> Hashable:
        """Equal for runs that differ only in seeds and folds or, without `with_data`, also in their data."""
        if (run.id, with_data) not in self._method_keys:
            ignored = {*REPEATS, "from", *_fields_that_name_runs(run), *(() if with_data else DATA_FIELDS)}
            name = None
            if run.recipe == "score" and stem(run.name) != run.name:
                # Nothing else can say that files of predictions are samples of one system.
                name = stem(run.name)
                ignored |= {"predictions", "prediction_column", "confidence_column"}
            own = frozenset(item for item in self._settings(run).items() if item[0].split()[0] not in ignored)
            sources = [self.method_key(one, with_data) if isinstance(one, Run) else one for one in self.sources(run)]
            self._method_keys[run.id, with_data] = (own, tuple(sources), name)
        return self._method_keys[run.id, with_data]

    def settings(self, run: Run) -> Settings:
        """The fields that have an effect, its data and model by content, and its parent's under `parent.`."""
        found = dict(self._settings(run))
        parent = self.runs.get(run.parents[0]) if len(run.parents) == 1 else None
        if parent and parent.id != run.id:
            found |= {PARENT + name: value for name, value in self.settings(parent).items()}
        return found

    def shared_settings(self, runs: Sequence[Run]) -> Settings:
        first, *others = map(self.settings, runs)
        return {name: value for name, value in first.items() if all(own.get(name) == value for own in others)}

    def tokens_trained_on(self, run: Run) -> int | None:
        """An estimate for the run and all that it builds on. None if a run of rqa 0.1 is among them."""
        trained = [one for one in self.with_ancestors([run]) if trains(one)]
        workloads = [one.record.workload for one in trained]
        if not all(workloads):
            return None
        return sum(one.step * work.tokens_per_step for one, work in zip(trained, workloads, strict=True) if work)

    def _run_or_uuid(self, source: Input, reader: Run) -> Run | str:
        found = self.runs.get(source.run or 0)
        return found if found and found.id != reader.id and found.record.uuid == source.name else source.name

    def _settings(self, run: Run) -> Settings:
        if run.id not in self._own_settings:
            self._own_settings[run.id] = _own_settings(run)
        return self._own_settings[run.id]


def trains(run: Run) -> bool:
    """Whether it takes training steps, or will once it starts."""
    if run.total_steps is None:
        return "epochs" in run.spec
    return run.total_steps > 0


def _own_settings(run: Run) -> Settings:
    spec = stored_spec(run.spec)
    found = {name: _hashable(getattr(spec, name)) for name in type(spec).model_fields if spec.uses(name)}
    for name in ("checkpoint_seconds", "preset"):
        found.pop(name, None)
    record = run.record
    for split in SPLITS:
        if split in found and record.data.get(split):
            found[f"{split} content"] = tuple(file.sha256[:8] for file in record.data[split])
    if record.model:
        found["model"] = record.model.name  # The spec may have the revision in it too.
        found["model revision"] = record.model.revision[:8]
    else:
        found.pop("model", None)
    if found.get("no_answer") == "auto":  # Up to 0.2, it was stored as it is.
        abstains = any(file.has_unanswerable for files in record.data.values() for file in files)
        found["no_answer"] = "on" if abstains else "off"
        if not abstains:
            del found["no_answer_threshold"]
    inputs = record.inputs or {}
    for name, mark in spec.named_inputs.items():
        found[f"{name} revision"] = tuple(source.revision[:8] for source in inputs.get(mark.role, ()))
    if inputs.get(PLUGIN):
        found[PLUGIN] = tuple(PurePath(source.name).name for source in inputs[PLUGIN])
        found[f"{PLUGIN} revision"] = tuple(source.revision[:8] for source in inputs[PLUGIN])
    found["from"] = tuple(parent.id or parent.uuid for parent in record.parents)
    return found


def _fields_that_name_runs(run: Run) -> list[str]:
    inputs = run.record.inputs or {}
    named = stored_spec(run.spec).named_inputs
    return [name for name, mark in named.items() if any(one.kind == "run" for one in inputs.get(mark.role, ()))]


def _hashable(value: Any) -> Any:
    """A plug-in's field may hold a list or a table."""
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return str(value) if isinstance(value, dict) else value
