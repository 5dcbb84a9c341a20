"""The README of an exported model, written for strangers on a model hub.

It names data by file name and hash, and holds no path from this machine.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NotRequired, TypedDict

from engine.evaluation.metrics import mean_f1_and_em
from engine.evaluation.set_metrics import grade_prediction
from engine.events import ALL_DATASETS, Score
from engine.model.combination import COMBINATION
from engine.run_files import WEIGHTS
from engine.spec import SPLITS, stored_spec
from engine.systems.base import Prediction
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.samples import Clusters, ScoreSample, estimate_contrast
from rqa_console.reports.provenance import SHORT_HASH_LENGTH
from rqa_console.reports.render.exports import escape_markdown, to_markdown
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import scores_table
from rqa_console.reports.settings import format_setting
from rqa_console.workspace.ancestry import walk_ancestors
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

_INTRODUCTION = """This is a model for extractive question answering: given a question and a passage, it picks the span
of the passage that answers the question. It was made with rqa, a tool for training and comparing such models. The
licences of its base model and its training data apply.
"""
_USAGE = """## How to use it

```python
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

folder = "path/to/this/model"
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForQuestionAnswering.from_pretrained(folder)
```

The model gives start and end logits for each token. `rqa ask --model FOLDER` and `rqa predict --model FOLDER` also cut
long passages into overlapping windows and turn the logits into answers, with the settings stored in this folder.
"""
_USAGE_OF_SEVERAL_MODELS = f"""This folder holds several models, so set `folder` to one of its `member-*` folders.
`{COMBINATION}` says how they are combined. In an ensemble, the members' logits are added, weighted by `shares`. In a
set of experts, `experts` says which member answers for which data set.
"""
_USAGE_OF_ONNX = """## How to use it

`model.onnx` takes `input_ids`, `attention_mask` and, if the encoder uses them, `token_type_ids`, of any batch size and
length. It returns `start_logits` and `end_logits`. `rqa ask --model FOLDER` and `rqa predict --model FOLDER` run it
with ONNX Runtime. They also cut long passages into overlapping windows and turn the logits into answers.
"""
_ABOUT_SCORES = """F1 is the overlap between the predicted and the correct answer, and EM is the share of exact matches.
Both run from 0 to 100. `val` is the validation data, and `all` pools the data sets of a split.
"""
_ABOUT_TRAINING = "Each table gives the settings of one rqa run, from the earliest to the run that made this model.\n"
_SPLIT_LABELS = {"train": "training data", "val": "validation data", "test": "test data"}


class OnnxCheck(TypedDict):
    """How an exported ONNX model compares with the run that it was made from. It is stored as JSON."""

    int8: bool
    logit_gap: float
    """The largest difference between the two models' logits, before any quantization."""
    scores: list[Score]
    """The ONNX model's scores: first pooled, and then by data set."""
    run_f1: float | None
    delta_f1: float | None
    """The ONNX model's F1 minus the run's, on the same questions. The next two bound its 95% interval."""
    delta_f1_low: float | None
    delta_f1_high: float | None
    changes: NotRequired[dict[str, Any]]
    """The settings that the export was given in place of the run's. The ONNX model was scored with them."""


def onnx_check(
    settings: Mapping[str, Any],
    split: str,
    run_answers: Sequence[Answer],
    onnx_predictions: Sequence[Prediction],
    logit_gap: float,
    int8: bool,
) -> OnnxCheck:
    """Score an ONNX model's predictions, and compare them with the run's stored answers to the same questions.

    `logit_gap` is the largest difference between the two models' logits. It and `int8` are only recorded.
    """
    check = OnnxCheck(
        int8=int8, logit_gap=logit_gap, scores=[], run_f1=None, delta_f1=None, delta_f1_low=None, delta_f1_high=None
    )
    if not run_answers:
        return check

    # The export may give one span where the run gave sets, or the reverse. Both are then scored as sets.
    run_predictions = [answer.prediction for answer in run_answers]
    if any(prediction.parts is not None for prediction in (*run_predictions, *onnx_predictions)):
        run_predictions = [prediction.as_parts() for prediction in run_predictions]
        onnx_predictions = [prediction.as_parts() for prediction in onnx_predictions]
    run_f1 = [
        grade_prediction(prediction, answer.gold, settings["language"]).f1
        for answer, prediction in zip(run_answers, run_predictions, strict=True)
    ]
    grades = [
        grade_prediction(prediction, answer.gold, settings["language"])
        for answer, prediction in zip(run_answers, onnx_predictions, strict=True)
    ]
    datasets = [answer.dataset for answer in run_answers]
    for name in dict.fromkeys([ALL_DATASETS, *datasets]):
        selected = [graded for graded, dataset in zip(grades, datasets, strict=True) if name in (ALL_DATASETS, dataset)]
        f1, em = mean_f1_and_em(selected)
        score = Score(split=split, dataset=name, decoder=settings["decoder"], f1=f1, em=em, n=len(selected))
        check["scores"].append(score)

    onnx_sample = ScoreSample.of_one_model([graded.f1 for graded in grades])
    run_sample = ScoreSample.of_one_model(run_f1)
    passages = Clusters.of([answer.passage for answer in run_answers])
    delta, low, high, _ = estimate_contrast(onnx_sample, run_sample, passages).estimate.difference
    check["run_f1"] = run_sample.mean
    check["delta_f1"] = delta
    check["delta_f1_low"] = low
    check["delta_f1_high"] = high
    return check


