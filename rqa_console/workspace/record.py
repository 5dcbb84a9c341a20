"""`run.json`: what a run is, fixed when it is submitted. Only its name, tags and note change later."""

import json
import time
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from uuid import uuid4

from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.files import replacing, version_of
from engine.validation import read_stored
from engine.workload import Workload

RECORD = "run.json"
FORMAT = 1
MAX_NAME_LENGTH = 200
KEEP_TAG = "keep"

PLUGIN = "plug-in"
"""The role of a plug-in among a run's inputs."""

# What the console reads of every spec, whatever its recipe.
_SPEC_KEYS: dict[str, Any] = {"recipe": str, "seed": int, "limit": int | None} | dict.fromkeys(
    ("train", "val", "test"), list
)

BackendName = Literal["local", "slurm"]


def stored_key(field_name: str) -> str:
    """The key under which a dataclass's field is stored. A stored key never changes, even if its field is renamed."""
    return {"launch_env": "setting"}.get(field_name, field_name)


def stored_fields(instance: object) -> dict[str, Any]:
    """A dataclass's fields by their stored keys. Pass it to `json.dumps` as `default`."""
    return {stored_key(name): value for name, value in vars(instance).items()}


READ_STORED_KEYS = {"alias_generator": stored_key}
"""The pydantic configuration for reading what `stored_fields` wrote."""


@dataclass(frozen=True)
class DataFile:
    """A file of one data set, pinned by its content."""

    name: str
    path: str
    sha256: str
    has_unanswerable: bool = False
    own_cut: bool = False
    """Cut by `rqa data fetch`, and so not the course's questions."""


@dataclass(frozen=True)
class ModelOrigin:
    """The model that a run with no parent starts from."""

    name: str
    revision: str
    is_folder: bool


@dataclass(frozen=True)
class Parent:
    uuid: str
    id: int | None
    """None for an imported run whose parent is not in this workspace."""


@dataclass(frozen=True)
class Input:
    """Something that a run reads beside its data, pinned so that a change to it is noticed."""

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
    """The submitter's interpreter, folder and variables. A run takes none of these from the dispatcher."""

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
    """The UUIDs of the winners whose validation scores picked its settings or its parent."""
    trial: int | None = None
    """Its number in a search."""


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
    parents: list[Parent]
    model: ModelOrigin | None
    data: dict[str, list[DataFile]]
    launch_env: LaunchEnvironment
    study: StudyPlacement | None = None
    inputs: dict[str, list[Input]] | None = None
    """By role. Where an older record has none, `inputs.inputs_of` works them out."""
    workload: Workload | None = None
    sweep: str | None = None
    """The same for the runs that one command queued: their name, `#`, and a random part."""
    resolved: dict[str, str] = field(default_factory=dict)
    """The fields that rqa chose, each with its reason. The reason is empty where the value is simply the default."""

    def __post_init__(self) -> None:
        if self.format > FORMAT:
            raise ValueError("a newer rqa wrote it; upgrade rqa")
        for name, kinds in _SPEC_KEYS.items():
            value = self.spec.get(name, [] if name == "train" else ...)
            if not isinstance(value, kinds) or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
                raise ValueError(f"its spec has no usable {name}")
        if not isinstance(self.spec.get("language"), str | None) or not isinstance(self.spec.get("folds"), int | None):
            raise ValueError("its spec has no usable language or folds")
        needs_a_model = self.spec["recipe"] != "score"
        if needs_a_model and not isinstance(self.spec.get("decoder"), str):
            raise ValueError("its spec has no usable decoder")
        if (needs_a_model and not self.starts) or not 0 <= self.created < 1e11 or not self.uuid.isascii():
            raise ValueError("it has no usable start, time or UUID")
        if not all(0 < (source.run or 1) < 1 << 62 for source in chain(self.starts, *(self.inputs or {}).values())):
            raise ValueError("it names a run by an impossible id")

    @property
    def starts(self) -> list[Input]:
        """Its model, or else its parents."""
        return [Input.of_model(self.model)] if self.model else [Input("run", p.uuid, run=p.id) for p in self.parents]

    @property
    def encoders(self) -> int:
        """How many read each token."""
        return self.workload.encoders if self.workload else 1

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(self, default=stored_fields, indent=indent)

    @staticmethod
    def read(folder: Path) -> "RunRecord":
        return _read(folder, version_of(folder / RECORD))

    def write(self, folder: Path) -> None:
        with replacing(folder / RECORD) as partial:
            partial.write_text(self.to_json(indent=2) + "\n")


@lru_cache(maxsize=64)  # Each run of a sweep asks for the same ancestors.
def _read(folder: Path, version: str) -> RunRecord:
    try:
        return read_stored(RunRecord, (folder / RECORD).read_bytes(), folder / RECORD)
    except OSError as error:
        raise InputError(f"{folder} is not a run folder: cannot read {RECORD} ({error.strerror}).") from None


def checked_name(name: str) -> str:
    name = without_surrogates(name).strip()
    if not name or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"A run's name needs 1 to {MAX_NAME_LENGTH} characters.")
    if name.isdigit():
        raise InputError(f"A run cannot be named {name}: digits alone mean an id. Add a letter.")
    return name
