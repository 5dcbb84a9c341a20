"""`run.json`: what a run is, fixed when it is submitted. Only its name, tags and note change later."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from uuid import uuid4

from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.files import atomic_write, modification_stamp
from engine.validation import read_stored
from engine.workload import Workload

RECORD = "run.json"
FORMAT = 1
MAX_NAME_LENGTH = 200
KEEP_TAG = "keep"

PLUGIN = "plug-in"
"""The role of a plug-in among a run's inputs."""

_MAX_TIMESTAMP = 1e11
_MAX_RUN_ID = 1 << 62  # An id must fit in one of SQLite's integers.

BackendName = Literal["local", "slurm"]


def stored_key(field_name: str) -> str:
    """The key under which a dataclass's field is stored. A stored key never changes, even if its field is renamed."""
    return {"launch_env": "setting"}.get(field_name, field_name)


def stored_fields(instance: object) -> dict[str, Any]:
    """A dataclass's fields by their stored keys. Pass it to `json.dumps` as `default`."""
    return {stored_key(name): value for name, value in vars(instance).items()}


READ_STORED_KEYS = {"alias_generator": stored_key}
"""The pydantic configuration for reading what `stored_fields` wrote."""
RECIPES_WITHOUT_WEIGHTS = ("score", "prompt")
"""The recipes whose system is not a span reader: a file of predictions, and a generative model."""


@dataclass(frozen=True)
class DataFile:
    """A file of one data set, with the hash of its content."""

    name: str
    path: str
    sha256: str
    has_unanswerable: bool = False
    own_cut: bool = False
    """Whether `rqa data fetch` sampled this file itself, so that it differs from the benchmark's questions."""
    corrections: dict[str, bool | int] | None = field(default=None, compare=False)
    """Stored by rqa 0.2, whose fingerprints depend on it. It is kept as it was read, and a new file has none."""


@dataclass(frozen=True)
class ModelOrigin:
    """The base model of a run that has no parent."""

    name: str
    revision: str
    is_folder: bool

    @property
    def has_revision(self) -> bool:
        """Whether the exact version is known. A model behind an endpoint has only its name, as its revision too."""
        return self.revision != self.name

    @property
    def pinned_name(self) -> str:
        """What to give as `model` to get this very version."""
        return f"{self.name}@{self.revision}" if self.has_revision and not self.is_folder else self.name


@dataclass(frozen=True)
class Parent:
    """A run that another run starts from."""

    uuid: str
    id: int | None
    """None for an imported run whose parent is not in this workspace."""


@dataclass(frozen=True)
class Input:
    """Something that a run reads besides its data, with its revision, so that a change to it is noticed."""

    kind: Literal["hub", "folder", "run", "file", "package"]
    name: str
    """A name on the Hub, a path, a run's UUID, or an installed module."""
    revision: str = ""
    """The Hub's commit, a hash of the content, or a named run's fingerprint."""
    run: int | None = None
    """A run's id, if the run is in this workspace."""

    @classmethod
    def of_model(cls, origin: ModelOrigin) -> Self:
        return cls("folder" if origin.is_folder else "hub", origin.name, origin.revision)


@dataclass(frozen=True)
class LaunchEnvironment:
    """The submitter's interpreter, folder and variables. A worker uses these, and not the dispatcher's."""

    interpreter: str
    working_folder: str
    environment: dict[str, str]
    visible_devices: str | None = None
    backend: BackendName = "local"