def describe_onnx_check(check: OnnxCheck) -> str:
    """A few sentences on how an ONNX model's logits and scores compare with those of the original model."""
    logits = f"In float32, the ONNX model's logits were within {check['logit_gap']:.1g} of the original model's."
    if not check["scores"]:
        return f"{logits} The original model has no scores to compare with."

    pooled = check["scores"][0]  # The first score is over all the data sets.
    scores = f"On {pooled['n']:,} {pooled['split']} questions it scores {pooled['f1']:.2f} F1 and {pooled['em']:.2f} EM"
    if check["int8"]:
        scores += " in int8"
    if check.get("changes"):
        scores += f" with {_list_settings(check['changes'])}"
    interval = f"95% interval {check['delta_f1_low']:+z.2f} to {check['delta_f1_high']:+z.2f}"
    return f"{logits} {scores}. That is {check['delta_f1']:+z.2f} F1 compared with the original model ({interval})."


def model_card(
    run: Run,
    runs_by_id: Mapping[int, Run],
    settings: Mapping[str, Any],
    changes: Mapping[str, object],
    onnx: OnnxCheck | None = None,
) -> str:
    """The Markdown of an exported model's README: how to use the model, its scores, and how it was trained.

    `settings` are those that the exported model answers with, and `changes` are those of them that differ from the
    run's. `onnx` is given for an ONNX export.
    """
    lineage = _lineage(run, runs_by_id)
    blocks = [_front_matter(run, lineage, settings, changes, onnx), f"# {escape_markdown(run.name)}\n", _INTRODUCTION]

    if onnx:
        blocks.append(_USAGE_OF_ONNX)
    else:
        blocks.append(_USAGE)
        if (run.folder / WEIGHTS / COMBINATION).exists():  # The run combines several models.
            blocks.append(_USAGE_OF_SEVERAL_MODELS)
    blocks.append(_describe_abstention(settings))

    if onnx:
        blocks.append("## This ONNX model\n")
        blocks.append(f"{describe_onnx_check(onnx)} The scores below are those of the original model.\n")

    blocks.append("## Scores\n")
    if run.results:
        blocks += [_ABOUT_SCORES, to_markdown(scores_table(run, on_screen=True))]
    else:
        blocks.append("This model was not scored.\n")
    if changes:
        blocks.append(
            f"This model was exported with {_list_settings(changes)}. The scores above are from before that change.\n"
        )

    blocks += ["## How it was made\n", _ABOUT_TRAINING]
    blocks += [to_markdown(_settings_table(ancestor, runs_by_id)) for ancestor in lineage]
    return "\n".join(blocks)


def _front_matter(
    run: Run,
    lineage: Sequence[Run],
    settings: Mapping[str, Any],
    changes: Mapping[str, object],
    onnx: OnnxCheck | None,
) -> str:
    """The YAML header from which the Hugging Face Hub reads a model's library, task, base models and scores.

    `lineage` has the run and its ancestors. `changes` has the settings of the export that differ from the run's.
    """
    library = "onnx" if onnx else "transformers"
    lines = ["---", f"library_name: {library}", "pipeline_tag: question-answering"]

    models = [ancestor.record.model for ancestor in lineage]
    hub_names = {model.name for model in models if model and not model.is_folder}
    if hub_names:
        lines.append(f"base_model: {json.dumps(sorted(hub_names))}")

    if onnx:
        lines += _model_index(run.name, onnx["scores"], settings["decoder"])
    # With changed settings the run's scores no longer apply, and those of a collection are for another task.
    elif not changes and not run.spec.get("collection"):
        lines += _model_index(run.name, run.results, run.decoder)
    lines.append("---\n")
    return "\n".join(lines)


