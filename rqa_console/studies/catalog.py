"""The files and models that specs name, pinned by content, and the fingerprints that follow from them."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from engine.data.profile import DataProfile
from engine.errors import InputError
from engine.spec import SPLITS, ReaderSpec, Reads, Spec, plugins_of
from engine.spec.auto_data import ParentSettings
from engine.workload import DataSize, Workload
from rqa_console.workspace.record import DataFile, Input, ModelOrigin

# They say where things are, how often to save, or where other fields got their values, and change no result.
_NOT_IDENTITY = ("recipe", "model", "preset", "checkpoint_seconds", *SPLITS)


@dataclass
class Catalog:
    """The pinned form of all that some specs name.

    What has not been pinned stands for itself by name, so that a study can be planned without its files.
    """

    files: dict[str, list[DataFile]] = field(default_factory=dict)
    """By `key` of a split's entries."""
    models: dict[str, ModelOrigin] = field(default_factory=dict)
    stored_data: dict[str, list[str]] = field(default_factory=dict)
    """From the `key` of entries as they were typed, to entries that are true from any folder."""
    stored_models: dict[str, str] = field(default_factory=dict)
    questions: dict[str, int] = field(default_factory=dict)
    model_bytes: dict[str, int] = field(default_factory=dict)
    named: dict[str, Input] = field(default_factory=dict)
    """What fields with the mark `Reads` name, by the `key` of the mark's kind and the text, typed or stored."""

    sizes: dict[str, DataSize] = field(default_factory=dict)
    """By a file's hash."""
    first_models: dict[str, str] = field(default_factory=dict)
    """By the UUID of a run that a study starts from, the name of the model that its line began with."""
    encoders: dict[str, int] = field(default_factory=dict)
    """By the same UUIDs, how many encoders read each token."""
    profiles: dict[str, DataProfile] = field(default_factory=dict)
    """By a file's hash."""
    starts: dict[str, ParentSettings] = field(default_factory=dict)
    """By a run's UUID or a model's name, what other runs can take over from it."""
    has_previous_defaults: bool = False
    """For a study that rqa 0.2 started. It keeps that release's defaults, so that it still finds its runs."""
    repeats_trials: bool = False
    """For a study that rqa 0.3 or earlier started. Its searches keep repeated trials, to still find their runs."""

    @staticmethod
    def key(entries: Sequence[str]) -> str:
        return json.dumps(list(entries))

    def resolve(self, spec: Spec) -> Spec:
        """The spec with its paths as they are stored: true from any folder, and after a move."""
        data = {
            split: tuple(self.stored_data.get(self.key(typed), typed)) for split, typed in spec.data.items() if typed
        }
        named = {
            name: str(source.run or source.name)
            for name, mark in spec.named_inputs.items()
            if (source := self.input_named(mark, getattr(spec, name))).kind != "hub"
        }
        return spec.model_copy(update={**data, **named, "model": self.stored_models.get(spec.model or "", spec.model)})

    def input_named(self, mark: Reads, typed: str) -> Input:
        return self.named.get(self.key([mark.kind, typed]), Input("hub", typed, typed))

    def start_named(self, name: str) -> ParentSettings:
        return self.starts.get(name, ParentSettings({}))

    def start_of(self, spec: Spec) -> ParentSettings:
        """What a child can take over from a run of this spec, which need not exist yet."""
        return ParentSettings(vars(spec), self.hashes_of(spec.val))

    def hashes_of(self, entries: Sequence[str]) -> list[str]:
        """Of the files that some entries name, as typed or as stored."""
        return [file.sha256 or file.name for file in self._files_named(entries)]

    def profile_of(self, entries: Sequence[str]) -> DataProfile | None:
        return self.total_profile(self._files_named(entries))

    def total_profile(self, files: Sequence[DataFile]) -> DataProfile | None:
        """None if there are no files, or if one has not been read."""
        hashes = tuple(dict.fromkeys(file.sha256 for file in files))
        if not hashes or not all(sha256 in self.profiles for sha256 in hashes):
            return None
        if len(hashes) == 1:
            return self.profiles[hashes[0]]
        return DataProfile.total([self.profiles[sha256] for sha256 in hashes])

    def _files_named(self, entries: Sequence[str]) -> list[DataFile]:
        stored = self.stored_data.get(self.key(entries), entries)
        return self.files.get(self.key(stored)) or [DataFile(entry, entry, "") for entry in entries]

    def questions_in(self, entry: str) -> int | None:
        return self.questions.get(self.key(self.stored_data.get(self.key([entry]), [])))

    def data_of(self, spec: Spec) -> dict[str, list[DataFile]]:
        """The files that the run reads. With `leave_out`, those are not all that its spec names."""
        named = self.named_by(spec)
        if spec.leave_out:
            for split, files in named.items():
                named[split] = [f for f in files if not f.sha256 or spec.leaves_out(f.name) == (split == "test")]
        if spec.holdout and "val" in named:
            # Beside labelled files, a teacher's student or `mlm` may train on some that have nothing to score.
            named["val"] = [file for file in named["val"] if self._has_labels(file)]
        return {split: files for split, files in named.items() if files}

    def _has_labels(self, file: DataFile) -> bool:
        return file.sha256 not in self.profiles or self.profiles[file.sha256].labelled > 0

    def scored_by(self, spec: Spec) -> list[DataFile]:
        """Its test files, or else its val files."""
        data = self.data_of(spec)
        return data.get("test") or data.get("val") or []

    def named_by(self, spec: Spec) -> dict[str, list[DataFile]]:
        return {
            split: self.files.get(self.key(entries)) or [DataFile(entry, entry, "") for entry in entries]
            for split, entries in spec.data.items()
            if entries
        }

    def run_named(self, name: str) -> Input:
        return self.named.get(self.key(["run", name]), Input("run", name, name))

    def model_of(self, spec: Spec) -> ModelOrigin | None:
        return self.models.get(spec.model, ModelOrigin(spec.model, spec.model, False)) if spec.model else None

    def workload(self, spec: Spec, first_model: str, parents_encoders: Sequence[int]) -> Workload | None:
        """None while its data is not at hand, or does not suit it."""
        with suppress(KeyError, InputError):
            data = self.data_of(spec).items()
            sizes = {split: {f.name: self.sizes[f.sha256] for f in some} for split, some in data}
            workload = spec.workload(first_model, sizes)
            return workload and replace(workload, encoders=spec.encoders(parents_encoders))
        return None

    def fingerprint(self, spec: Spec, parent_fingerprints: Sequence[str]) -> str:
        """Equal for two runs that would give the same result."""
        model = self.model_of(spec)
        fields = {name: value for name, value in spec.non_neutral_fields().items() if name not in _NOT_IDENTITY}
        fields |= {name: self.input_named(m, getattr(spec, name)).revision for name, m in spec.named_inputs.items()}
        identity = {
            "recipe": spec.recipe,
            "method_version": spec.method_version,
            "fields": fields,
            "data": {
                split: [[file.name, file.sha256] for file in files] for split, files in self.data_of(spec).items()
            },
            "model": model and model.revision,
            "parents": list(parent_fingerprints),
        }
        if plugins := plugins_of(spec):
            identity["plugins"] = sorted(plugin.sha256 for plugin in plugins)
        if isinstance(spec, ReaderSpec) and self._abstains_as_auto_did(spec):
            fields.pop("no_answer", None)
            if any(file.has_unanswerable for file in self._scored_files(spec)):
                identity["may_abstain"] = True  # Runs from before `no_answer` existed never did, so they cannot serve.
        if spec.language == "ko" and not self.has_previous_defaults:
            identity["metric"] = "KorQuAD"  # Up to 0.2, Korean was scored by words.
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]

    def _scored_files(self, spec: Spec) -> list[DataFile]:
        return [file for split, files in self.data_of(spec).items() if split != "train" for file in files]

    def _abstains_as_auto_did(self, spec: ReaderSpec) -> bool:
        """Whether 0.2's `auto`, which went by the labels of each scored file, gave the same answers as this spec."""
        if spec.no_answer == "auto":
            return True
        if self.has_previous_defaults:
            return False
        if spec.no_answer == "on":
            scored = self._scored_files(spec)
            return bool(scored) and all(file.has_unanswerable for file in scored)
        return not any(file.has_unanswerable for files in self.data_of(spec).values() for file in files)
