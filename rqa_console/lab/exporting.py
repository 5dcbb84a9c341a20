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
from engine.model.combination import read_combination
from engine.model.inference_config import with_overrides
from engine.model.source import check_window_fits
from rqa_console.jobs.restart import Stranded
from rqa_console.lab.models import weights_of
from rqa_console.lab.reading import RunRef
from rqa_console.store.points import points_after
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.inputs import reading_settings
from rqa_console.workspace.run_folder import RunFolder, has_no_model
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
    from engine.model.export_folder import exported
    from rqa_console.reports.model_card import model_card

    run = lab.run(ref)
    target = Path(folder).expanduser().absolute()
    as_onnx = onnx or int8
    settings, changes = _exported_settings(run, fields)
    if as_onnx:
        require_extra("Writing ONNX", "onnx", "onnx", "onnxscript", "onnxruntime")

    def find_weights() -> Path:
        weights = weights_of(run)
        check_window_fits(weights, settings["max_length"])
        if as_onnx and read_combination(weights):
            raise InputError(
                "An ensemble or a set of experts is several models. Export a member to ONNX, or their average."
            )
        return weights

    # Read first, since the run may be deleted while its model is converted.
    everything = {other.id: other for other in lab.runs()}
    split = run.scored_splits()[-1] if run.results else "val"
    answers = _evenly_spaced(lab.answers(run, split), _QUESTIONS_TO_SCORE) if as_onnx else []

    with exported(find_weights, settings, target, lab.workspace.locked()) as staging:
        check = None
        if as_onnx:
            check = _convert(lab, staging, settings, split, answers, int8, progress)
            check["changes"] = changes
            (staging / ONNX_CHECK).write_text(json.dumps(check, indent=2) + "\n")
        card = model_card(run, everything, settings, changes, check)
        (staging / "README.md").write_text(card, encoding="utf-8")
    return target


def _exported_settings(run: Run, fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings with which the exported model answers, and those of them that `fields` gave."""
    from engine.spec import parse_spec
    from engine.systems.span_reader import checked_confidence

    if run.recipe == "score":
        raise has_no_model(run.id)
    given = dict(fields)
    confidence = {}
    if "min_confidence" in given:  # It is no field of a spec.
        confidence["min_confidence"] = checked_confidence(given.pop("min_confidence"))
    merged = with_overrides(reading_settings(RunFolder(run.id, run.folder)), given)
    settings = parse_spec({**merged, "recipe": "eval"}, parents=1).model_dump()
    return settings | confidence, {name: settings[name] for name in given if name in settings} | confidence


def _evenly_spaced(answers: Sequence[Answer], count: int) -> Sequence[Answer]:
    if len(answers) <= count:
        return answers
    return [answers[i * len(answers) // count] for i in range(count)]


def _convert(
    lab: "Lab",
    folder: Path,
    settings: dict[str, Any],
    split: str,
    answers: Sequence[Answer],
    int8: bool,
    progress: OnProgress,
) -> "OnnxCheck":
    """Write `model.onnx`, and score it on the questions of the run's stored `answers`. No data file is needed."""
    from engine.data.examples import DataSet, Example
    from engine.systems.span_reader import Answerer
    from rqa_console.jobs.onnx_conversion import convert_to_onnx
    from rqa_console.reports.model_card import onnx_check

    examples = [Example(answer.id, answer.question, answer.passage, tuple(answer.gold)) for answer in answers]
    samples = examples or [Example("", "Who built it?", "The engine was built by Ada in 1843. " * n) for n in (1, 9)]
    lab.on_task("writing ONNX in int8" if int8 else "writing ONNX")
    gap = convert_to_onnx(folder, samples, settings["max_length"], settings["overlap"], int8)

    by_name: dict[str, list[Example]] = {}
    for answer, example in zip(answers, examples, strict=True):  # A data set's questions are stored together.
        by_name.setdefault(answer.dataset, []).append(example)
    datasets = [DataSet(name, tuple(own)) for name, own in by_name.items()]
    # It answers with the settings in the folder, as it will for whoever is given the folder.
    answerer = Answerer(folder, {"precision": "auto"}, lab.warn)
    said = answerer.predict(datasets, progress) if datasets else []
    return onnx_check(settings, split, answers, [prediction.text for prediction in said], gap, int8)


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
