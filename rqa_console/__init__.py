"""rqa's user side: queue, store, reports, CLI and console. `from rqa_console import Lab` is the Python API."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """Import `Lab` on first use, since a worker imports this package too and must not load the database code."""
    if name != "Lab":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.lab").Lab
