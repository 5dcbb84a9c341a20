"""The files that the engine keeps in a run's folder. This loads no torch, so the console can ask about them."""

import json
from dataclasses import dataclass
from pathlib import Path

from engine.errors import RunError

WEIGHTS = "best"
CHECKPOINT = "checkpoint.safetensors"
PARTIAL = "partial"
CHECKSUMS = "best.sha256"
EXPOSURE = "exposure.npz"
"""Hashes of what the run and its ancestors were trained on and chosen on."""
SCORING = "scoring.npz"
"""How far a run that does not train has come with its questions."""
GENERATING = "generating.jsonl"
"""How far a run that generates questions has come."""
QUESTIONS = "questions.json"
"""The questions that it kept. They lie beside its weights, and stay for as long as those do."""

TEACHER, GENERATED, GENERATOR = "teacher", "generated", "generator"
# Roles of inputs whose weights a checkpoint holds, so that a run that has one needs them no more.
START, MEMBER = IN_CHECKPOINT = "start", "member"


@dataclass(frozen=True)
class CheckpointInfo:
    """How far a run has come: the part of a checkpoint that is not tensors."""

    step: int = 0
    evaluated_step: int | None = None
    kept_step: int | None = None
    kept_f1: float | None = None
    threads: int = 1
    device: str = "cpu"
    skipped_steps: int = 0
    best_f1: float | None = None
    evaluations_since_best: int = 0


def read_checkpoint_info(folder: Path) -> CheckpointInfo | None:
    from safetensors import SafetensorError, safe_open

    path = folder / CHECKPOINT
    if not path.exists():
        return None
    path.open("rb").close()  # safetensors would call a file that may not be read missing.
    try:
        with safe_open(path, framework="np") as file:
            stored = json.loads(file.metadata()["position"])
        return CheckpointInfo(
            **{name: stored[name] for name in CheckpointInfo.__dataclass_fields__.keys() & stored.keys()}
        )
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise RunError(f"{path} is damaged ({error}).", "Delete it and resume, to start the run over.") from None
