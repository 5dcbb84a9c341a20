from dataclasses import dataclass
from pathlib import Path

import pytest

from engine import events
from engine.data.cutting import WindowCutter
from engine.data.io.sources import named_files
from engine.errors import RunError, Stopped
from engine.file_cache import FileCache
from engine.model.device import Device
from engine.model.reader import Reader
from engine.monitor import Monitor
from engine.run import Inputs, execute
from engine.spec import Lineage, parse_spec
from engine.training import meter
from tests.support.data import example
from tests.support.models import save_model


@dataclass
class Trained:
    """A run that the fixture `train` executed: its folder, its events, and the error that ended it, if any."""

    folder: Path
    events: list
    error: Exception | None = None

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def losses(self):
        return [event.loss for event in self.all(events.Stepped)]

    @property
    def notices(self):
        return [event.message for event in self.all(events.Notice)]

    @property
    def windows_computed(self):
        """By each of the run's evaluations."""
        return [event.computed for event in self.all(events.WindowsCounted)]

    @property
    def weights(self):
        return (self.folder / "best/model.safetensors").read_bytes()

    @property
    def results(self):
        (scored,) = self.all(events.Scored)
        return scored


@pytest.fixture
def train(tmp_path, small, monkeypatch):
    """A function that executes a small run in this process, and stops it after an event that `stop_after` accepts."""
    monkeypatch.setattr(meter, "SECONDS_BETWEEN_FLUSHES", 0)

    def train(name="run", stop_after=lambda event: False, members=(), cache=None, **fields):
        fields = {"recipe": "finetune"} | small | fields
        spec = parse_spec({field: value for field, value in fields.items() if value is not None}, len(members))
        data = {split: named_files(list(map(Path, entries))) for split, entries in spec.data.items()}
        trained = Trained(tmp_path / name, [])
        trained.folder.mkdir(exist_ok=True)
        monitor = Monitor(trained.events.append, lambda: any(map(stop_after, trained.events[-3:])))
        starts = list(members) or [Path(spec.model)]
        by_role = spec.inputs(Lineage(starts, [], starts[0]), lambda mark, typed: Path(typed))
        inputs = Inputs(by_role, data, cache, logit_cache=FileCache(cache / "logits") if cache else None)
        try:
            execute(spec, inputs, trained.folder, monitor)
        except (Stopped, RunError) as error:
            trained.error = error
        return trained

    return train


@pytest.fixture
def load(tmp_path):
    """A function that gives a reader without dropout, and a batch of windows of different lengths."""

    def load(family="distilbert", device=None, warn=lambda message: None):
        reader = Reader.load(save_model(tmp_path / family, family, dropout=0), device or Device(), 0, warn)
        examples = [example("the ship " * count + "left Oslo in 1802", "Oslo") for count in (1, 9, 4, 30, 2)]
        return reader, list(WindowCutter(reader.backend_tokenizer, 64, 8).cut(examples))

    return load
