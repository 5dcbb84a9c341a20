"""Setting up a run's training: its method, its state and its loop."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.data.windows import Windows
from engine.evaluation.scoring import Scoring
from engine.model.inference_config import CONFIG_KEY, inference_fields
from engine.model.saved_model import SavedModel
from engine.monitor import Monitor
from engine.run_files import WEIGHTS, CheckpointInfo
from engine.spec import TrainingSpec
from engine.spec.registry import RECIPES, all_recipes, resolve_code
from engine.training.backprop import Backprop
from engine.training.loop import Loop
from engine.training.method import Method, Setup
from engine.training.state import TrainingState
from engine.training.step_logits import StepLogits


def make_method(spec: TrainingSpec, setup: Setup) -> Method:
    """Create the training method of the spec's recipe."""
    recipe = all_recipes()[spec.recipe]
    assert recipe.method, "every recipe with a TrainingSpec has a method"
    method: Method = resolve_code(recipe.method)(spec, setup)
    return method


def build_loop(
    spec: TrainingSpec,
    model: SavedModel,
    train: Mapping[str, Windows],
    inputs: Mapping[str, Sequence[Path]],
    scoring: Scoring,
    folder: Path,
    checkpoint: CheckpointInfo | None,
    monitor: Monitor,
) -> Loop:
    """Load the model and set up its training loop, at the checkpoint's step if there is a checkpoint.

    `train` has the windows by data set, and `inputs` the run's folders and files by role. `folder` is the run's own.
    """
    reader = model.reader
    # Settings for inference, such as the window's length, go into the config to be saved with the weights.
    setattr(reader.model.config, CONFIG_KEY, inference_fields(spec.model_dump()))
    setup = Setup(reader, Backprop(reader), train, inputs, monitor, model.runtime.cache)
    state = TrainingState(make_method(spec, setup), setup, folder)
    if checkpoint:
        state.load_checkpoint(checkpoint)
    logits = StepLogits(model, folder / WEIGHTS, is_resumed=bool(checkpoint), is_plugin=spec.recipe not in RECIPES)
    return Loop(spec, state, logits, scoring, monitor)
