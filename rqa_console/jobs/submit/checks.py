"""Everything that can be found wrong with a run before it is queued.

Checking also *pins* a run's inputs: it records exactly which files, model revisions and runs the user's words mean.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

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
from engine.model.source import find_model, is_folder, is_small_model, longest_window
from engine.offline import NotDownloaded
from engine.plugins import explaining_plugin_errors
from engine.prompting.api_key import check_api_key
from engine.run_files import STARTING_MODEL_ROLE, WEIGHTS
from engine.spec import SPLITS, Lineage, Reads, Spec, stored_fields, stored_spec
from engine.spec.auto_data import ParentSettings
from engine.workload import DataSize
from rqa_console.datasets.files import data_paths, without_answers
from rqa_console.datasets.label_sets import pin_labels
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.leaving_out import Data, check_left_out, check_unseen, splits_learned_from
from rqa_console.workspace.ancestry import base_model_of, walk_ancestors
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import inference_settings_of, locate
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RECIPES_WITHOUT_WEIGHTS, DataFile, Input, ModelOrigin
from rqa_console.workspace.run_folder import RunFolder, find_run, has_no_model, weights_removed
from rqa_console.workspace.scored_on import PARTITION_FIELDS


class _CheckedFile(NamedTuple):
    """What reading a data file showed."""

    file: DataFile
    question_count: int
    has_answers: bool
    advice: str
    """What to tell a user who needs the answers that the file lacks."""
    passages_only: bool
    """Whether the file was read for its passages alone."""


class SpecChecker:
    """Checks specs, and pins what they name in `catalog`. Each file is read and each model is fetched only once.

    Inside `engine.offline.offline`, a model that is not downloaded yet is no problem. It stays unpinned and unchecked.
    """

    def __init__(self, workspace: Workspace, on_task: Callable[[str], None]) -> None:
        """`on_task` is called with a few words before each slow step."""
        self.catalog = Catalog()  # The exact version of each file, model and run that the checked specs name.
        self._workspace = workspace
        self._on_task = on_task
        self._pinned_paths: dict[Path, Path] = {}
        self._checked_files: dict[Path, _CheckedFile] = {}
        self._input_paths: dict[Input, Path] = {}  # Where each model's, run's or file's content is on disk.
        self._problem_by_check: dict[Hashable, str | None] = {}  # Each earlier check's error, or None.

    def pin_spec(self, spec: Spec, skipped_fields: Collection[str] = ()) -> list[str]:
        """Record in the catalog the exact version of the spec's data, model and other inputs. Returns any problems.

        A problem does not stop the checking, so that a study can be planned despite it. `skipped_fields` name runs that
        a study has yet to make.
        """
        problems: list[str | None] = [*self.pin_data(spec)]
        if spec.remote_host:
            problems.append(self._check_once(check_api_key))
        elif spec.model:
            model_problem = self._check_once(self._pin_model, spec.model)
            if model_problem and spec.recipe == "prompt":
                model_problem += " For a model behind an API, give --endpoint."
            problems.append(model_problem)
        for field, input_field in spec.named_inputs.items():  # Fields such as `teacher`, and what each may name.
            if field not in skipped_fields:
                problems.append(self._check_once(self._pin_named_input, input_field, getattr(spec, field)))
        if spec.augmenter and spec.augmenter.needs_wordnet:
            problems.append(self._check_once(find_wordnet))
        return [problem for problem in problems if problem]

    def pin_data(self, spec: Spec) -> list[str]:
        """Read the spec's data files and record their hashes. Returns the problems found, at most one a split."""
        problems = []
        for split, entries in spec.data.items():
            if not entries:
                continue
            # With `holdout`, the val data may be a share of the training files. Those are checked as training data.
            is_held_out = split == "val" and spec.holdout and set(entries) <= set(spec.data["train"])
            checked_as = "train" if is_held_out else split
            needs_answers = spec.needs_answers(checked_as)
            passages_only = spec.reads_passages_of(checked_as)
            problem = self._check_once(self._pin_split, entries, needs_answers, passages_only)
            if problem:
                problems.append(problem)
        return problems

    def pin_run(self, id_or_name: str) -> None:
        """Find the existing run that a study starts from, and record in the catalog which run the name means."""
        run = self._find_run_by_id_or_name(id_or_name)
        if run is None:
            raise InputError(f"There is no run {id_or_name!r} in {self._workspace.root}. `rqa ls` lists the runs.")
        self.catalog.named[Catalog.key(["run", id_or_name])] = self.pin_parent(run)

    def pin_parent(self, run: RunFolder) -> Input:
        """Record in the catalog what child runs can inherit from `run`, and return it as an input."""
        record = run.record
        if record.spec["recipe"] in RECIPES_WITHOUT_WEIGHTS:
            raise has_no_model(run.id, record.spec["recipe"])
        self.catalog.first_models[record.uuid] = base_model_of(self._workspace, run)  # The base model's name.
        self.catalog.encoders[record.uuid] = record.encoders  # Encoder passes per token, for time estimates.

        spec = stored_fields(record.spec)
        holdout_settings = {name: spec[name] for name in PARTITION_FIELDS}
        inference_settings = inference_settings_of(run)
        # A child may inherit both, and the data itself. `catalog.starts` has what can be inherited from each parent.
        settings = holdout_settings | inference_settings
        for split in SPLITS:
            settings[split] = [_absolute_data_entry(self._workspace, entry) for entry in spec.get(split, ())]
        val_hashes = [file.sha256 for file in record.data.get("val", ())]
        self.catalog.starts[record.uuid] = ParentSettings(settings, val_hashes)
        return Input("run", record.uuid, record.fingerprint, run.id)

    @explaining_plugin_errors()
    def check_inputs(self, spec: Spec, lineage: Lineage[Input], stand_ins: Mapping[str, Input] | None = None) -> None:
        """Raise an InputError unless the data, models and runs that the spec reads suit its recipe.

        Call `pin_spec` first, which looks them up. `lineage` has the run's parents or base model. A study may name runs
        that it has yet to make, by their fingerprint (a hash of what decides their result). For each of those,
        `stand_ins` has an existing input to check in its place.
        """
        spec = self.catalog.resolve(spec)
        stand_in_by_fingerprint = stand_ins or {}

        def find_named_input(input_field: Reads, field_value: str) -> Input | None:
            return stand_in_by_fingerprint.get(field_value) or self.catalog.input_named(input_field, field_value)

        inputs = spec.inputs(lineage, find_named_input)  # By role, such as "teacher".
        all_sources = list(chain(*inputs.values()))

        check_left_out(spec, self.catalog)  # `leave_out` must name one of the data sets.
        self._check_splits(spec)
        # No ancestor may have learned from the data set that is left out.
        check_unseen(spec, self.catalog, self.learned_data_of_ancestors([*lineage.starts, *all_sources]))
        spec.check_training_sets([file.name for file in self.catalog.data_of(spec).get("train", ())])

        for role, sources in inputs.items():
            for source in sources:
                is_parent_or_base_model = role == STARTING_MODEL_ROLE
                is_stand_in = not is_parent_or_base_model and source in stand_in_by_fingerprint.values()
                if is_stand_in:  # Its spec says nothing about the run that it stands in for.
                    continue
                run = find_run(self._workspace, source)
                if run:
                    spec.check_source(role, stored_spec(run.record.spec))
        for source in all_sources:
            if source.kind == "run":
                self._check_will_have_weights(source)
        with suppress(NotDownloaded):
            paths = {role: [self._path_to_check(source) for source in sources] for role, sources in inputs.items()}
            spec.check_inputs(paths)

    def learned_data_of_ancestors(self, sources: Sequence[Input]) -> Iterator[tuple[str, Data]]:
        """Yield a label and the data files that shaped the weights, for each run in `sources` and its ancestors."""

        def existing_runs(inputs: Iterable[Input]) -> list[RunFolder]:
            runs = [find_run(self._workspace, source) for source in inputs]
            return [run for run in runs if run]

        def runs_read_by(run: RunFolder) -> list[RunFolder]:
            """The run's parents, and the other runs that it read, such as a teacher."""
            return existing_runs(chain(run.record.starts, *(run.record.inputs or {}).values()))

        for ancestor in walk_ancestors(existing_runs(sources), runs_read_by):
            yield f"run {ancestor.id}", splits_learned_from(ancestor.record.spec, ancestor.record.data)

    def _check_once(self, check: Callable[..., object], *arguments: Hashable) -> str | None:
        """Call `check(*arguments)` and return the message of its InputError, if any. The result is cached."""
        key = (check, *arguments)
        if key not in self._problem_by_check:
            try:
                with suppress(NotDownloaded):
                    check(*arguments)
                self._problem_by_check[key] = None
            except InputError as error:
                self._problem_by_check[key] = str(error)
        return self._problem_by_check[key]

    def _check_splits(self, spec: Spec) -> None:
        """Refuse a `group` column that the val data lacks, and training data of which nothing would be left.

        That happens if the spec drops val and test passages from training, and every training file is also scored
        whole.
        """
        data = self.catalog.data_of(spec)
        val_profile = self.catalog.total_profile(data.get("val", []))
        # With folds or a holdout, only a part of the val files is scored. The column `group` decides which rows.
        if spec.divides_val and val_profile:
            check_group(spec.group, val_profile.columns)

        train_hashes = {file.sha256 for file in data.get("train", ())}
        wholly_scored_hashes = {file.sha256 for file in data.get("test", ())}
        if not spec.divides_val:
            wholly_scored_hashes.update(file.sha256 for file in data.get("val", ()))
        if train_hashes and spec.excludes_scored_passages and train_hashes <= wholly_scored_hashes:
            raise InputError(NOTHING_TO_TRAIN_ON, HOLD_OUT_HINT)

    def _check_will_have_weights(self, source: Input) -> None:
        """Refuse an input run unless it is done and has its weights, or is still queued or running."""
        run = find_run(self._workspace, source)
        if run is None:
            raise weights_removed(source.run or source.name)
        status = run.reconcile_status()
        if status == "done" and not run.has_weights:
            raise weights_removed(source.run or source.name)
        if status != "done" and status not in ACTIVE:
            hint = f"Finish it with `rqa resume {run.id}`"
            if run.has_weights:
                hint += f", or take its best weights so far with --model {run.path / WEIGHTS}"
            raise InputError(f"Run {run.id} is {status}. {hint}.")

    def _path_to_check(self, source: Input) -> Path:
        """The input's file or folder. A run with no weights yet gives that of its nearest ancestor that has some."""

        def first_parent_if_no_weights(ancestor: Input) -> list[Input]:
            run = find_run(self._workspace, ancestor)
            # `starts` are a run's parents or, if it has none, its base model.
            return run.record.starts[:1] if run and not run.has_weights else []

        if source not in self._input_paths:
            *_, nearest_with_weights = walk_ancestors([source], first_parent_if_no_weights)
            self._input_paths[source] = locate(self._workspace, nearest_with_weights)
        return self._input_paths[source]

    def _pin_split(self, entries: Sequence[str], needs_answers: bool, passages_only: bool) -> None:
        """Read the files of one split, and record their hashes and number of questions in the catalog.

        `entries` are the split's paths or data set names, as typed. With `passages_only`, the files need hold no
        questions.
        """
        paths = []
        for path in data_paths(self._workspace, entries):
            if path not in self._pinned_paths:  # Two splits that name one file must get the same labels.
                self._pinned_paths[path] = pin_labels(self._workspace, path)
            paths.append(self._pinned_paths[path])
        stored_entries = tuple(_stored_data_entry(self._workspace, path) for path in paths)
        files = []
        question_count = 0
        for name, path in named_files(paths).items():
            checked = self._read_file_once(name, path, passages_only)
            if needs_answers and not checked.has_answers:
                raise without_answers(path, checked.advice)
            files.append(replace(checked.file, name=name))  # Another split may know the file by another name.
            question_count += checked.question_count
        key = Catalog.key(stored_entries)
        self.catalog.files[key] = files
        self.catalog.questions[key] = question_count
        # This maps the typed entries to the form that a spec stores, which is valid from any working folder.
        self.catalog.stored_data[Catalog.key(entries)] = list(stored_entries)

    def _read_file_once(self, name: str, path: Path, passages_only: bool) -> _CheckedFile:
        """Read a data file, and record in the catalog its size and statistics such as its answers' lengths.

        The result is cached, but a file that was read for its passages only is read again once its questions are
        needed.
        """
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. A run reads its data later, so a pipe will not do.")
        earlier = self._checked_files.get(path)
        if earlier and (passages_only or not earlier.passages_only):
            return earlier

        self._on_task(f"checking {path.parent.name}/{path.name}")
        # Merely planning must not create files in a folder that is not a workspace yet.
        cache = self._workspace.cache if self._workspace.internal.is_dir() else None
        read = read_passages if passages_only else read_cached
        dataset = read(path, name, cache)
        file = DataFile(
            name,
            self._workspace.portable(path),
            sha256_of(path),
            has_unanswerable=dataset.unanswerable > 0,
            own_cut=dataset.own_cut,  # Whether rqa sampled it, so that it differs from the benchmark's.
        )
        checked = _CheckedFile(file, len(dataset.examples), dataset.labelled, dataset.advice, passages_only)
        self._checked_files[path] = checked
        self.catalog.sizes[file.sha256] = DataSize.of(dataset.examples)
        self.catalog.profiles[file.sha256] = DataProfile.of(dataset)
        return checked

    def _pin_model(self, model: str) -> Input:
        """Find or download a model, given as a folder or as NAME[@REVISION] on the Hub.

        Its revision, inference settings and size are recorded in the catalog. Returns the model as a run's input.
        """
        folder = _find_model_folder(self._workspace, model)
        stored_name = self._workspace.portable(Path(folder).expanduser()) if folder else model
        if stored_name not in self.catalog.models:
            self._on_task(f"finding {model}")
            files = find_model(folder or model)
            if folder:
                origin = ModelOrigin(stored_name, files.revision, is_folder=True)
            else:
                origin = ModelOrigin(model.partition("@")[0], files.revision, is_folder=False)
            self.catalog.models[stored_name] = origin
            self._input_paths[Input.of_model(origin)] = files.folder

            settings = ParentSettings(read_inference_config(files.folder), longest_window=longest_window(files.folder))
            # `starts` has what a run inherits from its model. `origin.name` is the name without any @REVISION.
            self.catalog.starts[stored_name] = settings
            self.catalog.starts[origin.name] = settings
            weight_files = files.folder.rglob("model*.safetensors")
            self.catalog.model_bytes[stored_name] = sum(file.stat().st_size for file in weight_files)
            if is_small_model(files.folder):
                self.catalog.small_models.append(files.revision)
        self.catalog.stored_models[model] = stored_name
        return Input.of_model(self.catalog.models[stored_name])

    def _pin_named_input(self, input_field: Reads, field_value: str) -> None:
        """Record in the catalog exactly which file, run or model a field such as `teacher` names.

        `input_field.kind` says which of those the field may name. The entry is made under the text that was typed, and
        under the run id or path that a stored spec will have in its place.
        """
        source = self._resolve_named_input(input_field, field_value)
        self.catalog.named[Catalog.key([input_field.kind, field_value])] = source
        if source.kind != "hub":
            stored_value = str(source.run or source.name)
            self.catalog.named[Catalog.key([input_field.kind, stored_value])] = source

    def _resolve_named_input(self, input_field: Reads, field_value: str) -> Input:
        """The file, run or model that the value of a field such as `teacher` means.

        `input_field.kind` says which of those the field may name. If it allows both, a run is preferred to a model.
        """
        field_label = input_field.role  # What messages call the input, such as "teacher".
        if input_field.kind == "file":
            (path,) = data_paths(self._workspace, [field_value])
            if not path.is_file():
                raise InputError(f"The {field_label} must be a regular file, and {path} is not.")
            return Input("file", self._workspace.portable(path), sha256_of(path))
        if input_field.kind in ("run", "run or model"):
            run = self._find_run_by_id_or_name(field_value)
            if run:
                return self.pin_parent(run)
        if input_field.kind == "run":
            raise InputError(
                f"{field_label} must name a run, and there is no run {field_value!r}. `rqa ls` lists them."
            )
        if input_field.kind == "run or model" and "/" not in field_value and not is_folder(field_value):
            raise InputError(
                f"The {field_label} {field_value!r} is neither a run in this workspace nor a model's name or folder."
            )
        return self._pin_model(field_value)

    def _find_run_by_id_or_name(self, id_or_name: str) -> RunFolder | None:
        """The run with this id, or the latest run with this name."""
        scan = FolderScan(self._workspace)
        scan.refresh()
        newest_first = reversed(scan.runs.values())
        for run in newest_first:
            if id_or_name in (str(run.id), run.record.name):
                return run
        return None


def _find_model_folder(workspace: Workspace, model: str) -> str | None:
    """The folder that `model` names, from the current folder or else from the workspace. None for a name on the Hub."""
    for candidate in (model, str(workspace.root / model)):
        if is_folder(candidate):
            return candidate
    return None


def _stored_data_entry(workspace: Workspace, path: Path) -> str:
    """How a spec stores a data path: relative to the workspace's data folder that holds it, if there is one."""
    for root in workspace.data_roots:
        if root in path.parents:
            return str(path.relative_to(root))
    return workspace.portable(path)


def _absolute_data_entry(workspace: Workspace, stored_entry: str) -> str:
    """A spec's stored data path in full, so that a file of that name in the current folder is not taken for it."""
    for root in (*workspace.data_roots, workspace.root):
        if (root / stored_entry).exists():
            return str(root / stored_entry)
    return stored_entry
