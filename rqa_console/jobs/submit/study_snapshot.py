"""A study as it was when it started, with its data and models pinned. Later edits to its file change nothing."""

import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from engine.errors import InputError
from engine.files import atomic_write, prepare_output_file
from engine.plugins import active_plugins
from engine.validation import read_stored
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Definition, Study
from rqa_console.studies.parsing import parse_study
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.pinned_plugins import using_recorded_plugins
from rqa_console.workspace.record import READ_STORED_KEYS, Input, LaunchEnvironment, stored_key
from rqa_console.workspace.signature import is_signed, sign

_FORMAT = 3


@dataclass(frozen=True)
class StudySnapshot:
    """The content of a started study's definition file, from which the dispatcher queues its later runs."""

    __pydantic_config__: ClassVar = READ_STORED_KEYS

    name: str
    source: str
    """The path of the study's file."""
    text: str
    """The content of the study's file."""
    overrides: dict[str, list[Any]]
    catalog: Catalog
    launch_env: LaunchEnvironment
    abandoned: list[int] = field(default_factory=list)
    """The ids of stopped runs that cannot be resumed, so that new ones take their place."""
    plugins: list[Input] = field(default_factory=list)
    format: int = 1
    """1 was written with the defaults of rqa 0.2. In 1 and 2, a search may repeat a trial."""

    @property
    def study(self) -> Study:
        """The parsed study. The plug-ins that it uses must be loaded."""
        return parse_study(self.name, self.text, self.source, self.overrides)

    @property
    def reported_metrics(self) -> set[str]:
        """The names of the metrics that the study reports. Reading them needs no plug-in."""
        return Definition.model_validate(parse_toml(self.text, self.source)).reported_metrics

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> Self | None:
        """The snapshot of the study with this name, or None if there is none. A damaged one raises an InputError."""
        path = _snapshot_path(workspace, name)
        if not path.exists():
            return None
        try:
            snapshot = read_stored(cls, path.read_bytes(), path)
        except InputError:
            raise InputError(f"{path} is damaged. Delete it and run the study again: its runs are kept.") from None
        # A study that an older rqa started keeps that version's behaviour, so that it still finds its runs.
        if snapshot.format == 1:  # rqa 0.2, which had other default settings.
            snapshot.catalog.has_previous_defaults = True
        if snapshot.format <= 2:  # Up to rqa 0.3, a search could draw the same trial twice.
            snapshot.catalog.repeats_trials = True
        return snapshot

    def write(self, workspace: Workspace) -> None:
        """Store the study's definition, with a signature that shows that this user started it here."""
        path = _snapshot_path(workspace, self.name)
        content = {stored_key(name): value for name, value in asdict(self).items()}
        content["format"] = _FORMAT
        with atomic_write(prepare_output_file(path)) as partial:
            partial.write_text(json.dumps(content, indent=2))
        sign(workspace, self._signed_content, path.with_suffix(".signature"))

    def is_signed(self, workspace: Workspace) -> bool:
        """Whether this user started the study, in this workspace."""
        signature_path = _snapshot_path(workspace, self.name).with_suffix(".signature")
        return is_signed(workspace, self._signed_content, signature_path)

    def gives_same_runs(self, other: "StudySnapshot") -> bool:
        """Whether both snapshots ask for the same runs, on the same data, models and plug-ins."""
        return self._pinned_inputs == other._pinned_inputs and self.study.asks_for_same_runs(other.study)

    def using_its_plugins(self, workspace: Workspace) -> AbstractContextManager[None]:
        """A context in which the study's plug-ins are loaded.

        No code is loaded for another user's study or a copied one. This user must have enabled its plug-ins already.
        """
        if self.is_signed(workspace):  # This user started it here, so the plug-ins recorded with it are trusted.
            return using_recorded_plugins(workspace, self.plugins)
        for source in self.plugins:
            recorded_hash = source.revision
            if not any(plugin.sha256 == recorded_hash for plugin in active_plugins()):
                cause = f"The study {self.name} needs the plug-in {source.name} as it was when the study started."
                if source.kind == "file":
                    cause += f" A copy of it is in {workspace.plugins / recorded_hash}.py."
                raise InputError(cause, "If you trust it, install the plug-in or list its file in RQA_PLUGINS.")
        return nullcontext()

    @property
    def _signed_content(self) -> list[object]:
        """What the study's signature covers: its file's text, the flags that override it, its environment and plug-ins.

        Those decide what the study executes, so an edit to any of them must make the signature invalid.
        """
        plugins = [astuple(plugin) for plugin in self.plugins]
        return [self.name, self.text, self.overrides, astuple(self.launch_env), plugins]

    @property
    def _pinned_inputs(self) -> tuple[object, ...]:
        """The exact versions of the study's data files, models, other inputs and plug-ins, for comparing."""
        other_inputs = self.catalog.named  # Parent runs, and what fields such as `teacher` name.
        plugin_hashes = [plugin.revision for plugin in self.plugins]
        return self.catalog.files, self.catalog.models, other_inputs, plugin_hashes


def _snapshot_path(workspace: Workspace, name: str) -> Path:
    return workspace.studies / f"{name}.definition.json"
