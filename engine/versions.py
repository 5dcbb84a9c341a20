"""The versions of the libraries that a run uses."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version


def library_versions(*names: str) -> dict[str, str]:
    """Python's version, and that of each named library that is installed."""
    versions = {"python": platform.python_version()}
    for name in names:
        with suppress(PackageNotFoundError):  # rqa may run from its source, and few runs need nltk.
            versions[name] = version(name)
    return versions
