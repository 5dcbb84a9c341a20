"""`rqa.toml`: how this workspace uses the machine."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from engine.data.text_files import open_text
from engine.errors import InputError


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GpuPolicy(_Table):
    use: tuple[int | str, ...] | None = None
    """Cards by their number in nvidia-smi, or by UUID. An empty list means the CPU."""
    runs_per_gpu: int = Field(default=1, ge=1)
    min_free_gb: float = Field(default=4.0, ge=0)


class Config(_Table):
    gpus: GpuPolicy = GpuPolicy()


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """A TOML file's content, and its text."""
    with open_text(path) as file:
        text = file.read()
    try:
        return tomllib.loads(text), text
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(read_toml(path)[0] if path.exists() else {})
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][:2]))
        if problem["type"] == "extra_forbidden":
            known = ", ".join(GpuPolicy.model_fields)
            raise InputError(f"{path} has an unknown key {key}. Under [gpus] it takes: {known}.") from None
        raise InputError(f"{path}: {key} cannot be {problem['input']!r}. {problem['msg']}.") from None
