"""Which published build of torch suits a machine's NVIDIA driver and GPUs.

The table follows PyTorch's RELEASE.md. `make install` needs it before any package is there, so this module imports
only the standard library.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

Capability = tuple[int, int]
"""A GPU's compute capability, such as (7, 0) for a V100 and (9, 0) for an H100."""


class TorchBuild(NamedTuple):
    """A published build of torch, with the drivers and GPUs that it supports."""

    cuda: str
    oldest_driver: int
    oldest_gpu: Capability
    newest_generation: float
    """The highest major compute capability that the build has kernels for."""
    pip_arguments: str

    def runs_on(self, capability: Capability) -> bool:
        return self.oldest_gpu <= capability and capability[0] <= self.newest_generation


DEFAULT_BUILD = TorchBuild("13.0", 580, (7, 5), math.inf, "torch==2.13.0")
# In order of preference.
BUILDS = (
    DEFAULT_BUILD,
    TorchBuild("12.6", 525, (5, 0), 9, "torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126"),
    # For Blackwell on a driver older than 580. torch 2.11 is the last with a build for CUDA 12.8.
    TorchBuild("12.8", 570, (7, 5), 12, "torch==2.11.0 --index-url https://download.pytorch.org/whl/cu128"),
)


def choose_build(driver_version: str, capabilities: Sequence[Capability]) -> TorchBuild | None:
    """The build that runs on the most of these GPUs under this driver, or None if no build runs on any."""

    def count_supported_gpus(build: TorchBuild) -> int:
        return sum(build.runs_on(capability) for capability in capabilities)

    driver_major = int(driver_version.partition(".")[0])
    candidates = [build for build in BUILDS if driver_major >= build.oldest_driver]
    if capabilities:  # An old driver does not report them, and then its version alone decides.
        candidates = [build for build in candidates if count_supported_gpus(build)]
    return max(candidates, key=count_supported_gpus, default=None)


def why_no_build(driver_version: str, capabilities: Sequence[Capability]) -> str:
    """A message that says why `choose_build` finds no build for this machine, and what would help."""
    builds_for_gpus = list(BUILDS)
    if capabilities:
        builds_for_gpus = [build for build in BUILDS if any(build.runs_on(gpu) for gpu in capabilities)]
    if not builds_for_gpus:
        return "This GPU is too old for any build of torch that rqa can use."
    needed = min(build.oldest_driver for build in builds_for_gpus)
    return f"No build of torch that rqa can use runs on driver {driver_version}. Update it to {needed} or later."
