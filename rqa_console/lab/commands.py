"""A command's flags as plain data, and the command line for the texts that were typed into its form."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from engine.errors import InputError
from rqa_console.lab.drafts import split_list

_YES_WORDS = ("yes", "y", "true", "on")
_NO_WORDS = ("no", "n", "false", "off")


class Parameter(NamedTuple):
    """One of a command's flags or arguments."""

    name: str
    flag: str
    """Such as "--output". It is empty for an argument."""
    metavar: str
    """What the help calls the value, such as "RUN" or "local|slurm". It is empty for a switch, which takes none."""
    help: str
    default: str
    section: str
    is_list: bool
    is_required: bool

    @property
    def choices(self) -> list[str]:
        """The values that the help lists, or none."""
        if not self.metavar:
            return ["no", "yes"]
        return self.metavar.split("|") if "|" in self.metavar else []

    def values_in(self, text: str) -> list[str]:
        """The values in a box's text, with a leading `~/` expanded. A list has commas between its values."""
        values = split_list(text) if self.is_list else [text.strip()]
        return [_expand_home(value) for value in values if value]

    def words_for(self, text: str) -> list[str]:
        """The words that a box's text adds to the command line. Raises if the text is missing or cannot be read."""
        values = self.values_in(text)
        if not values and self.is_required:
            raise InputError(f"Fill in {self.name}.")
        if not self.flag:
            return values
        if self.metavar:
            words = []
            for value in values:
                words += [f"{self.flag}={value}"] if value.startswith("-") else [self.flag, value]
            return words
        answer = text.strip().lower()
        if answer not in ("", *_YES_WORDS, *_NO_WORDS):
            raise InputError(f"{self.name} takes yes or no.")
        return [self.flag] if answer in _YES_WORDS else []


@dataclass(frozen=True)
class Command:
    """A command such as `rqa data fetch`, with what its help says."""

    name: str
    help: str
    parameters: Sequence[Parameter]

    def errors(self, texts: Mapping[str, str]) -> dict[str, str]:
        """What is wrong with the typed texts, by parameter. The command itself checks their meaning."""
        errors = {}
        for parameter in self.parameters:
            try:
                parameter.words_for(texts.get(parameter.name, ""))
            except InputError as error:
                errors[parameter.name] = str(error)
        return errors

    def words(self, texts: Mapping[str, str]) -> list[str]:
        """The command line after `rqa` for the typed texts, leaving out those with errors."""
        errors = self.errors(texts)
        arguments: list[str] = []
        flags: list[str] = []
        for parameter in self.parameters:
            if parameter.name not in errors:
                words = flags if parameter.flag else arguments
                words += parameter.words_for(texts.get(parameter.name, ""))
        if any(argument.startswith("-") for argument in arguments):  # Only after "--" is it not read as a flag.
            return [*self.name.split(), *flags, "--", *arguments]
        return [*self.name.split(), *arguments, *flags]

    def shell_line(self, texts: Mapping[str, str]) -> str:
        return shlex.join(["rqa", *self.words(texts)])

    def output_paths(self, texts: Mapping[str, str]) -> list[Path]:
        """The absolute path of the file that the command would write, if it has one."""
        outputs = [parameter for parameter in self.parameters if parameter.flag == "--output"]
        return [Path(path).absolute() for output in outputs for path in output.values_in(texts.get(output.name, ""))]


def _expand_home(value: str) -> str:
    """Expand `~/`. A bare `~` stays, since it may be a text, such as the one that means no answer."""
    if value.startswith("~/"):
        return f"{Path.home()}{value[1:]}"
    return value


def is_taken(path: Path, reserved: Collection[Path] = ()) -> bool:
    """Whether something is at a path, or the path is among the `reserved` ones, which running commands will write."""
    return os.path.lexists(path) or path.absolute() in reserved


def unused_name(name: str, folder: Path = Path(), reserved: Collection[Path] = ()) -> str:
    """A new name in `folder`: `name` if it is not taken, or else with -2, -3 and so on before its suffix."""
    stem, dot, suffix = name.partition(".")
    candidates = (name if number == 1 else f"{stem}-{number}{dot}{suffix}" for number in count(1))
    return next(candidate for candidate in candidates if not is_taken(folder / candidate, reserved))
