"""What a recipe that writes files instead of training, such as `generate`, is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.data.windows import WindowCutter, Windows
from engine.model.device import Device
from engine.model.ensemble import LoadedModel
from engine.monitor import Monitor


@dataclass(frozen=True)
class RunContext:
    """A run's model, data and inputs. Files that the recipe writes into `folder/partial/` end up with the weights."""

    model: LoadedModel
    device: Device
    cutter: WindowCutter
    train: Mapping[str, Windows]
    inputs: Mapping[str, Sequence[Path]]
    folder: Path
    monitor: Monitor
