"""Pinning the plug-ins of a run or a study by their content, and loading exactly those versions later."""

import hashlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from engine.errors import InputError
from engine.files import atomic_write, prepare_output_file
from engine.plugins import Plugin, load_file, load_installed, using_plugins
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input


def pin_plugin(workspace: Workspace, plugin: Plugin) -> Input:
    """Describe a plug-in, with the hash of its content, as a run's input.

    A plug-in file is copied into the workspace, so that editing it changes no queued run.
    """
    if plugin.code is None:  # An installed package.
        return Input("package", plugin.name, plugin.sha256)
    copy = workspace.plugins / f"{plugin.sha256}.py"
    if _read_if_unchanged(copy, plugin.sha256) is None:
        with atomic_write(prepare_output_file(copy)) as partial:
            partial.write_bytes(plugin.code)
    return Input("file", workspace.portable(plugin.name), plugin.sha256)


def using_recorded_plugins(workspace: Workspace, pinned: Iterable[Input]) -> AbstractContextManager[None]:
    """A context in which a run's or a study's recorded plug-in versions replace those of the environment.

    This executes their code, so first check by its signature that this user queued the run or the study.
    """
    return using_plugins([_load_pinned(workspace, source) for source in pinned])


def _load_pinned(workspace: Workspace, source: Input) -> Plugin:
    """Load the version of a plug-in whose hash is `source.revision`.

    It comes from the installed package, the original file, or else the workspace's copy of that file.
    """
    if source.kind == "package":
        plugin = load_installed(source.name)
        if plugin.sha256 == source.revision:
            return plugin
    else:
        original = workspace.root / source.name
        code = _read_if_unchanged(original, source.revision)
        if code is not None:
            return load_file(str(original), code)
        copy = workspace.plugins / f"{source.revision}.py"
        code = _read_if_unchanged(copy, source.revision)
        if code is not None:
            return load_file(str(original), code, str(copy))
    raise InputError(f"The plug-in {source.name} has changed since it was queued. Put it back, or start a new run.")


def _read_if_unchanged(path: Path, sha256: str) -> bytes | None:
    """The file's content, or None if it cannot be read or no longer has this hash."""
    try:
        code = path.read_bytes()
    except OSError:
        return None
    return code if hashlib.sha256(code).hexdigest() == sha256 else None
