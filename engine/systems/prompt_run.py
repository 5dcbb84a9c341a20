"""Executing a run of the recipe `prompt`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.augment.probes import apply_probe
from engine.data.examples import DataSet
from engine.data.selection import DataFiles, select_examples
from engine.errors import InputError
from engine.evaluation.grader import Grader
from engine.events import (
    ALL_DATASETS,
    EVALUATING,
    NO_DECODER,
    TESTING,
    CostMeasured,
    Prepared,
    Score,
    Scored,
    WindowsCounted,
)
from engine.files import atomic_write
from engine.monitor import Monitor
from engine.prompting.prompts import Shot, draw_shots
from engine.prompting.replies import ChatModel
from engine.run_files import SHOTS
from engine.spec import PromptSpec
from engine.systems.prompted import PromptedAnswer, PromptedSystem, count_problems, describe_problems, open_chat_model
from engine.versions import library_versions

_PROBE_SEED = 42
"""The default seed of `eval`, so that a probe makes the same edits for both, whichever seed draws the shots."""


def execute_prompt(
    spec: PromptSpec,
    model_folder: Path | None,
    files: DataFiles,
    *,
    cache: Path | None,
    replies_folder: Path,
    folder: Path,
    monitor: Monitor,
) -> None:
    """Ask the model every val and test question, and report its answers, scores and costs.

    `folder` is the run's own. A resumed run starts over, and finds its earlier replies under `replies_folder`.
    """
    selection = select_examples(spec, files, cache, monitor)
    shots = draw_shots(selection.examples("train"), spec.shots, spec.seed)
    with atomic_write(folder / SHOTS) as partial:  # For `ask` and `predict`.
        partial.write_text(json.dumps(shots))
    model = open_chat_model(spec, model_folder, monitor.warn)
    system = PromptedSystem(spec, model, shots, replies_folder, monitor.warn)
    monitor.emit(_prepared_event(spec, model))

    answers_by_split = {}
    try:
        for split, task in (("val", EVALUATING), ("test", TESTING)):
            datasets = _prepare_datasets(spec, split, getattr(selection, split), monitor)
            examples = [example for dataset in datasets for example in dataset.examples]
            if examples:
                answers_by_split[split] = datasets, system.answer(examples, monitor.task(task))
    finally:
        monitor.emit(WindowsCounted(system.requests_sent, system.requests_cached))

    scores = []
    for split, (datasets, answers) in answers_by_split.items():
        scores += _report_split(spec, split, datasets, answers, monitor)
    monitor.emit(Scored(0, scores))


def read_shots(folder: Path) -> list[Shot]:
    """The shots that the run in `folder` drew."""
    try:
        return [Shot(*map(str, fields)) for fields in json.loads((folder / SHOTS).read_bytes())]
    except (OSError, ValueError, TypeError):
        raise InputError(f"{folder / SHOTS} is missing or damaged. Repeat the run.") from None


def _prepared_event(spec: PromptSpec, model: ChatModel) -> Prepared:
    """The event that says where the model runs."""
    if spec.remote_host:
        return Prepared(0, spec.remote_host, "", spec.concurrency, library_versions("rqa", "openai"))
    import torch

    from engine.prompting.local_model import LocalModel

    assert isinstance(model, LocalModel)
    versions = library_versions("rqa", "torch", "transformers", "tokenizers")
    return Prepared(0, model.device.name, model.device.precision, torch.get_num_threads(), versions)


def _prepare_datasets(spec: PromptSpec, split: str, datasets: Sequence[DataSet], monitor: Monitor) -> list[DataSet]:
    """Warn of the problems in a split's files, and apply the run's probe if it has one."""
    prepared = []
    for dataset in datasets:
        for problem in dataset.describe_problems():
            monitor.warn(f"{split} data {problem}")
        if spec.probe:
            dataset = replace(dataset, examples=tuple(apply_probe(spec.probe, dataset.examples, _PROBE_SEED)))
        if dataset.examples:
            prepared.append(dataset)
        elif spec.probe:
            monitor.warn(f"{split} data {dataset.name}: The probe {spec.probe} applies to no question.")
    return prepared


def _report_split(
    spec: PromptSpec, split: str, datasets: Sequence[DataSet], answers: Sequence[PromptedAnswer], monitor: Monitor
) -> list[Score]:
    """Emit one split's warnings, answers and cost. Returns its scores, with the counts of special replies."""
    for message in describe_problems(answers):
        monitor.warn(f"{split} data: {message}")
    grader = Grader(split, {dataset.name: dataset.examples for dataset in datasets}, spec.language)
    predictions = [answer.prediction for answer in answers]
    for answered in grader.answers({NO_DECODER: predictions}):
        monitor.emit(answered)
    monitor.emit(_cost_event(split, answers))

    dataset_names = [dataset.name for dataset in datasets for _ in dataset.examples]
    scores = grader.scores(predictions, NO_DECODER)
    for score in scores:
        named_answers = zip(dataset_names, answers, strict=True)
        own_answers = [answer for name, answer in named_answers if score["dataset"] in (name, ALL_DATASETS)]
        score["metrics"] |= {f"replies_{name}": count for name, count in count_problems(own_answers).items()}
    return scores


def _cost_event(split: str, answers: Sequence[PromptedAnswer]) -> CostMeasured:
    """What the replies cost when they were first given. A count is unknown if the server left out any part of it."""

    def total(counts: Sequence[int | None]) -> int | None:
        return None if None in counts else sum(count or 0 for count in counts)

    replies = [reply for answer in answers for reply in answer.replies]
    return CostMeasured(
        split,
        questions=len(answers),
        seconds=sum(reply.seconds for reply in replies),
        input_tokens=total([reply.input_tokens for reply in replies]),
        output_tokens=total([reply.output_tokens for reply in replies]),
    )
