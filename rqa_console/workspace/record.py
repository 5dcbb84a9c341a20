"""`run.json`: what a run is, fixed when it is submitted. Only its name, tags and note change later."""

import json
import time
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.files import replacing

RECORD = "run.json"
FORMAT = 1
MAX_NAME_LENGTH = 200

BackendName = Literal["local", "slurm"]


@dataclass(frozen=True)
class DataFile:
    name: str
    path: str
    sha256: str
    has_unanswerable: bool = False
    own_cut: bool = False
    """Cut by `rqa data fetch`, and so not the course's questions."""


@dataclass(frozen=True)
class ModelOrigin:
    name: str
    revision: str
    is_folder: bool


@dataclass(frozen=True)
class Parent:
    uuid: str
    id: int | None
    """None for an imported run whose parent is not in this workspace."""


@dataclass(frozen=True)
class LaunchEnvironment:
    """Where the submitter stood, so that a run does not depend on who started the dispatcher."""

    interpreter: str
    working_folder: str
    environment: dict[str, str]
    visible_devices: str | None = None
    backend: BackendName = "local"


@dataclass(frozen=True)
class StudyCell:
    study: str
    stage: str
    values: dict[str, Any]
    chosen_by: list[str] = field(default_factory=list)
    """The UUIDs of the winners whose validation scores picked its settings or its parent."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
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
    setting: LaunchEnvironment
    study: StudyCell | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise ValueError("a newer rqa wrote it; upgrade rqa")
        nested: dict[str, Any] = {
            "parents": [Parent(**parent) for parent in stored["parents"]],
            "model": stored["model"] and ModelOrigin(**stored["model"]),
            "data": {split: [DataFile(**file) for file in files] for split, files in stored["data"].items()},
            "setting": LaunchEnvironment(**stored["setting"]),
            "study": stored["study"] and StudyCell(**stored["study"]),
        }
        return cls(**{entry.name: stored[entry.name] for entry in fields(cls)} | nested)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.from_json((folder / RECORD).read_bytes())
        except OSError as error:
            raise InputError(f"{folder} is not a run folder: cannot read {RECORD} ({error.strerror}).") from None
        except KeyError as error:
            raise InputError(f"{folder / RECORD} cannot be read: it has no {error}.") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / RECORD} cannot be read: {error}.") from None

    def write(self, folder: Path) -> None:
        with replacing(folder / RECORD) as partial:
            partial.write_text(self.to_json() + "\n")


def checked_name(name: str) -> str:
    name = without_surrogates(name).strip()
    if not name or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"A run's name needs 1 to {MAX_NAME_LENGTH} characters.")
    if name.isdigit():
        raise InputError(f"A run cannot be named {name}: digits alone mean an id. Add a letter.")
    return name
