"""The README of an exported model. It names data by name and hash, and holds no path from this machine."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NotRequired, TypedDict

from engine.evaluation.metrics import grade, mean
from engine.events import POOLED, Score
from engine.model.combination import COMBINATION
from engine.run_files import WEIGHTS
from engine.spec import SPLITS, stored_spec
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.samples import Clusters, ScoreSample, contrast
from rqa_console.reports.render.exports import markdown, markdown_text
from rqa_console.reports.render.table import Cell, Column, Table
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import scores_table
from rqa_console.reports.settings import shown
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

_USE = """## Use

```python
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForQuestionAnswering.from_pretrained(folder)
```

`rqa ask --model FOLDER` and `rqa predict --model FOLDER` also cut long texts into windows and decode the logits, with
the settings that gave these scores.
"""
_SEVERAL = f"""
This folder holds several models. `folder` above is one of its `member-*` folders, and `{COMBINATION}` says how they
combine: an ensemble adds their logits by its `shares`, and `experts` gives each name its member.
"""


_USE_ONNX = """## Use

`model.onnx` takes `input_ids`, `attention_mask` and, if the encoder has them, `token_type_ids`, of any batch size and
length. It gives `start_logits` and `end_logits`. `rqa ask --model FOLDER` and `rqa predict --model FOLDER` run it with
ONNX Runtime, and also cut long texts into windows and decode the logits.
"""


class OnnxCheck(TypedDict):
    """How an ONNX model stands to the run that it was made from."""

    int8: bool
    logit_gap: float
    """Before any quantizing."""
    scores: list[Score]
    """Its own, pooled and then by data set."""
    run_f1: float | None
    delta_f1: float | None
    delta_f1_low: float | None
    delta_f1_high: float | None
    changes: NotRequired[dict[str, Any]]
    """The settings that the export was given, and was scored with in place of the run's."""


def onnx_check(
    settings: Mapping[str, Any], split: str, stored: Sequence[Answer], said: Sequence[str], gap: float, int8: bool
) -> OnnxCheck:
    grades = [grade(text, answer.gold, settings["language"]) for answer, text in zip(stored, said, strict=True)]
    scores = []
    for name in dict.fromkeys([POOLED, *(answer.dataset for answer in stored)] if stored else ()):
        own = [one for one, answer in zip(grades, stored, strict=True) if name in (POOLED, answer.dataset)]
        f1, em = mean(own)
        scores.append(Score(split=split, dataset=name, decoder=settings["decoder"], f1=f1, em=em, n=len(own)))
    before = delta = low = high = None
    if stored:
        ours, theirs = (ScoreSample.of_one_model([one.f1 for one in side]) for side in (grades, stored))
        passages = Clusters.of([answer.passage for answer in stored])
        delta, low, high, _ = contrast(ours, theirs, passages).estimate.difference
        before = theirs.mean
    return OnnxCheck(
        int8=int8, logit_gap=gap, scores=scores, run_f1=before, delta_f1=delta, delta_f1_low=low, delta_f1_high=high
    )


def check_in_words(check: OnnxCheck) -> str:
    words = f"In float32, its logits were within {check['logit_gap']:.1g} of the run's."
    if not check["scores"]:
        return f"{words} The run has no scores to set it against."
    return words + (
        " On {n:,} {split} questions it scores {f1:.2f} F1 and {em:.2f} EM".format_map(check["scores"][0])
        + " in int8" * check["int8"]
        + (f" with {_listed(check['changes'])}" if check.get("changes") else "")
        + ". That is {delta_f1:+z.2f} F1 from the run ".format_map(check)
        + "(95% interval {delta_f1_low:+z.2f} to {delta_f1_high:+z.2f}).".format_map(check)
    )


def _listed(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())


