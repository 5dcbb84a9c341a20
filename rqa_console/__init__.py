"""The experiment console: queue, store, reports, and the two faces. `from rqa_console import Lab` is the Python API."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """On first use, since a worker imports this package too, and must not load the store."""
    if name != "Lab":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.lab").Lab