def _model_index(model_name: str, scores: Sequence[Score], decoder: str) -> list[str]:
    """The header's `model-index` line, with one decoder's scores on each data set. With no scores, there is no line."""
    results = []
    for score in scores:
        dataset = _public_name(score["dataset"])
        covers_all_datasets = dataset == ALL_DATASETS
        if score["decoder"] != decoder or covers_all_datasets:
            continue
        split = "validation" if score["split"] == "val" else "test"
        results.append(
            {
                "task": {"type": "question-answering", "name": "Question Answering"},
                "dataset": {"name": dataset, "type": dataset, "split": split},
                "metrics": [
                    {"type": "f1", "name": "F1", "value": round(score["f1"], 2)},
                    {"type": "exact_match", "name": "Exact Match", "value": round(score["em"], 2)},
                ],
            }
        )
    if not results:
        return []
    # JSON is valid YAML.
    index = json.dumps([{"name": one_line(model_name), "results": results}], ensure_ascii=False)
    return [f"model-index: {index}"]


def _public_name(dataset: str) -> str:
    """A data set's name without an absolute path, which would reveal the author's machine.

    A relative name such as `news/dev` keeps its folder, which tells it from `law/dev`.
    """
    path = PurePath(dataset)
    return one_line(path.name if path.is_absolute() else dataset)


def _describe_abstention(settings: Mapping[str, Any]) -> str:
    """A paragraph on whether the model may give no answer, and how to decode its logits accordingly."""
    if settings["answers"] == "all":
        return (
            "An answer may have several spans. A token is likely to start or end one if its logit exceeds that of the "
            f"first token (such as `[CLS]`). rqa gives the spans from a confidence of {settings['span_threshold']:g}.\n"
        )
    # The decoder named "course" never abstains.
    if settings["no_answer"] != "on" or settings["decoder"] == "course":
        return (
            "The model always gives an answer. If you decode the logits yourself, "
            "do not let the first token (such as `[CLS]`) be the answer.\n"
        )
    return (
        "The model may give no answer. The score for no answer is that of the first token (such as `[CLS]`), in the "
        "window where it is lowest. The model gives no answer if that score exceeds the best span's by more than "
        f"{settings['no_answer_threshold']:g}.\n"
    )


def _list_settings(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())


def _lineage(run: Run, runs_by_id: Mapping[int, Run]) -> list[Run]:
    """A run and those of its ancestors that still exist, each once, with parents before their children."""

    def existing_parents(child: Run) -> list[Run]:
        return [runs_by_id[parent_id] for parent_id in child.parents if parent_id in runs_by_id]

    return list(walk_ancestors([run], existing_parents, key=lambda ancestor: ancestor.id, parents_first=True))


def _settings_table(run: Run, runs_by_id: Mapping[int, Run]) -> Table:
    """A table of what a run started from, its data files, its settings and its number of steps."""
    rows = _starting_point_rows(run, runs_by_id)
    for split, files in run.record.data.items():
        names = [f"{PurePath(file.name).name} (sha256 {file.sha256[:SHORT_HASH_LENGTH]})" for file in files]
        rows.append((_SPLIT_LABELS.get(split, split), ", ".join(names)))

    input_fields = stored_spec(run.spec).named_inputs  # Those that name a model, run or file, such as `teacher`.
    own_settings = Lineages({}).settings(run)  # With no other runs to look up, no parent's settings are added.
    for name, value in own_settings.items():
        # The first word also catches "train content" and "model revision".
        is_listed_above = name.split()[0] in ("model", "from", *SPLITS)
        if is_listed_above or value is None:
            continue
        # A local path is cut to its last part, so that the card does not reveal the author's folders.
        is_local_path = name in input_fields and value[0] in "/.~"
        rows.append((name, PurePath(value).name if is_local_path else format_setting(value)))

    if run.total_steps:
        rows.append(("steps", f"{run.total_steps:,}"))
    return Table(run.title, [Column("Setting"), Column("Value")], rows)


def _starting_point_rows(run: Run, runs_by_id: Mapping[int, Run]) -> list[tuple[str, str]]:
    """A "started from" row for a run's base model, or for each of its parent runs."""
    sources = []
    model = run.record.model
    if model:
        name = PurePath(model.name).name if model.is_folder else model.name
        sources.append(f"{name} (revision {model.revision[:SHORT_HASH_LENGTH]})")
    for parent in run.record.parents:
        if parent.id in runs_by_id:
            sources.append(f"run {parent.id}")
        else:
            sources.append("a run that has been removed")
    return [("started from", source) for source in sources]