@dataclass(frozen=True)
class StudyPlacement:
    """A run's place in the study that queued it."""

    study: str
    stage: str
    values: dict[str, Any]
    chosen_by: list[str] = field(default_factory=list)
    """The UUIDs of the best runs of earlier stages, whose val scores selected this run's settings or parent."""
    trial: int | None = None
    """The run's trial number, if it is part of a search."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The content of `run.json`. A new field needs a default, so that older files stay readable."""

    __pydantic_config__: ClassVar = READ_STORED_KEYS

    format: int = FORMAT
    uuid: str = field(default_factory=lambda: str(uuid4()))
    name: str
    tags: list[str] = field(default_factory=list)
    note: str = ""
    created: float = field(default_factory=time.time)
    spec: dict[str, Any]
    fingerprint: str
    """A hash of everything that decides the run's result, by which an equal run can be found and reused."""
    parents: list[Parent]
    model: ModelOrigin | None
    data: dict[str, list[DataFile]]
    launch_env: LaunchEnvironment
    study: StudyPlacement | None = None
    inputs: dict[str, list[Input]] | None = None
    """The inputs by role. Where an older record has none, `inputs_of` works them out from the spec."""
    workload: Workload | None = None
    sweep: str | None = None
    """An id that the runs queued by one command share: their name, `#`, and a random part."""
    resolved: dict[str, str] = field(default_factory=dict)
    """The fields that rqa chose, each with its reason. The reason is empty where the value is simply the default."""
    reader_version: int | None = None
    """The `READER_VERSION` of the data reader when the run was submitted. Up to rqa 0.2 it was not stored."""
    is_small: bool = False
    """Whether the run and its ancestors read only small models. It then takes only a share of its CPU or GPU."""

    def __post_init__(self) -> None:
        """Refuse values that would break the commands that read the record."""
        if self.format > FORMAT:
            raise ValueError("a newer rqa wrote this run; upgrade rqa")
        _check_spec(self.spec)
        if self.spec["recipe"] != "score" and not self.starts:  # `score` grades a file of predictions, with no model.
            raise ValueError("the run has neither a base model nor a parent run")
        if not 0 <= self.created < _MAX_TIMESTAMP or not self.uuid.isascii():
            raise ValueError("the run's creation time or UUID is not valid")
        for source in chain(self.starts, *(self.inputs or {}).values()):
            if source.run and not 0 < source.run < _MAX_RUN_ID:
                raise ValueError("the id of one of the run's parents or inputs is not valid")

    @property
    def starts(self) -> list[Input]:
        """What the run starts from: its base model, or else its parent runs."""
        if self.model:
            return [Input.of_model(self.model)]
        return [Input("run", parent.uuid, run=parent.id) for parent in self.parents]

    @property
    def encoders(self) -> int:
        """The number of encoder passes per token, which is an ensemble's size. Used for time estimates."""
        return self.workload.encoders if self.workload else 1

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(self, default=stored_fields, indent=indent)

    @staticmethod
    def read(folder: Path) -> "RunRecord":
        return _read_record(folder, modification_stamp(folder / RECORD))

    def write(self, folder: Path) -> None:
        with atomic_write(folder / RECORD) as partial:
            partial.write_text(self.to_json(indent=2) + "\n")
        # Other processes look for changed records only when the modification time of `runs/` has changed.
        with suppress(OSError):
            os.utime(folder.parent)


def _check_spec(spec: dict[str, Any]) -> None:
    """Check the types of the fields that are read from every spec, whatever its recipe."""
    required_types: dict[str, Any] = {"recipe": str, "seed": int, "limit": int | None}
    for name, expected_type in required_types.items():
        if name not in spec or not isinstance(spec[name], expected_type):
            raise ValueError(f"the run's setting {name} is missing or has the wrong type")
    data_by_split = {"train": spec.get("train", []), "val": spec.get("val"), "test": spec.get("test")}
    for split, entries in data_by_split.items():
        if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
            raise ValueError(f"the run's setting {split} is not a list of data sets")
    if not isinstance(spec.get("language"), str | None) or not isinstance(spec.get("folds"), int | None):
        raise ValueError("the run's setting language or folds has the wrong type")
    is_span_reader = spec["recipe"] not in RECIPES_WITHOUT_WEIGHTS
    if is_span_reader and not isinstance(spec.get("decoder"), str):
        raise ValueError("the run's setting decoder is missing or has the wrong type")


@lru_cache(maxsize=64)  # Each run of a sweep asks for the same ancestors.
def _read_record(folder: Path, version: str) -> RunRecord:
    """Read a folder's record. `version` only keys the cache, so that a file that has changed is read again."""
    try:
        return read_stored(RunRecord, (folder / RECORD).read_bytes(), folder / RECORD)
    except OSError as error:
        raise InputError(f"{folder} is not a run folder: cannot read {RECORD} ({error.strerror}).") from None


def checked_name(name: str) -> str:
    """Return a run's name without surrounding spaces, or raise if it is not a valid name."""
    name = without_surrogates(name).strip()
    if not name or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"A run's name needs 1 to {MAX_NAME_LENGTH} characters.")
    if name.isdigit():
        raise InputError(f"A run cannot be named {name}: digits alone mean an id. Add a letter.")
    return name
