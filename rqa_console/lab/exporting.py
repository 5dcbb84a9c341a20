"""Taking results elsewhere: a run's model to a folder, and runs' curves to a tracker."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from engine.events import OnProgress
from engine.extras import require_extra
from rqa_console.jobs.restart import Stranded
from rqa_console.lab.models import weights_of
from rqa_console.lab.reading import RunRef
from rqa_console.store.points import points_after
from rqa_console.workspace.inputs import reading_settings
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.model_card import OnnxCheck

ONNX_CHECK = "onnx-check.json"
_QUESTIONS_TO_SCORE = 1000
_SECONDS_BETWEEN_SYNCS, _SECONDS_AFTER_A_FAILURE = 2.0, 10.0


def export_model(
    lab: "Lab",
    ref: RunRef,
    folder: str | Path,
    *,
    onnx: bool = False,
    int8: bool = False,
    progress: OnProgress = lambda done, total: None,
    **fields: Any,
) -> Path:
    """Write a folder for stock transformers or ONNX Runtime, with a model card. `fields` change how it answers."""
    from engine.model.combination import read_combination
    from engine.model.export_folder import exported
    from engine.model.inference_config import with_overrides
    from engine.model.source import find_model
    from engine.spec import parse_spec
    from engine.systems.span_reader import checked_confidence
    from rqa_console.reports.model_card import model_card

    run, target = lab.run(ref), Path(folder).expanduser().absolute()
    least = {"min_confidence": checked_confidence(fields.pop("min_confidence"))} if "min_confidence" in fields else {}
    settings = with_overrides(_settings_of(run), fields)
    reading = parse_spec({**settings, "recipe": "eval"}, parents=1).model_dump() | least
    weights, check = find_model(str(weights_of(run))).folder, None
    if onnx or int8:
        require_extra("Writing ONNX", "onnx", "onnx", "onnxscript", "onnxruntime")
        if read_combination(weights):
            raise InputError(
                "An ensemble or a set of experts is several models. Export a member to ONNX, or their average."
            )
    with exported(weights, reading, target, lab.workspace.locked()) as staging:
        if onnx or int8:
            check = _convert(lab, run, staging, int8, progress)
            (staging / ONNX_CHECK).write_text(json.dumps(check, indent=2) + "\n")
        card = model_card(run, {other.id: other for other in lab.runs()}, reading, fields | least, check)
        (staging / "README.md").write_text(card, encoding="utf-8")
    return target


def _settings_of(run: Run) -> dict[str, Any]:
    return reading_settings(RunFolder(run.id, run.folder))


def _convert(lab: "Lab", run: Run, folder: Path, int8: bool, progress: OnProgress) -> "OnnxCheck":
    """It is checked and scored on the run's stored questions, so the data's files are not needed."""
    from engine.data.examples import DataSet, Example
    from engine.model.onnx.export import convert, quantize
    from engine.systems.span_reader import Answerer
    from rqa_console.reports.model_card import onnx_check

    split = run.scored_splits()[-1] if run.results else "val"
    stored = lab.answers(run, split)
    answers = (
        [stored[i * len(stored) // _QUESTIONS_TO_SCORE] for i in range(_QUESTIONS_TO_SCORE)]
        if len(stored) > _QUESTIONS_TO_SCORE
        else stored
    )
    examples = [Example(answer.id, answer.question, answer.passage, tuple(answer.gold)) for answer in answers]
    lab.on_task("writing ONNX")
    samples = examples or [Example("", "Who built it?", "The engine was built by Ada in 1843. " * n) for n in (1, 9)]
    gap = convert(folder, samples, run.spec["max_length"], run.spec["overlap"])
    if int8:
        lab.on_task("quantizing")
        quantize(folder)
    by_name: dict[str, list[Example]] = {}
    for answer, example in zip(answers, examples, strict=True):  # A data set's questions are stored together.
        by_name.setdefault(answer.dataset, []).append(example)
    answerer = Answerer(folder, _settings_of(run) | {"precision": "auto", "min_confidence": 0}, lab.warn)
    said = answerer.predict([DataSet(name, tuple(own)) for name, own in by_name.items()], progress) if answers else []
    return onnx_check(run, split, answers, [prediction.text for prediction in said], gap, int8)


def sync(
    lab: "Lab",
    tracker: str,
    destination: str | Path,
    *refs: RunRef,
    experiment: str | None = None,
    follow: bool = False,
) -> dict[str, int]:
    """Send `tensorboard` or `mlflow` what it lacks of these runs, or of all. With `follow`, until none is active.

    Returns how many `runs` and `values` were sent.
    """
    from rqa_console.trackers import Tracker, TrackerDown, opener

    def send(run: Run, to: Tracker) -> None:
        known = to.last_steps(run)
        points = lab.index.read(lambda store: points_after(store, run, known, to.escape))
        if sent := to.send(run, points):
            values[run.id] += sent

    ids, values = [run.id for run in lab.find(refs)] or None, Counter[int]()
    with opener(tracker, str(destination), experiment or lab.workspace.root.name) as connect:
        opened, seen = None, dict[int, object]()
        while True:
            stranded = lab.restart_queue() if follow else Stranded()
            has_more = not ids and active_studies(lab.workspace).keys() - stranded.studies
            runs: Sequence[Run] = lab.runs(ids=ids)
            try:
                opened = opened or connect()
                for run in runs:
                    if run.started and seen.get(run.id) != (
                        state := (run.journal_offset, run.name, run.tags, run.note)
                    ):
                        send(run, opened)
                        seen[run.id] = state
            except TrackerDown as error:
                if not follow:
                    raise
                opened = None  # It is asked again what it has, since a request may have half arrived.
                lab.index.warn_once(f"{error.cause} It is tried again, and nothing is lost.")
                time.sleep(_SECONDS_AFTER_A_FAILURE)
                continue
            if not follow or not (has_more or any(run.active and run.id not in stranded.runs for run in runs)):
                return {"runs": len(values), "values": values.total()}
            time.sleep(_SECONDS_BETWEEN_SYNCS)
