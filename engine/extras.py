"""Optional dependencies, and the command that installs one that is missing."""

from importlib.util import find_spec

from engine.errors import InputError


def require_extra(purpose: str, extra: str, *modules: str) -> None:
    for module in (module for module in modules if not find_spec(module)):
        raise InputError(f"{purpose} needs {module}.", f"Install it with: pip install 'rqa[{extra}]'")
