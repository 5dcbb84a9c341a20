"""The files and models that specs name, pinned by content, and the fingerprints that follow from them."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from engine.errors import InputError
from engine.spec import SPLITS, Reads, Spec, plugins_of
from engine.workload import DataSize, Workload
from rqa_console.workspace.record import DataFile, Input, ModelOrigin

# They say where things are, or how often to save, and change no result.
_NOT_IDENTITY = ("model", "checkpoint_seconds", *SPLITS)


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

    def questions_in(self, entry: str) -> int | None:
        return self.questions.get(self.key(self.stored_data.get(self.key([entry]), [])))

    def data_of(self, spec: Spec) -> dict[str, list[DataFile]]:
        """The files that the run reads. With `leave_out`, those are not all that its spec names."""
        named = self.named_by(spec)
        if spec.leave_out:
            for split, files in named.items():
                named[split] = [f for f in files if not f.sha256 or spec.leaves_out(f.name) == (split == "test")]
        return {split: files for split, files in named.items() if files}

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
            return replace(spec.workload(first_model, sizes), encoders=spec.encoders(parents_encoders))
        return None

    def fingerprint(self, spec: Spec, parent_fingerprints: Sequence[str]) -> str:
        """Equal for two runs that would give the same result."""
        model = self.model_of(spec)
        fields = {name: value for name, value in spec.changed_fields().items() if name not in _NOT_IDENTITY}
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
        scored = [file for split, files in self.data_of(spec).items() if split != "train" for file in files]
        if spec.no_answer == "auto" and any(file.has_unanswerable for file in scored):
            identity["may_abstain"] = True  # Runs stored before `no_answer` existed never did, so they cannot serve.
        files = ((split, file) for split, files in self.data_of(spec).items() for file in files)
        if any(file.corrections and spec.is_changed_by(file.corrections, split) for split, file in files):
            identity["corrected_in"] = "0.2"
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]
