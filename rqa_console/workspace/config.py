"""`rqa.toml`: how this workspace uses the machine, or a cluster."""

import datetime
import math
import re
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from engine.data.io.text_files import open_text
from engine.errors import InputError
from engine.validation import problems_in
from rqa_console.workspace.record import BackendName

_Word = Annotated[str, Field(pattern=r"^\S+$")]
_OPTION = re.compile(r"--([a-z][a-z-]*)(?:[= ](.+))?")
OPTIONS_IN_USE = (
    *("array", "cpus-per-task", "error", "job-name", "nodes", "ntasks", "ntasks-per-node"),
    *("output", "parsable", "quiet", "signal", "time", "wait", "wrap"),
)


class _ConfigSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GpuPolicy(_ConfigSection):
    """The table [gpus]."""

    use: tuple[int | str, ...] | None = None
    """Cards by their number in nvidia-smi, or by UUID. An empty list means the CPU."""
    runs_per_gpu: int = Field(default=1, ge=1)
    min_free_gb: float = Field(default=4.0, ge=0)


class SlurmPolicy(_ConfigSection):
    """The table [slurm]."""

    partition: _Word | None = None
    account: _Word | None = None
    gpus: int = Field(default=0, ge=0, le=1)
    """A run uses one device."""
    cpus: int = Field(default=1, ge=1)
    memory: str | None = None
    time: int = Field(default=120, ge=1)
    """Minutes. A longer run is requeued."""
    setup: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    max_jobs: int = Field(default=8, ge=1)
    poll_seconds: float = Field(default=10.0, ge=1)

    @field_validator("memory", mode="before")
    @classmethod
    def _memory_has_a_unit(cls, typed: object) -> str:
        if not (match := re.fullmatch(r"([0-9]+) ?([KMGT])B?", str(typed).strip().upper())):
            raise ValueError('give it with its unit, such as "16G"')
        return "".join(match.groups())

    @field_validator("time", mode="before")
    @classmethod
    def _time_as_slurm_writes_it(cls, typed: object) -> object:
        if not isinstance(typed, str | datetime.time):
            return typed
        if not (match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):(\d\d):(\d\d))|(\d+)", str(typed).strip())):
            raise ValueError('give minutes, or "HH:MM:SS", or "DAYS-HH:MM:SS"')
        days, hours, minutes, seconds, alone = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60) + alone

    @field_validator("options")
    @classmethod
    def _options_are_free(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        for option in options:
            if not (match := _OPTION.fullmatch(option)):
                raise ValueError('write each in its long form, such as "--qos=high" or "--exclusive"')
            if match[1].startswith("cluster"):
                raise ValueError("rqa follows jobs on this cluster only; run it on the other cluster's login node")
            if match[1] in OPTIONS_IN_USE:
                raise ValueError(f"rqa sets --{match[1]} itself, or from another key")
        return options

    @property
    def sbatch_options(self) -> dict[str, str | bool]:
        """Named as submitit names its own, so that they replace those."""
        matches = filter(None, map(_OPTION.fullmatch, self.options))
        return {match[1].replace("-", "_"): match[2] or True for match in matches}


class Config(_ConfigSection):
    """The content of `rqa.toml`."""

    backend: BackendName = "local"
    gpus: GpuPolicy = GpuPolicy()
    slurm: SlurmPolicy = SlurmPolicy()


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}.") from None
    except ValueError:
        raise InputError(
            f"{source} has a number of more than the limit of {sys.get_int_max_str_digits():,} digits."
        ) from None


def read_config(path: Path) -> Config:
    if not path.exists():
        return Config()
    try:
        with open_text(path) as file:
            return Config.model_validate(parse_toml(file.read(), path))
    except ValidationError as error:
        problem = problems_in(error)[0]
        if problem.is_unknown_key:
            table = ".".join(problem.keys[:-1])
            known = ", ".join(type(getattr(Config(), table, Config())).model_fields)
            mend = f"{f'Under [{table}]' if table else 'At the top'} it takes: {known}."
            raise InputError(f"{path} has an unknown key {'.'.join(problem.keys)}.", mend) from None
        table = f"{problem.keys[0]}." if len(problem.keys) > 1 else ""
        raise InputError(f"{path}: {table}{problem.text}") from None
