import pytest

from engine.data.windows import WindowCutter
from engine.model.device import Device
from engine.model.reader import Reader
from tests.support.data import example
from tests.support.models import save_model


@pytest.fixture
def load(tmp_path):
    """A reader without dropout, and a batch of windows of different lengths."""

    def load(family="distilbert", device=None, warn=lambda message: None):
        reader = Reader.load(save_model(tmp_path / family, family, dropout=0), device or Device(), 0, warn)
        examples = [example("the ship " * count + "left Oslo in 1802", "Oslo") for count in (1, 9, 4, 30, 2)]
        return reader, list(WindowCutter(reader.backend_tokenizer, 64, 8).cut(examples))

    return load
