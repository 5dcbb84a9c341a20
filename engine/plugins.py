"""Plug-ins: a user's own modules, which add augmentations, losses, metrics, probes and recipes.

docs/plugins.md is the guide. They come from the entry points in the group `rqa.plugins`,
and from the files that RQA_PLUGINS lists.
"""

import hashlib
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from engine.errors import InputError, RqaError, Stopped
from engine.stdout_guard import stdout_to_stderr

T = TypeVar("T")

TABLES = ("AUGMENTATIONS", "LOSSES", "METRICS", "PROBES", "RECIPES")
MAX_BYTES = 1 << 20
ELSE_A_PLUGIN = "A plug-in's own needs its file in RQA_PLUGINS."

_chosen: ContextVar[Sequence["Plugin"] | None] = ContextVar("plugins", default=None)


@dataclass(frozen=True)
class Plugin:
    """A loaded plug-in."""

    name: str
    """Its file, or the module that its entry point names."""
    sha256: str
    tables: Mapping[str, Mapping[str, Any]] = field(compare=False)
    code: bytes | None = field(default=None, compare=False)
    """The content of its file. An installed plug-in has none."""


def active_plugins() -> Sequence[Plugin]:
    if (chosen := _chosen.get()) is not None:
        return chosen
    files = filter(None, os.environ.get("RQA_PLUGINS", "").split(os.pathsep))
    return list(dict.fromkeys([*_installed(), *map(_listed, files)]))


@contextmanager
def using_plugins(plugins: Sequence[Plugin]) -> Iterator[None]:
    """Put these in place of the environment's plug-ins, in this thread."""
    token = _chosen.set(plugins)
    try:
        yield
    finally:
        _chosen.reset(token)


def extended(table: str, built_in: Mapping[str, T]) -> dict[str, T]:
    """rqa's own entries for one of `TABLES`, then the plug-ins'."""
    entries = dict(built_in)
    for plugin in active_plugins():
        for name in plugin.tables[table].keys() & entries.keys():
            raise InputError(f"The plug-in {plugin.name} has {name!r} in {table}, but that name is taken. Rename it.")
        entries |= plugin.tables[table]
    return entries


@contextmanager
def explaining_plugin_faults() -> Iterator[None]:
    """Wraps each call that may reach a plug-in's code.

    An exception that passed through that code becomes a message, with the traceback from there on.
    What the code prints goes to standard error, so that it cannot corrupt JSON or CSV.
    """
    try:
        with stdout_to_stderr() if _owners else nullcontext():
            yield
    except (RqaError, Stopped):
        raise
    except (Exception, SystemExit) as error:
        frames = [frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__)]
        for depth, scope in enumerate(frames):
            if name := _owners.get(scope.get("__name__", "").partition(".")[0]):
                raise _fault(name, error, len(frames) - depth) from None
        raise


_owners: dict[str, str] = {}
"""The plug-in that each loaded top-level module belongs to."""


@cache
def load_file(path: str, code: bytes, copy: str | None = None) -> Plugin:
    """Execute the very bytes that are hashed, so that no stale .pyc or later edit can come between the two.

    If the file has been edited since, `copy` is where those bytes are, and tracebacks quote that.
    `__file__` is always `path`, so that the plug-in finds the files beside it.
    """
    sha256 = hashlib.sha256(code).hexdigest()
    module = ModuleType(f"rqa_plugin_{sha256[:12]}")
    module.__file__, sys.modules[module.__name__], _owners[module.__name__] = path, module, path
    with _loading(path):
        exec(compile(code, copy or path, "exec", dont_inherit=True), vars(module))
    return Plugin(path, sha256, _tables_of(module, path), code)


@cache
def load_installed(name: str) -> Plugin:
    """Its hash covers every Python file of its top-level package."""
    top = name.partition(":")[0].partition(".")[0]
    _owners[top] = name
    with _loading(name):
        module = pkgutil.resolve_name(name)
    package = sys.modules[top]
    files = sorted(file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py"))
    code = b"\0".join(file.read_bytes() for file in files or [Path(str(package.__file__))])
    return Plugin(name, hashlib.sha256(code).hexdigest(), _tables_of(module, name))


@cache
def _installed() -> list[Plugin]:
    from importlib.metadata import entry_points

    return [load_installed(name) for name in sorted({entry.value for entry in entry_points(group="rqa.plugins")})]


def _listed(typed: str) -> Plugin:
    path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if not os.path.isfile(path) or path.stat().st_size > MAX_BYTES:  # noqa: PTH113 - never raises
        raise InputError(
            f"RQA_PLUGINS lists {typed}, which is not a Python file of up to 1 MB.",
            f"Correct it, with {os.pathsep!r} between files.",
        )
    return load_file(str(path), path.read_bytes())


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with using_plugins(()), explaining_plugin_faults():  # Its own code may ask for the recipes.
            yield
    except RqaError:
        raise
    except Exception as error:  # None of its code has run, as after a syntax error.
        raise _fault(name, error, 0) from None


def _fault(name: str, error: BaseException, frames: int) -> InputError:
    lines = traceback.format_exception(error, limit=-frames, chain=False)
    return InputError(f"The plug-in {name} raised {type(error).__name__}: {error}\n{''.join(lines).rstrip()}")


def _tables_of(module: object, name: str) -> dict[str, Mapping[str, Any]]:
    from engine.spec.registry import checked_recipes

    tables = {table: getattr(module, table, {}) for table in TABLES}
    if not any(tables.values()):
        raise InputError(f"The plug-in {name} adds nothing.", f"Give it one of: {', '.join(TABLES)}.")
    tables["RECIPES"] = checked_recipes(tables["RECIPES"], name)
    for table, entries in tables.items():
        named = isinstance(entries, Mapping) and all(map(_is_plain_word, entries))
        if not named or (table != "RECIPES" and not all(map(callable, entries.values()))):
            shape = "needs names" if table == "RECIPES" else "must be a dict of functions, with names"
            raise InputError(f"In the plug-in {name}, {table} {shape} of lower-case letters, digits, _ and -.")
    return tables


def _is_plain_word(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_-]*", name) is not None and name != "none"
