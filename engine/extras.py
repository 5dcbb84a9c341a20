"""Checking for optional dependencies."""

from importlib.util import find_spec

from engine.errors import InputError


def require_extra(purpose: str, extra: str, *modules: str) -> None:
    """Raise an InputError if one of the modules is missing. It says that `purpose` needs `rqa[extra]` installed."""
    for module in modules:
        if not find_spec(module):
            raise InputError(f"{purpose} needs {module}.", f"Install it with: pip install 'rqa[{extra}]'")
