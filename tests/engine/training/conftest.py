from dataclasses import dataclass
from pathlib import Path

import pytest

from engine import events
from engine.data.sources import named_files
from engine.errors import RunError, Stopped
from engine.monitor import Monitor
from engine.run import Inputs, execute
from engine.spec import parse_spec
from engine.training import meter


@dataclass
class Trained:
    folder: Path
    events: list
    error: Exception | None = None

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def losses(self):
        return [event.loss for event in self.all(events.Stepped)]

    @property
    def weights(self):
        return (self.folder / "best/model.safetensors").read_bytes()

    @property
    def results(self):
        (scored,) = self.all(events.Scored)
        return scored


@pytest.fixture
def train(tmp_path, small, monkeypatch):
    """Executes a run in this process. It is asked to stop after the first event that `stop_after` accepts."""
    monkeypatch.setattr(meter, "SECONDS_BETWEEN_READINGS", 0)

    def train(name="run", stop_after=lambda event: False, **fields):
        fields = {"recipe": "finetune"} | small | fields
        spec = parse_spec({field: value for field, value in fields.items() if value is not None})
        data = {split: named_files(list(map(Path, entries))) for split, entries in spec.data.items()}
        trained = Trained(tmp_path / name, [])
        trained.folder.mkdir(exist_ok=True)
        monitor = Monitor(trained.events.append, lambda: any(map(stop_after, trained.events[-3:])))
        try:
            execute(spec, Inputs(lambda: Path(spec.model), data), trained.folder, monitor)
        except (Stopped, RunError) as error:
            trained.error = error
        return trained

    return train
