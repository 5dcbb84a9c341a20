"""Everything that can be found wrong with a run before it is queued."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from engine.augment.wordnet import find_wordnet
from engine.data.documents import check_group
from engine.data.io.example_cache import read_cached
from engine.data.io.passages import read_passages
from engine.data.io.sources import named_files
from engine.data.profile import DataProfile
from engine.data.selection import HOLD_OUT_HINT, NOTHING_TO_TRAIN_ON
from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import sha256_of
from engine.model.inference_config import read_inference_config
from engine.model.source import find_model, is_folder, longest_window
from engine.plugins import explaining_plugin_faults
from engine.run_files import START, WEIGHTS
from engine.spec import SPLITS, Lineage, Reads, Spec, stored_fields, stored_spec
from engine.spec.auto_data import ParentSettings
from engine.workload import DataSize
from rqa_console.datasets.files import data_paths, without_answers
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.leaving_out import Data, check_left_out, check_unseen, learned_from
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import first_model_of, locate, reading_settings
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import DataFile, Input, ModelOrigin
from rqa_console.workspace.run_folder import RunFolder, find_run, has_no_model, weights_removed
from rqa_console.workspace.scored_on import PARTITION_FIELDS


def _stored_name(workspace: Workspace, path: Path) -> str:
    within = (str(path.relative_to(root)) for root in workspace.data_roots if root in path.parents)
    return next(within, workspace.portable(path))


class _Checked(NamedTuple):
    file: DataFile
    questions: int
    labelled: bool
    advice: str
    for_passages: bool


class Checker:
    """Checks specs, and pins what they name in a catalog. Each file is read and each model is fetched only once."""

    def __init__(self, workspace: Workspace, on_task: Callable[[str], None]) -> None:
        self.catalog = Catalog()
        self._workspace, self._on_task = workspace, on_task
        self._files: dict[Path, _Checked] = {}
        self._paths: dict[Input, Path] = {}
        self._outcomes: dict[Hashable, str | None] = {}

    def problems(self, spec: Spec, not_yet: Collection[str] = ()) -> list[str]:
        """Pin the spec's data, model and named inputs. It goes on past a problem, so that a study can be planned.

        The fields in `not_yet` name runs that a study has still to make.
        """
        checks: list[tuple[Any, ...]] = [(self._pin_model, spec.model)] if spec.model else []
        named = ((mark, getattr(spec, field)) for field, mark in spec.named_inputs.items() if field not in not_yet)
        checks += [(self._pin_named, *one) for one in named]
        checks += [(find_wordnet,)] if spec.augmenter and spec.augmenter.needs_wordnet else []
        return self.data_problems(spec) + [problem for check in checks if (problem := self._once(*check))]

    def data_problems(self, spec: Spec) -> list[str]:
        problems = []
        for split, entries in spec.data.items():
            # Data that is held out of the training data need only be fit to train on.
            is_held_out = split == "val" and spec.holdout and set(entries) <= set(spec.data["train"])
            role = "train" if is_held_out else split
            if entries:
                problems.append(
                    self._once(self._pin_data, entries, spec.needs_answers(role), spec.reads_passages_of(role))
                )
        return [problem for problem in problems if problem]

    @explaining_plugin_faults()
    def check_inputs(self, spec: Spec, lineage: Lineage[Input], stand_ins: Mapping[str, Input] | None = None) -> None:
        """Let the recipe judge its data and inputs, once they are pinned. `stand_ins` are for runs yet to be made."""
        spec, absent = self.catalog.resolve(spec), stand_ins or {}
        inputs = spec.inputs(lineage, lambda mark, typed: absent.get(typed) or self.catalog.input_named(mark, typed))
        check_left_out(spec, self.catalog)
        self._check_data(spec)
        check_unseen(spec, self.catalog, self.influences_of([*lineage.starts, *chain(*inputs.values())]))
        spec.check_training_sets([file.name for file in self.catalog.data_of(spec).get("train", ())])
        for role, source in ((role, source) for role, sources in inputs.items() for source in sources):
            if (role == START or source not in absent.values()) and (run := find_run(self._workspace, source)):
                spec.check_source(role, stored_spec(run.record.spec))
        for source in chain(*inputs.values()):
            if source.kind == "run":
                self._check_run(source)
        spec.check_inputs({role: list(map(self._stand_in, sources)) for role, sources in inputs.items()})

    def influences_of(self, starts: Sequence[Input]) -> Iterator[tuple[str, Data]]:
        """Each run among `starts`, and each that those read, with the data that it learned from."""
        for run in filter(None, (find_run(self._workspace, source) for source in starts)):
            yield f"run {run.id}", learned_from(run.record.spec, run.record.data)
            earlier = dict.fromkeys(chain(run.record.starts, *(run.record.inputs or {}).values()))
            yield from self.influences_of([source for source in earlier if (source.run or 0) < run.id])

    def pin_run(self, typed: str) -> None:
        if not (run := self._run_named(typed)):
            raise InputError(f"There is no run {typed!r} in {self._workspace.root}. `rqa ls` lists the runs.")
        self.catalog.named[Catalog.key(["run", typed])] = self.pin_parent(run)

    def pin_parent(self, run: RunFolder) -> Input:
        """Note what the runs that build on `run` can take over from it."""
        record = run.record
        if not record.starts:
            raise has_no_model(run.id)
        self.catalog.first_models[record.uuid] = first_model_of(self._workspace, run)
        self.catalog.encoders[record.uuid] = record.encoders
        spec = stored_fields(record.spec)
        settings = {name: spec[name] for name in PARTITION_FIELDS} | reading_settings(run)
        settings |= {split: [self._path_of(entry) for entry in spec.get(split, ())] for split in SPLITS}
        self.catalog.starts[record.uuid] = ParentSettings(
            settings, [file.sha256 for file in record.data.get("val", ())]
        )
        return Input("run", record.uuid, record.fingerprint, run.id)

    def _path_of(self, stored: str) -> str:
        """A stored entry as a full path, so that a file of the same name in the current folder cannot stand in."""
        places = (root / stored for root in (*self._workspace.data_roots, self._workspace.root))
        return next((str(place) for place in places if place.exists()), stored)

    def _check_data(self, spec: Spec) -> None:
        """Refuse what is sure to fail once the run has read its files."""
        data = self.catalog.data_of(spec)
        val_profile = self.catalog.total_profile(data.get("val", []))
        if spec.divides_val and val_profile:
            check_group(spec.group, val_profile.columns)
        train = {file.sha256 for file in data.get("train", ())}
        wholly_scored = data.get("test", []) + ([] if spec.divides_val else data.get("val", []))
        if train and spec.excludes_scored_passages and train <= {file.sha256 for file in wholly_scored}:
            raise InputError(NOTHING_TO_TRAIN_ON, HOLD_OUT_HINT)

    def _once(self, check: Callable[..., object], *arguments: Hashable) -> str | None:
        if (key := (check, *arguments)) not in self._outcomes:
            try:
                check(*arguments)
                self._outcomes[key] = None
            except InputError as error:
                self._outcomes[key] = str(error)
        return self._outcomes[key]

    def _check_run(self, source: Input) -> None:
        run = find_run(self._workspace, source)
        if run is None or ((status := run.reconcile_status()) == "done" and not run.has_weights):
            raise weights_removed(source.run or source.name)
        if status != "done" and status not in ACTIVE:
            so_far = f", or take its best weights so far with --model {run.path / WEIGHTS}" * run.has_weights
            raise InputError(f"Run {run.id} is {status}. Finish it with `rqa resume {run.id}`{so_far}.")

    def _stand_in(self, source: Input) -> Path:
        """The input's folder or, for a run that has no weights yet, that of its nearest ancestor."""
        if source not in self._paths:
            run = find_run(self._workspace, source)
            pending = run and not run.has_weights
            self._paths[source] = (
                self._stand_in(run.record.starts[0]) if run and pending else locate(self._workspace, source)
            )
        return self._paths[source]

    def _pin_data(self, entries: Sequence[str], needs_answers: bool, for_passages: bool) -> None:
        workspace = self._workspace
        paths = data_paths(workspace, entries)
        stored, files = tuple(_stored_name(workspace, path) for path in paths), named_files(paths)
        cache = workspace.cache if workspace.internal.is_dir() else None  # Planning leaves a new folder empty.
        for name, path in files.items():
            if not path.is_file():
                raise InputError(f"{path} is not a plain file, and a run must be able to read it again.")
            if path not in self._files or (self._files[path].for_passages and not for_passages):
                self._on_task(f"checking {path.parent.name}/{path.name}")
                dataset = (read_passages if for_passages else read_cached)(path, name, cache)
                facts = dataset.unanswerable > 0, dataset.own_cut
                file = DataFile(name, workspace.portable(path), sha256_of(path), *facts)
                self._files[path] = _Checked(
                    file, len(dataset.examples), dataset.labelled, dataset.advice, for_passages
                )
                self.catalog.sizes[file.sha256] = DataSize.of(dataset.examples)
                self.catalog.profiles[file.sha256] = DataProfile.of(dataset)
            if needs_answers and not self._files[path].labelled:
                raise without_answers(path, self._files[path].advice)
        key = Catalog.key(stored)
        self.catalog.files[key] = [replace(self._files[path].file, name=name) for name, path in files.items()]
        self.catalog.questions[key] = sum(self._files[path].questions for path in files.values())
        self.catalog.stored_data[Catalog.key(entries)] = list(stored)

    def _pin_model(self, typed: str) -> Input:
        folder = next((path for path in (typed, str(self._workspace.root / typed)) if is_folder(path)), None)
        name = self._workspace.portable(Path(folder).expanduser()) if folder else typed
        if name not in self.catalog.models:
            self._on_task(f"finding {typed}")
            found = find_model(folder or typed)
            origin = ModelOrigin(name if folder else typed.partition("@")[0], found.revision, is_folder=bool(folder))
            self.catalog.models[name], self._paths[Input.of_model(origin)] = origin, found.folder
            start = ParentSettings(read_inference_config(found.folder), longest_window=longest_window(found.folder))
            self.catalog.starts[name] = self.catalog.starts[origin.name] = start
            weights = found.folder.rglob("model*.safetensors")
            self.catalog.model_bytes[name] = sum(file.stat().st_size for file in weights)
        self.catalog.stored_models[typed] = name
        return Input.of_model(self.catalog.models[name])

    def _pin_named(self, mark: Reads, typed: str) -> None:
        if mark.kind == "file":
            (path,) = data_paths(self._workspace, [typed])
            if not path.is_file():
                raise InputError(f"The {mark.role} must be a plain file, and {path} is not.")
            source = Input("file", self._workspace.portable(path), sha256_of(path))
        elif mark.kind.startswith("run") and (run := self._run_named(typed)):
            source = self.pin_parent(run)
        elif mark.kind == "run":
            raise InputError(f"{mark.role} must name a run, and there is no run {typed!r}. `rqa ls` lists them.")
        elif mark.kind == "run or model" and "/" not in typed and not is_folder(typed):
            raise InputError(f"The {mark.role} {typed!r} is no run in this workspace, and no model's name or folder.")
        else:
            source = self._pin_model(typed)
        for text in (typed, typed if source.kind == "hub" else str(source.run or source.name)):
            self.catalog.named[Catalog.key([mark.kind, text])] = source

    def _run_named(self, typed: str) -> RunFolder | None:
        (scan := FolderScan(self._workspace)).refresh()
        return next((run for run in reversed(scan.runs.values()) if typed in (str(run.id), run.record.name)), None)
