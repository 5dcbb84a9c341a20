"""Plug-ins: a user's own modules, which add augmentations, losses, metrics, probes and recipes.

They come from the entry points in the group `rqa.plugins`, and from the files that RQA_PLUGINS lists.
docs/plugins.md is the guide.
"""

import hashlib
import os
import pkgutil
import re
import sys
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from engine.errors import InputError, RqaError, Stopped

T = TypeVar("T")

TABLES = ("AUGMENTATIONS", "LOSSES", "METRICS", "PROBES", "RECIPES")
"""The module-level variables through which a plug-in adds its entries."""
PLUGIN_HINT = "To use one from a plug-in, list the plug-in's file in RQA_PLUGINS."
_MAX_FILE_BYTES = 1 << 20

_override: ContextVar[Sequence["Plugin"] | None] = ContextVar("plugins", default=None)
"""The plug-ins that `using_plugins` has put in place of the environment's."""
_plugin_by_module: dict[str, str] = {}
"""For each top-level module that was loaded as a plug-in, the name of that plug-in."""

# The state of `_stdout_to_stderr`, which all threads share.
_stdout_lock = threading.Lock()
_open_stdout_blocks = 0
_real_stdout = sys.stdout


@dataclass(frozen=True)
class Plugin:
    """A loaded plug-in."""

    name: str
    """The path of the plug-in's file, or the module that its entry point names."""
    sha256: str
    tables: Mapping[str, Mapping[str, Any]] = field(compare=False)
    """For each of `TABLES`, the plug-in's entries by name."""
    code: bytes | None = field(default=None, compare=False)
    """The content of the plug-in's file, or None for an installed package."""


class CheckableRecipe(ABC):
    """What the loader needs of an entry in RECIPES. It cannot import `Recipe`, since the specs import this module."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def find_problem(self) -> str | None:
        """Say why a plug-in's recipe cannot be used, or return None if it can."""


def active_plugins() -> Sequence[Plugin]:
    """The plug-ins in effect: those set by `using_plugins`, or else the installed ones and those in RQA_PLUGINS."""
    override = _override.get()
    if override is not None:
        return override
    plugins = list(_installed())
    for path in os.environ.get("RQA_PLUGINS", "").split(os.pathsep):
        if path:
            plugins.append(_load_listed_file(path))
    return list(dict.fromkeys(plugins))


@contextmanager
def using_plugins(plugins: Sequence[Plugin]) -> Iterator[None]:
    """Use the given plug-ins instead of the environment's, in this thread and until the block ends."""
    token = _override.set(plugins)
    try:
        yield
    finally:
        _override.reset(token)


def with_plugin_entries(table: str, built_in: Mapping[str, T]) -> dict[str, T]:
    """The built-in entries, and then those that plug-ins define in the variable `table`, such as "LOSSES".

    Raises an InputError if a name is used twice.
    """
    entries = dict(built_in)
    for plugin in active_plugins():
        for name, entry in plugin.tables[table].items():
            if name in entries:
                raise InputError(
                    f"The plug-in {plugin.name} has {name!r} in {table}, but that name is taken. Rename it."
                )
            entries[name] = entry
    return entries


def unknown_choice(choices: Iterable[str]) -> ValueError:
    """The error for a validator to raise when a name is not among choices that plug-ins can add to."""
    hint = PLUGIN_HINT.removesuffix(".")  # The message that quotes this error adds the full stop.
    return ValueError(f"choose from {', '.join(choices)}. {hint}")