def model_card(
    run: Run,
    everything: Mapping[int, Run],
    settings: Mapping[str, Any],
    changes: Mapping[str, object],
    onnx: OnnxCheck | None = None,
) -> str:
    """`settings` are those that the exported model answers with, and `changes` those of them that are not the run's."""
    lineage = _lineage(run, everything)
    bases = {origin.name for made in lineage if (origin := made.record.model) and not origin.is_folder}
    front = ["---", f"library_name: {'onnx' if onnx else 'transformers'}", "pipeline_tag: question-answering"]
    front += [f"base_model: {json.dumps(sorted(bases))}"] if bases else []
    if onnx:
        front += _model_index(run.name, onnx["scores"], settings["decoder"])
    elif not changes:  # A model's page would show the run's scores without the remark that they are out of date.
        front += _model_index(run.name, run.results, run.decoder)
    parts = [
        "\n".join([*front, "---\n"]),
        f"# {markdown_text(run.name)}\n\nA model for extractive question answering, made with rqa. "
        "The licences of its base model and its data apply.\n",
        _USE_ONNX if onnx else _USE + _SEVERAL * (run.folder / WEIGHTS / COMBINATION).exists(),
        _abstention_in_words(settings),
        *([f"## This ONNX model\n\n{check_in_words(onnx)} The scores below are the run's.\n"] if onnx else []),
        "## Scores\n\n" + (markdown(scores_table(run)) if run.results else "It was not scored.\n"),
        *[f"rqa answers with {_listed(changes)}. The scores above are from before that change.\n"] * bool(changes),
        "## How it was made\n",
        *(markdown(_recipe(made, everything)) for made in lineage),
    ]
    return "\n".join(parts)


def _abstention_in_words(settings: Mapping[str, Any]) -> str:
    if settings["no_answer"] != "on" or settings["decoder"] == "course":
        return "It always gives an answer, so leave out the first token when you decode.\n"
    return (
        "It may give no answer. It does so where the score of the first token, in the window where that is lowest, "
        f"beats the best span's by more than {settings['no_answer_threshold']:g}.\n"
    )


def _model_index(model_name: str, scores: Sequence[Score], decoder: str) -> list[str]:
    """The Hub's form for scores. JSON is YAML too."""
    results = [
        {
            "task": {"type": "question-answering", "name": "Question Answering"},
            "dataset": {"name": name, "type": name, "split": "validation" if score["split"] == "val" else "test"},
            "metrics": [
                {"type": kind, "name": title, "value": round(value, 2)}
                for kind, title, value in (("f1", "F1", score["f1"]), ("exact_match", "Exact Match", score["em"]))
            ],
        }
        for score in scores
        if score["decoder"] == decoder and (name := _public_name(score["dataset"])) != POOLED
    ]
    index = json.dumps([{"name": one_line(model_name), "results": results}], ensure_ascii=False)
    return [f"model-index: {index}"] * bool(results)


def _public_name(dataset: str) -> str:
    """`news/dev` keeps its folder, which tells it from `law/dev`. A full path would show the author's machine."""
    path = PurePath(dataset)
    return one_line(path.name if path.is_absolute() else dataset)


def _lineage(run: Run, everything: Mapping[int, Run]) -> list[Run]:
    """Oldest first."""
    parents = [everything[parent] for parent in run.parents if parent in everything]
    earlier = [ancestor for parent in parents for ancestor in _lineage(parent, everything)]
    return list({made.id: made for made in [*earlier, run]}.values())


def _recipe(run: Run, everything: Mapping[int, Run]) -> Table:
    rows: list[Sequence[Cell]] = []
    if origin := run.record.model:
        name = PurePath(origin.name).name if origin.is_folder else origin.name
        rows.append(["started from", f"{name} (revision {origin.revision[:12]})"])
    for parent in run.record.parents:
        rows.append(["started from", f"run {parent.id}" if parent.id in everything else "a run that has been removed"])
    for split, files in run.record.data.items():
        rows.append([split, ", ".join(f"{PurePath(file.name).name} (sha256 {file.sha256[:12]})" for file in files)])
    paths = stored_spec(run.spec).named_inputs
    for name, value in Lineages({}).settings(run).items():
        if name.split()[0] not in ("model", "from", *SPLITS) and value is not None:
            rows.append([name, PurePath(value).name if name in paths and value[0] in "/.~" else shown(value)])
    rows += [["steps", f"{run.total_steps:,}"]] if run.total_steps else []
    return Table(run.title, [Column("Setting"), Column("Value")], rows)
