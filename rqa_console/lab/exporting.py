"""Exporting a run's model to a folder, for transformers or ONNX Runtime."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError, require_extra
from engine.events import OnProgress
from engine.model.combination import read_combination
from engine.model.inference_config import with_overrides
from engine.model.source import check_window_fits
from rqa_console.lab.models import finished_weights
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.inputs import inference_settings_of
from rqa_console.workspace.record import RECIPES_WITHOUT_WEIGHTS
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder, has_no_model

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.model_card import OnnxCheck

ONNX_CHECK = "onnx-check.json"
_MAX_QUESTIONS_TO_SCORE = 1000
# The conversion is checked on these if the run has no stored answers.
_SAMPLE_QUESTION = "Who built it?"
_SAMPLE_SENTENCE = "The engine was built by Ada in 1843. "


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
    """Write a finished run's model and a model card to a new or empty folder. Returns the folder's full path.

    The folder loads in stock transformers. With `onnx` it holds `model.onnx` instead, which is checked against the
    run's own answers, and `int8` also quantizes that. `progress` is called with (done, total) during the check.
    `fields`, such as `max_length` or `min_confidence`, change the settings with which the exported model answers.
    """
    from engine.model.export_folder import staged_export
    from rqa_console.reports.model_card import model_card

    run = lab.run(ref)
    target = Path(folder).expanduser().absolute()
    as_onnx = onnx or int8
    settings, changes = _exported_settings(run, fields)
    if as_onnx:
        modules = ("onnx", "onnxscript", "onnxruntime")
        require_extra("Writing ONNX", "onnx", *modules)  # Raises if `rqa[onnx]` is not installed.

    def find_weights() -> Path:
        weights = finished_weights(run)
        check_window_fits(weights, settings["max_length"])
        # `read_combination` finds something only if the folder combines several models.
        if as_onnx and read_combination(weights):
            raise InputError(
                "An ensemble or a set of experts is several models. ONNX holds only one. "
                "Export one of those models, or the average of their weights."
            )
        return weights

    # These are read first, since the run may be deleted while its model is converted.
    runs_by_id = {other.id: other for other in lab.runs()}
    # The splits are listed test first, so this is val if the run has it.
    split = run.scored_splits()[-1] if run.results else "val"
    answers: Sequence[Answer] = []
    if as_onnx and not run.spec.get("collection"):  # The stored answers lack the other documents of a collection.
        answers = _sample_evenly(lab.answers(run, split), _MAX_QUESTIONS_TO_SCORE)

    # This copies the weights under the lock, and moves the copy to `target` once the block has added its files.
    with staged_export(find_weights, settings, target, lab.workspace.locked()) as staging:
        check = None
        if as_onnx:
            check = _convert_and_check(lab, staging, settings, split, answers, int8, progress)
            check["changes"] = changes
            (staging / ONNX_CHECK).write_text(json.dumps(check, indent=2) + "\n")
        readme = model_card(run, runs_by_id, settings, changes, check)
        (staging / "README.md").write_text(readme, encoding="utf-8")
    return target


def _exported_settings(run: Run, fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """All the settings with which the exported model answers, and the subset that the user gave in `fields`."""
    from engine.spec import parse_spec
    from engine.systems.span_reader import checked_confidence

    if run.recipe in RECIPES_WITHOUT_WEIGHTS:
        raise has_no_model(run.id, run.recipe)
    spec_fields = dict(fields)
    confidence = {}
    if "min_confidence" in spec_fields:  # It is not a field of any spec, so it is checked on its own.
        confidence["min_confidence"] = checked_confidence(spec_fields.pop("min_confidence"))
    # `inference_settings_of` are the run's inference settings, such as its window length and decoder.
    merged = with_overrides(inference_settings_of(RunFolder(run.id, run.folder)), spec_fields)
    # Validate the settings as those of an `eval` with one parent run, which then needs no `model`.
    settings = parse_spec({**merged, "recipe": "eval"}, parents=1).model_dump()
    changes = {name: settings[name] for name in spec_fields if name in settings}
    return settings | confidence, changes | confidence


def _sample_evenly(answers: Sequence[Answer], count: int) -> Sequence[Answer]:
    """At most `count` of the answers, at even intervals."""
    if len(answers) <= count:
        return answers
    return [answers[i * len(answers) // count] for i in range(count)]


def _convert_and_check(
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
    # The conversion compares the two models' logits on some examples. These serve if the run has no stored answers.
    short_and_long = [Example("", _SAMPLE_QUESTION, _SAMPLE_SENTENCE * sentences) for sentences in (1, 9)]
    lab.on_task("writing ONNX in int8" if int8 else "writing ONNX")
    logit_gap = convert_to_onnx(folder, examples or short_and_long, settings["max_length"], settings["overlap"], int8)

    # A data set's answers are stored together, so grouping keeps the order, and predictions line up with `answers`.
    examples_by_dataset: dict[str, list[Example]] = {}
    for answer, example in zip(answers, examples, strict=True):
        examples_by_dataset.setdefault(answer.dataset, []).append(example)
    datasets = [DataSet(name, tuple(group)) for name, group in examples_by_dataset.items()]
    # The model answers with the settings in the folder, as it will for whoever is given the folder.
    answerer = Answerer(folder, {"precision": "auto"}, lab.warn)
    predictions = answerer.predict(datasets, progress) if datasets else []
    return onnx_check(settings, split, answers, predictions, logit_gap, int8)