@contextmanager
def explaining_plugin_errors() -> Iterator[None]:
    """Wrap a call that may reach a plug-in's code.

    An exception that passed through that code becomes an InputError, with the traceback from there on.
    What the code prints goes to standard error, so that it cannot corrupt JSON or CSV.
    """
    # `_plugin_by_module` has the name of each loaded plug-in, by its top-level module.
    stdout_guard = _stdout_to_stderr() if _plugin_by_module else nullcontext()
    try:
        with stdout_guard:
            yield
    except (RqaError, Stopped):
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame, _line in traceback.walk_tb(error.__traceback__)]
        for depth, frame in enumerate(frames):
            top_module = frame.f_globals.get("__name__", "").partition(".")[0]
            if top_module in _plugin_by_module:
                raise _plugin_error(_plugin_by_module[top_module], error, len(frames) - depth) from None
        raise


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Send standard output to standard error until the last thread has left its block.

    `contextlib.redirect_stdout` would leave the redirect in place if the blocks of two threads overlapped.
    """
    global _open_stdout_blocks, _real_stdout
    with _stdout_lock:
        if not _open_stdout_blocks:
            _real_stdout = sys.stdout
            sys.stdout = sys.stderr
        _open_stdout_blocks += 1
    try:
        yield
    finally:
        with _stdout_lock:
            _open_stdout_blocks -= 1
            if not _open_stdout_blocks:
                sys.stdout = _real_stdout


@cache
def load_file(path: str, code: bytes, copy: str | None = None) -> Plugin:
    """Load a plug-in from `code`, the content of the file at `path`.

    The same bytes are hashed and executed, so that no stale .pyc or later edit can come between the two.
    If the file has been edited since, `copy` is a file that still has those bytes, for tracebacks to quote.
    `__file__` is always `path`, so that the plug-in finds the files beside it.
    """
    sha256 = hashlib.sha256(code).hexdigest()
    module = ModuleType(f"rqa_plugin_{sha256[:12]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    _plugin_by_module[module.__name__] = path
    with _loading(path):
        exec(compile(code, copy or path, "exec", dont_inherit=True), vars(module))
    return Plugin(path, sha256, _read_tables(module, path), code)


@cache
def load_installed(name: str) -> Plugin:
    """Load the plug-in that an entry point names. Its hash covers every Python file of its top-level package."""
    module_name = name.partition(":")[0]
    top_module = module_name.partition(".")[0]
    _plugin_by_module[top_module] = name
    with _loading(name):
        module = pkgutil.resolve_name(name)

    package = sys.modules[top_module]
    files = sorted(file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py"))
    if not files:  # It is a single module, not a package.
        files = [Path(str(package.__file__))]
    code = b"\0".join(file.read_bytes() for file in files)
    return Plugin(name, hashlib.sha256(code).hexdigest(), _read_tables(module, name))


@cache
def _installed() -> list[Plugin]:
    """Load the plug-ins that installed packages declare as entry points."""
    from importlib.metadata import entry_points

    names = {entry.value for entry in entry_points(group="rqa.plugins")}
    return [load_installed(name) for name in sorted(names)]


def _load_listed_file(entry: str) -> Plugin:
    """Load the plug-in that one entry of RQA_PLUGINS names."""
    path = Path(os.path.expanduser(entry)).absolute()  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if not os.path.isfile(path) or path.stat().st_size > _MAX_FILE_BYTES:  # noqa: PTH113 - never raises
        raise InputError(
            f"RQA_PLUGINS lists {entry}, which is not a Python file of up to 1 MB.",
            f"Correct the path. Several files need {os.pathsep!r} between them.",
        )
    return load_file(str(path), path.read_bytes())


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Wrap the import of a plug-in, so that any failure becomes an InputError that names it."""
    try:
        # No plug-ins are active meanwhile. Otherwise one that asks for the recipes would load itself again.
        with using_plugins(()), explaining_plugin_errors():
            yield
    except RqaError:
        raise
    except Exception as error:  # None of the plug-in's code has run, as after a syntax error.
        raise _plugin_error(name, error, 0) from None


def _plugin_error(name: str, error: BaseException, frames: int) -> InputError:
    """Describe an exception from the named plug-in, with the last `frames` frames of its traceback."""
    trace = "".join(traceback.format_exception(error, limit=-frames, chain=False)).rstrip()
    return InputError(f"The plug-in {name} raised {type(error).__name__}: {error}\n{trace}")


def _read_tables(module: object, name: str) -> dict[str, Mapping[str, Any]]:
    """Read and check the variables, such as LOSSES, by which the named plug-in adds entries. A missing one is empty."""
    tables = {table: getattr(module, table, {}) for table in TABLES}
    if not any(tables.values()):
        raise InputError(f"The plug-in {name} adds nothing.", f"Define one of these in it: {', '.join(TABLES)}.")
    tables["RECIPES"] = _index_recipes(tables["RECIPES"], name)

    naming_rule = "names of lower-case letters, digits, _ and -"
    for table, entries in tables.items():
        has_valid_names = isinstance(entries, Mapping) and all(map(_is_valid_name, entries))
        if table == "RECIPES":
            if not has_valid_names:
                raise InputError(f"In the plug-in {name}, RECIPES needs {naming_rule}.")
        elif not has_valid_names or not all(map(callable, entries.values())):
            raise InputError(f"In the plug-in {name}, {table} must be a dict of functions, with {naming_rule}.")
    return tables


def _index_recipes(listed: Any, plugin: str) -> dict[str, CheckableRecipe]:
    """Check the value of RECIPES in the named plug-in, and return its recipes by name."""
    # A plug-in that defines no RECIPES is given an empty dict.
    is_collection = isinstance(listed, list | tuple | dict)
    if not is_collection or not all(isinstance(recipe, CheckableRecipe) for recipe in listed):
        raise InputError(f"In the plug-in {plugin}, RECIPES must be a list, as in [Recipe(MySpec, my_method)].")
    for recipe in listed:
        problem = recipe.find_problem()
        if problem:
            raise InputError(f"In the plug-in {plugin}, {problem}.")
    return {recipe.name: recipe for recipe in listed}


def _is_valid_name(name: object) -> bool:
    """Whether a plug-in's entry can have this name. It has to work as a flag's value, where "none" means None."""
    return isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_-]*", name) is not None and name != "none"
