"""The files that the engine keeps in a run's folder. This loads no torch, so the console can ask about them."""

import json
from dataclasses import dataclass
from pathlib import Path

from engine.errors import RunError

WEIGHTS = "best"
"""The folder of the weights that the run keeps."""
CHECKPOINT = "checkpoint.safetensors"
PARTIAL = "partial"
"""The folder in which weights are written, before it is renamed to `WEIGHTS`."""
CHECKSUMS = "best.sha256"
EXPOSURE = "exposure.npz"
"""Hashes of the data that the run and its ancestors trained on, or used for model selection."""
SCORING = "scoring.npz"
"""The resume state of a run that only scores."""
GENERATING = "generating.jsonl"
"""The resume state of a run that generates questions."""
SHOTS = "shots.json"
"""The solved examples that a run shows a generative model."""
QUESTIONS = "questions.json"
"""The generated questions that passed the checks. The file lies with the weights, and is deleted with them."""

# The roles that an input can have in a run.
STARTING_MODEL_ROLE = "start"
"""The parent run or base model whose weights the run starts from."""
ENSEMBLE_MEMBER_ROLE = "member"
"""One of the models that `combine` joins."""
TEACHER = "teacher"
GENERATED = "generated"
GENERATOR = "generator"
IN_CHECKPOINT = (STARTING_MODEL_ROLE, ENSEMBLE_MEMBER_ROLE)
"""The roles whose weights a checkpoint contains. A run that has a checkpoint no longer needs those inputs."""


@dataclass(frozen=True)
class CheckpointInfo:
    """The part of a checkpoint that is not tensors: how far the run has come, and which weights it has kept."""

    step: int = 0
    evaluated_step: int | None = None
    kept_step: int | None = None
    kept_f1: float | None = None
    """The step and the val score of the weights that the run has selected so far."""
    threads: int = 1
    device: str = "cpu"
    skipped_steps: int = 0
    """The number of steps that overflowed in fp16."""
    best_f1: float | None = None
    evaluations_since_best: int = 0


def read_checkpoint_info(folder: Path) -> CheckpointInfo | None:
    """Read the metadata of the checkpoint in a run's folder, without its tensors. None if there is no checkpoint."""
    from safetensors import SafetensorError, safe_open

    path = folder / CHECKPOINT
    if not path.exists():
        return None
    path.open("rb").close()  # Raises the true error. safetensors reports an unreadable file as missing.
    try:
        with safe_open(path, framework="np") as file:
            stored = json.loads(file.metadata()["position"])  # How far the run has come.
        known_fields = CheckpointInfo.__dataclass_fields__.keys() & stored.keys()
        return CheckpointInfo(**{name: stored[name] for name in known_fields})
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise RunError(f"{path} is damaged ({error}).", "Delete it and resume, to start the run over.") from None
