"""Pinning the plug-ins of a run or a study, and loading those very ones again."""

import hashlib
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from engine.errors import InputError
from engine.files import ready_for_writing, replacing
from engine.plugins import Plugin, load_file, load_installed, using_plugins
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input


def pin_plugin(workspace: Workspace, plugin: Plugin) -> Input:
    """A file is copied into the workspace, so that editing it changes no run that has been queued."""
    if plugin.code is None:
        return Input("package", plugin.name, plugin.sha256)
    if _read_if_unchanged(copy := workspace.plugins / f"{plugin.sha256}.py", plugin.sha256) is None:
        with replacing(ready_for_writing(copy)) as partial:
            partial.write_bytes(plugin.code)
    return Input("file", workspace.portable(plugin.name), plugin.sha256)


def using_pinned(workspace: Workspace, pinned: Iterable[Input]) -> AbstractContextManager[None]:
    """Load these plug-ins in place of the environment's. It executes them, so they must come with a signature."""
    return using_plugins([_load(workspace, source) for source in pinned])


def _load(workspace: Workspace, source: Input) -> Plugin:
    if source.kind == "package":
        if (plugin := load_installed(source.name)).sha256 == source.revision:
            return plugin
    else:
        original = workspace.root / source.name
        if (code := _read_if_unchanged(original, source.revision)) is not None:
            return load_file(str(original), code)
        copy = workspace.plugins / f"{source.revision}.py"
        if (code := _read_if_unchanged(copy, source.revision)) is not None:
            return load_file(str(original), code, str(copy))
    raise InputError(f"The plug-in {source.name} has changed since it was queued. Put it back, or start a new run.")


def _read_if_unchanged(path: Path, sha256: str) -> bytes | None:
    with suppress(OSError):
        if hashlib.sha256(code := path.read_bytes()).hexdigest() == sha256:
            return code
    return None
