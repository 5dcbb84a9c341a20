"""Everything that can be found wrong with a run before it is queued."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engine.augment.wordnet import find_wordnet
from engine.data.io.example_cache import read_cached
from engine.data.io.sources import named_files
from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import sha256_of
from engine.model.combination import read_combination
from engine.model.language_head import find_language_head
from engine.model.source import check_window_fits, find_model, is_folder
from engine.run_files import WEIGHTS
from engine.spec import SEVERAL_MODELS, MlmSpec, Spec, TrainingSpec
from rqa_console.datasets.files import data_paths, without_answers
from rqa_console.studies.catalog import Catalog
from rqa_console.workspace.inputs import first_model_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import DataFile, ModelOrigin
from rqa_console.workspace.run_folder import RunFolder, parent_folders, weights_removed


def _stored_name(workspace: Workspace, path: Path) -> str:
    within = (str(path.relative_to(root)) for root in workspace.data_roots if root in path.parents)
    return next(within, workspace.portable(path))


class _Checked(NamedTuple):
    file: DataFile
    questions: int
    labelled: bool


class Checker:
    """Reads each file and fetches each model once, however many specs name it, and notes them in a catalog."""

    def __init__(self, workspace: Workspace, on_task: Callable[[str], None]) -> None:
        self.catalog = Catalog()
        self._workspace, self._on_task = workspace, on_task
        self._files: dict[Path, _Checked] = {}
        self._model_folders: dict[str, Path] = {}
        self._outcomes: dict[Hashable, str | None] = {}

    def check(self, spec: Spec) -> Spec:
        """Returns the spec with its paths as they are stored: true from any folder, and after a move."""
        for problem in self.problems(spec):
            raise InputError(problem)
        return self.catalog.resolve(spec)

    def problems(self, spec: Spec, inherited_model: str | None = None) -> Iterator[str]:
        """Goes on past a problem, so that a study which cannot run yet can still be planned."""
        problems = []
        for split, entries in spec.data.items():
            needs_answers = split != "train" or not spec.reads_passages_only
            if entries and (problem := self._once(self._check_data, entries, needs_answers)):
                problems.append(problem)
                yield problem
        model = spec.model or inherited_model
        if model and (problem := self._once(self._check_model, model)):
            problems.append(problem)
            yield problem
        if spec.augmenter and spec.augmenter.needs_synonyms and (problem := self._once(find_wordnet)):
            yield problem
        if not problems:
            try:
                training_sets = self.catalog.data_of(self.catalog.resolve(spec)).get("train", ())
                spec.check_training_sets([file.name for file in training_sets])
                if model:
                    self._check_start(spec, self._model_folders[self.catalog.stored_models[model]], is_first=True)
            except InputError as error:
                yield str(error)

    def _once(self, check: Callable[..., object], *arguments: Hashable) -> str | None:
        if (key := (check, *arguments)) not in self._outcomes:
            try:
                check(*arguments)
                self._outcomes[key] = None
            except InputError as error:
                self._outcomes[key] = str(error)
        return self._outcomes[key]

    def check_parent(self, spec: Spec, parent: RunFolder) -> None:
        status = parent.settle()
        if status == "done" and not parent.has_weights:
            raise weights_removed(parent.id)
        if status != "done" and status not in ACTIVE:
            raise InputError(
                f"Run {parent.id} is {status}. Finish it with `rqa resume {parent.id}`"
                + (
                    f", or take its best weights so far with --model {parent.path / WEIGHTS}"
                    if parent.has_weights
                    else ""
                )
                + "."
            )
        made = parent.record.spec
        if made["recipe"] == "combine" and made["method"] != "average" and isinstance(spec, TrainingSpec):
            raise InputError(SEVERAL_MODELS)
        ancestor: RunFolder | None = parent
        while ancestor and not ancestor.has_weights and not ancestor.record.model:
            ancestor = parent_folders(self._workspace, ancestor.record)[0]
        if ancestor and ancestor.has_weights:
            self._check_start(spec, ancestor.path / WEIGHTS, is_first=False)
        elif ancestor and (origin := ancestor.record.model):
            name = str(self._workspace.root / origin.name) if origin.is_folder else f"{origin.name}@{origin.revision}"
            self._check_start(spec, self._model_folders[self._check_model(name)], is_first=False)
        if isinstance(spec, MlmSpec):
            find_language_head(spec.head_from, first_model_of(self._workspace, parent))

    def _check_start(self, spec: Spec, folder: Path, is_first: bool) -> None:
        check_window_fits(folder, spec.max_length)
        if isinstance(spec, TrainingSpec) and read_combination(folder):
            raise InputError(SEVERAL_MODELS)
        if isinstance(spec, MlmSpec) and is_first:
            find_language_head(spec.head_from, folder)

    def _check_data(self, entries: Sequence[str], needs_answers: bool) -> None:
        workspace = self._workspace
        paths = data_paths(workspace, entries)
        stored, files = tuple(_stored_name(workspace, path) for path in paths), named_files(paths)
        cache = workspace.cache if workspace.internal.is_dir() else None  # Planning leaves a new folder empty.
        for name, path in files.items():
            if not path.is_file():
                raise InputError(f"{path} is not a plain file, and a run must be able to read it again.")
            if path not in self._files:
                self._on_task(f"checking {path.parent.name}/{path.name}")
                dataset = read_cached(path, name, cache)
                file = DataFile(
                    name, workspace.portable(path), sha256_of(path), dataset.unanswerable > 0, dataset.own_cut
                )
                self._files[path] = _Checked(file, len(dataset.examples), dataset.labelled)
            if needs_answers and not self._files[path].labelled:
                raise without_answers(path)
        key = Catalog.key(stored)
        self.catalog.files[key] = [replace(self._files[path].file, name=name) for name, path in files.items()]
        self.catalog.questions[key] = sum(self._files[path].questions for path in files.values())
        self.catalog.stored_data[Catalog.key(entries)] = list(stored)

    def _check_model(self, typed: str) -> str:
        folder = next((path for path in (typed, str(self._workspace.root / typed)) if is_folder(path)), None)
        name = self._workspace.portable(Path(folder).expanduser()) if folder else typed
        if name not in self.catalog.models:
            self._on_task(f"finding {typed}")
            found = find_model(folder or typed)
            self._model_folders[name] = found.folder
            self.catalog.models[name] = ModelOrigin(
                name if folder else typed.partition("@")[0], found.revision, is_folder=bool(folder)
            )
            weights = found.folder.rglob("model*.safetensors")
            self.catalog.model_bytes[name] = sum(file.stat().st_size for file in weights)
        self.catalog.stored_models[typed] = name
        return name
