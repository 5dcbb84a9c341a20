"""`rqa.toml`: how this workspace uses the machine, or a cluster."""

import datetime
import math
import re
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from engine.data.io.text_files import open_text
from engine.errors import InputError
from engine.file_cache import DEFAULT_MAX_BYTES, FileCache
from engine.validation import describe_validation_errors
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName

_GB = 1 << 30
_Word = Annotated[str, Field(pattern=r"^\S+$")]
_SBATCH_OPTION = re.compile(r"--(?P<name>[a-z][a-z-]*)(?:[= ](?P<value>.+))?")
_SLURM_DURATION = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")  # [DAYS-]HH:MM:SS
OPTIONS_IN_USE = (
    *("array", "cpus-per-task", "error", "job-name", "nodes", "ntasks", "ntasks-per-node"),
    *("output", "parsable", "quiet", "signal", "time", "wait", "wrap"),
)
"""The sbatch options that rqa sets, and that a user therefore may not."""


class _ConfigSection(BaseModel):
    """A table of `rqa.toml`. Unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GpuPolicy(_ConfigSection):
    """The table [gpus]: which of this machine's GPUs runs may use."""

    use: tuple[int | str, ...] | None = None
    """GPUs by their number in nvidia-smi, or by UUID. An empty list means the CPU."""
    runs_per_gpu: int | None = Field(default=None, ge=1)
    """By default a run has a GPU to itself, except that runs of small models share one."""
    min_free_gb: float = Field(default=4.0, ge=0)


class SlurmPolicy(_ConfigSection):
    """The table [slurm]: what each Slurm job asks for."""

    partition: _Word | None = None
    account: _Word | None = None
    gpus: int = Field(default=0, ge=0, le=1)
    """At most 1, since a run uses one device."""
    cpus: int = Field(default=1, ge=1)
    memory: str | None = None
    time: int = Field(default=120, ge=1)
    """The time limit in minutes. A run that needs longer is requeued."""
    setup: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    max_jobs: int = Field(default=8, ge=1)
    poll_seconds: float = Field(default=10.0, ge=1)

    @field_validator("memory", mode="before")
    @classmethod
    def _parse_memory(cls, value: object) -> str:
        """Turn a size such as "16 gb" into Slurm's form, "16G"."""
        match = re.fullmatch(r"([0-9]+) ?([KMGT])B?", str(value).strip().upper())
        if not match:
            raise ValueError('give it with its unit, such as "16G"')
        return "".join(match.groups())

    @field_validator("time", mode="before")
    @classmethod
    def _parse_time_limit(cls, value: object) -> object:
        """Turn a time limit in one of Slurm's forms into minutes, rounded up."""
        if not isinstance(value, str | datetime.time):
            return value
        text = str(value).strip()
        if text.isdecimal():
            return int(text)
        match = _SLURM_DURATION.fullmatch(text)
        if not match:
            raise ValueError('give minutes, or "HH:MM:SS", or "DAYS-HH:MM:SS"')
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        """Refuse sbatch options that are malformed, or that would get in rqa's way."""
        for option in options:
            match = _SBATCH_OPTION.fullmatch(option)
            if not match:
                raise ValueError('write each option in its long form, such as "--qos=high" or "--exclusive"')
            name = match["name"]
            if name.startswith("cluster"):
                raise ValueError("rqa follows jobs on this cluster only; run it on the other cluster's login node")
            if name in OPTIONS_IN_USE:
                raise ValueError(f"rqa sets --{name} itself, or from another key, so leave it out")
        return options

    @property
    def sbatch_options(self) -> dict[str, str | bool]:
        """The user's extra sbatch options by name, with True for a flag that has no value.

        Names get underscores, as in the submitit library that writes the job script, so that they replace its own.
        """
        options: dict[str, str | bool] = {}
        for option in self.options:
            match = _SBATCH_OPTION.fullmatch(option)
            if match:
                options[match["name"].replace("-", "_")] = match["value"] or True
        return options


class CachePolicy(_ConfigSection):
    """The table [cache]."""

    logits_gb: float = Field(default=DEFAULT_MAX_BYTES / _GB, ge=0, le=1e6)
    """The size limit of the logit cache. With 0, nothing is cached."""


class TokenPrice(_ConfigSection):
    """What an endpoint charges for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Prices(_ConfigSection):
    """The table [prices], in any one currency."""

    hour: float | None = Field(default=None, ge=0)
    """What an hour of this machine costs."""
    tokens: dict[str, TokenPrice] = {}
    """By the model's name at its endpoint."""


class Config(_ConfigSection):
    """The content of `rqa.toml`."""

    backend: BackendName = "local"
    gpus: GpuPolicy = GpuPolicy()
    slurm: SlurmPolicy = SlurmPolicy()
    cache: CachePolicy = CachePolicy()
    prices: Prices = Prices()


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """Parse TOML text. `source` names the file in error messages."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}.") from None
    except ValueError:
        max_digits = sys.get_int_max_str_digits()
        raise InputError(f"{source} has a number that is longer than the limit of {max_digits:,} digits.") from None


def read_config(path: Path) -> Config:
    """Read and validate `rqa.toml`. Without the file, every key has its default."""
    if not path.exists():
        return Config()
    try:
        with open_text(path) as file:
            return Config.model_validate(parse_toml(file.read(), path))
    except ValidationError as error:
        problem = describe_validation_errors(error)[0]
        if problem.is_unknown_key:
            raise _unknown_key_error(path, problem.keys) from None
        table_prefix = f"{problem.keys[0]}." if len(problem.keys) > 1 else ""
        raise InputError(f"{path}: {table_prefix}{problem.text}") from None


def logit_cache_of(workspace: Workspace) -> FileCache | None:
    """The workspace's logit cache. None if it is switched off, or if the folder is not a workspace yet."""
    try:
        max_bytes = int(read_config(workspace.config).cache.logits_gb * _GB)
    except (InputError, OSError):  # The limit is unknown. A mistake in the file must not fail a run that has started.
        return None
    if not max_bytes or not workspace.internal.is_dir():
        return None
    return FileCache(workspace.cache / "logits", max_bytes)


def _unknown_key_error(path: Path, keys: Sequence[str]) -> InputError:
    """An error that lists the valid keys. `keys` is the unknown key's path, such as ("slurm", "queue")."""
    table = ".".join(keys[:-1])
    defaults = Config()
    section = TokenPrice if table.startswith("prices.") else type(getattr(defaults, table, defaults))
    valid_keys = ", ".join(section.model_fields)
    place = f"Under [{table}]" if table else "At the top"
    return InputError(f"{path} has an unknown key {'.'.join(keys)}.", f"{place} it takes: {valid_keys}.")
