"""The files and models that specs name, pinned by content, and the fingerprints that follow from them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from engine.data.profile import DataProfile
from engine.errors import InputError
from engine.spec import SPLITS, ReaderSpec, Reads, Spec, plugins_of
from engine.spec.auto_data import ParentSettings
from engine.workload import DataSize, Workload
from rqa_console.workspace.record import DataFile, Input, ModelOrigin

# These fields are left out of a fingerprint's `fields`. They say where things are, how often to save, or where other
# fields got their values. The recipe, the model and the data enter the fingerprint separately, by content.
_NOT_FINGERPRINTED = ("recipe", "model", "preset", *SPLITS)
_FINGERPRINT_LENGTH = 32


@dataclass
class Catalog:
    """What is known about the data files, models and runs that some specs name.

    To *pin* one is to record its content's hash or its revision here. Whatever is not pinned is identified by its name
    alone, so that a study can be planned without its files. A *data entry* is one item of `train`, `val` or `test`: a
    file, a folder or a data set's name. The fields are stored under their names in a study's snapshot.
    """

    files: dict[str, list[DataFile]] = field(default_factory=dict)
    """The files that a split's stored entries name, by the `key` of those entries."""
    models: dict[str, ModelOrigin] = field(default_factory=dict)
    """Each pinned model, by its stored name."""
    stored_data: dict[str, list[str]] = field(default_factory=dict)
    """The stored form of typed entries, by their `key`. Stored entries are valid from any working directory."""
    stored_models: dict[str, str] = field(default_factory=dict)
    """The stored form of each typed model name."""
    questions: dict[str, int] = field(default_factory=dict)
    """The number of questions in a split's stored entries, by their `key`."""
    model_bytes: dict[str, int] = field(default_factory=dict)
    """The size of each model's weights."""
    small_models: list[str] = field(default_factory=list)
    """The revisions of the models that are small enough to share a CPU or GPU with other runs."""
    named: dict[str, Input] = field(default_factory=dict)
    """The inputs that `Reads` fields such as `teacher` name, by the `key` of their kind and typed or stored text."""

    sizes: dict[str, DataSize] = field(default_factory=dict)
    """Each data file's size for time estimates, by its hash."""
    first_models: dict[str, str] = field(default_factory=dict)
    """The name of the base model of each existing parent run, by the run's UUID."""
    encoders: dict[str, int] = field(default_factory=dict)
    """The number of encoder passes per token of each existing parent run, by the run's UUID."""
    profiles: dict[str, DataProfile] = field(default_factory=dict)
    """Each data file's profile, by its hash."""
    starts: dict[str, ParentSettings] = field(default_factory=dict)
    """The settings that a child can inherit, by its parent run's UUID or its model's name."""
    has_previous_defaults: bool = False
    """Set for a study that rqa 0.2 started. It keeps that release's defaults, so that it still finds its runs."""
    repeats_trials: bool = False
    """Set for a study that rqa 0.3 or earlier started. Its searches keep repeated trials, to still find their runs."""
    outdated_fingerprints: list[str] = field(default_factory=list)
    """The fingerprints of runs whose data an earlier release read or scored differently. No new run gets one."""

    @staticmethod
    def key(entries: Sequence[str]) -> str:
        """A list of texts as one string, since the keys of stored JSON must be strings."""
        return json.dumps(list(entries))

    def resolve(self, spec: Spec) -> Spec:
        """The spec with its paths in stored form, which holds from any directory and after the workspace has moved."""
        stored: dict[str, Any] = {}
        for split, entries in spec.data.items():
            if entries:
                stored[split] = tuple(self._stored_entries(entries))
        for name, mark in spec.named_inputs.items():  # Fields such as `teacher`, which name a run, a model or a file.
            source = self.input_named(mark, getattr(spec, name))
            if source.kind != "hub":  # A run is stored as its id, and a file or folder as its path.
                stored[name] = str(source.run or source.name)
        if not spec.remote_host:
            stored["model"] = self.stored_models.get(spec.model or "", spec.model)
        return spec.model_copy(update=stored)

    # Models and runs

    def input_named(self, mark: Reads, typed: str) -> Input:
        """The run, model or file that a field such as `teacher` names with the text `typed`.

        `mark` is the field's annotation, whose `kind` says which of those it may name.
        A name that has not been looked up counts as a Hub model.
        """
        return self.named.get(self.key([mark.kind, typed]), Input("hub", typed, typed))

    def run_named(self, name: str) -> Input:
        """The existing run that a study names with `from = { run = NAME }`."""
        return self.named.get(self.key(["run", name]), Input("run", name, name))

    def model_of(self, spec: Spec) -> ModelOrigin | None:
        """The name and revision of the spec's model, or None if the spec names no model."""
        if not spec.model:
            return None
        only_the_name = ModelOrigin(spec.model, spec.model, is_folder=False)
        return only_the_name if spec.remote_host else self.models.get(spec.model, only_the_name)

    def parent_settings(self, name: str) -> ParentSettings:
        """The settings that a child can inherit from the run with this UUID, or from the model with this name."""
        return self.starts.get(name, ParentSettings({}))

    def parent_settings_for_spec(self, spec: Spec) -> ParentSettings:
        """The settings that a child can inherit from a run of this spec, which need not exist yet."""
        return ParentSettings(vars(spec), self.file_hashes(spec.val))

    # Data

    def file_hashes(self, entries: Sequence[str]) -> list[str]:
        """The hashes of the files that some paths or data set names stand for. A file not yet read gives its name."""
        return [file.sha256 or file.name for file in self._files(self._stored_entries(entries))]

    def data_profile(self, entries: Sequence[str]) -> DataProfile | None:
        """The combined statistics of the files that some paths or data set names stand for, if all have been read."""
        return self.total_profile(self._files(self._stored_entries(entries)))

    def total_profile(self, files: Sequence[DataFile]) -> DataProfile | None:
        """The combined statistics of some data files. None if there are none, or if one has not been read."""
        hashes = tuple(dict.fromkeys(file.sha256 for file in files))
        if not hashes or not all(sha256 in self.profiles for sha256 in hashes):
            return None
        if len(hashes) == 1:
            return self.profiles[hashes[0]]
        return DataProfile.total([self.profiles[sha256] for sha256 in hashes])

    def question_count(self, entry: str) -> int | None:
        """The number of questions in a file, folder or data set. None unless it was read as a split's only data."""
        # Counts are kept for a split's whole list of entries, in the form in which their paths are stored.
        stored_entries = self.stored_data.get(self.key([entry]), [])
        return self.questions.get(self.key(stored_entries))

    def named_files(self, spec: Spec) -> dict[str, list[DataFile]]:
        """All the files that each split names, before `leave_out` removes any. The spec must come from `resolve`."""
        return {split: self._files(entries) for split, entries in spec.data.items() if entries}

    def data_of(self, spec: Spec) -> dict[str, list[DataFile]]:
        """The files that a run of this spec reads, for each split that has any.

        With `leave_out`, the test split keeps only the left-out data set, and the other splits only the rest.
        """
        data = self.named_files(spec)
        if spec.leave_out:
            for split, files in data.items():
                is_test = split == "test"
                # An entry with no hash has not been read, and may be a folder of several data sets, so it stays.
                data[split] = [file for file in files if not file.sha256 or spec.leaves_out(file.name) == is_test]
        if spec.holdout and "val" in data:
            # The val data is held out of the training files. In distillation and `mlm`, some of those may have no
            # labels, and so nothing to score.
            data["val"] = [file for file in data["val"] if self._may_have_labels(file)]
        return {split: files for split, files in data.items() if files}

    def reported_files(self, spec: Spec) -> list[DataFile]:
        """The files whose scores a report shows for this spec: its test files, or else its val files."""
        data = self.data_of(spec)
        return data.get("test") or data.get("val") or []

    def _stored_entries(self, entries: Sequence[str]) -> Sequence[str]:
        """Data paths or names as typed, in the form that holds from any directory. Unknown ones are unchanged."""
        return self.stored_data.get(self.key(entries), entries)

    def _files(self, stored_entries: Sequence[str]) -> list[DataFile]:
        """The files that some paths or data set names stand for or, until they are read, placeholders with no hash."""
        return self.files.get(self.key(stored_entries)) or [DataFile(entry, entry, "") for entry in stored_entries]

    def _may_have_labels(self, file: DataFile) -> bool:
        return file.sha256 not in self.profiles or self.profiles[file.sha256].labelled > 0

    # What follows from the pinned inputs

    def workload(self, spec: Spec, first_model: str, parents_encoders: Sequence[int]) -> Workload | None:
        """The steps and tokens that a run will take. None if its data has not been read, or does not suit the spec.

        `first_model` names its base model, and `parents_encoders` has each parent's encoder passes per token.
        """
        try:
            sizes = {}
            for split, files in self.data_of(spec).items():
                sizes[split] = {file.name: self.sizes[file.sha256] for file in files}
            workload = spec.workload(first_model, sizes)
            if workload is None:
                return None
            return replace(workload, encoders=spec.encoders(parents_encoders))
        except (KeyError, InputError):  # A KeyError means that a file's size is not known.
            return None

    def fingerprint(self, spec: Spec, parent_fingerprints: Sequence[str]) -> str:
        """A hash of everything that decides a run's result, so that an equal run that exists can be reused."""
        # Fields at their neutral value are left out, so that adding a field to rqa changes no older run's fingerprint.
        left_out = (*_NOT_FINGERPRINTED, *spec.operational_fields)
        fields = {name: value for name, value in spec.non_neutral_fields().items() if name not in left_out}
        # A field such as `teacher` counts by the content that it names: a Hub commit, a file's hash or a fingerprint.
        for name, mark in spec.named_inputs.items():
            fields[name] = self.input_named(mark, getattr(spec, name)).revision
        data = {}
        for split, files in self.data_of(spec).items():
            data[split] = [[file.name, file.sha256] for file in files]
        model = self.model_of(spec)
        identity = {
            "recipe": spec.recipe,
            "method_version": spec.method_version,
            "fields": fields,
            "data": data,
            "model": model.revision if model else None,
            "parents": list(parent_fingerprints),
        }

        plugins = plugins_of(spec)
        if plugins:
            identity["plugins"] = sorted(plugin.sha256 for plugin in plugins)
        # The rest decides which runs of earlier releases still match. They must if they gave the same results.
        if isinstance(spec, ReaderSpec) and self._abstains_like_old_auto(spec):
            fields.pop("no_answer", None)  # The run then has the fingerprint that rqa 0.2 gave it.
            if any(file.has_unanswerable for file in self._val_and_test_files(spec)):
                # Runs from before `no_answer` existed never abstained, so they must not match.
                identity["may_abstain"] = True
        if spec.language == "ko" and not self.has_previous_defaults:
            identity["metric"] = "KorQuAD"  # Up to rqa 0.2, Korean was scored by words, so those runs must not match.
        if isinstance(spec, ReaderSpec) and self._was_marked_as_corrected(spec):
            identity["corrected_in"] = "0.2"

        fingerprint = _hash_identity(identity)
        while fingerprint in self.outdated_fingerprints:
            # The run that replaces an outdated one gets another fingerprint, and so do all its descendants.
            fingerprint = _hash_identity({"replaces": fingerprint})
        return fingerprint

    # Finding the runs of earlier releases

    def copy_corrections(self, earlier: "Catalog") -> None:
        """Give each file the `corrections` that an earlier catalog stored for the same content.

        Those are notes by rqa 0.2 that went into its runs' hashes, so a study needs them to find those runs again.
        """
        stored = {file.sha256: file.corrections for files in earlier.files.values() for file in files}
        for key, files in self.files.items():
            self.files[key] = [replace(file, corrections=stored.get(file.sha256)) for file in files]

    def _was_marked_as_corrected(self, spec: ReaderSpec) -> bool:
        """Whether a fix that rqa 0.2 made to reading or scoring one of the spec's files affects its run.

        That release noted its fixes in each file's `corrections`, and gave the affected runs different fingerprints.
        """
        for split, files in self.data_of(spec).items():
            for file in files:
                if file.corrections and _corrections_apply(file.corrections, spec, split):
                    return True
        return False

    def _val_and_test_files(self, spec: Spec) -> list[DataFile]:
        return [file for split, files in self.data_of(spec).items() if split != "train" for file in files]

    def _abstains_like_old_auto(self, spec: ReaderSpec) -> bool:
        """Whether the spec gives the same answers as rqa 0.2's `no_answer = "auto"`.

        That setting let a model abstain on exactly those scored files that have unanswerable questions.
        """
        if spec.no_answer == "auto":
            return True
        if self.has_previous_defaults:  # In a study that rqa 0.2 started, "on" and "off" keep their own fingerprints.
            return False
        if spec.no_answer == "on":
            scored_files = self._val_and_test_files(spec)
            return bool(scored_files) and all(file.has_unanswerable for file in scored_files)
        return not any(file.has_unanswerable for files in self.data_of(spec).values() for file in files)


def _hash_identity(identity: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:_FINGERPRINT_LENGTH]


def _corrections_apply(corrections: Mapping[str, bool | int], spec: ReaderSpec, split: str) -> bool:
    """Whether something that rqa 0.2 corrected in reading or scoring a file affects a run of `spec`.

    `corrections` is what that release stored about the file. The answer goes into the hash by which a study finds that
    release's runs, so this rule must never change.
    """
    if corrections.get("examples"):  # The file's examples were read differently.
        return True
    if split != "train":
        return bool(corrections.get("scores"))  # Its answers were scored differently.
    # An answer that is longer than the overlap between two windows of a passage may fit in neither.
    if corrections.get("longest_answer", 0) > spec.overlap + 1 and not spec.reads_passages_only:
        return True
    # `words` marks text with no spaces, such as Chinese. Splitting that into words matters only to these two features.
    trains_on_words = spec.augmenter is not None or getattr(spec, "loss", None) == "mentions"
    return trains_on_words and bool(corrections.get("words"))
