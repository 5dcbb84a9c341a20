"""Using a run's model. `answerer` and `predict` load torch into the calling process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.checksums import verify
from engine.errors import InputError
from engine.events import OnProgress
from engine.model.source import find_model, is_onnx
from engine.run_files import WEIGHTS
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.jobs.asking import AnswerClient
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.endpoints import require_reusable_endpoint
from rqa_console.workspace.inputs import inference_settings_of, locate
from rqa_console.workspace.record import RECIPES_WITHOUT_WEIGHTS
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder, has_no_model, weights_removed

if TYPE_CHECKING:
    from engine.data.examples import Example
    from engine.file_cache import FileCache
    from engine.systems.answerer import BaseAnswerer
    from rqa_console.lab import Lab

# A .jsonl file of predictions has each answer's runners-up too.
_CANDIDATES_IN_JSONL = 4


def answerer(
    lab: "Lab", run: RunRef | None = None, *, model: str | Path | None = None, expert: str | None = None, **fields: Any
) -> "BaseAnswerer":
    """Load a model into this process. Returns an `Answerer`, whose `ask(question, text)` gives answers.

    Give either a finished `run`, or a `model` by its name on the Hub or its folder. If it is a set of experts (several
    models, of which one is picked for each data set), `expert` names the one that answers everything. `fields`, such as
    `max_length` or `decoder`, are those of the recipe `eval` that affect answers, and default to the run's. A run
    of the recipe `prompt` answers with its prompt and shots, and takes only `top_windows`.
    """
    # Without the cache the model is loaded now, so that the answerer outlasts the run's files.
    return open_answerer(lab, run, model, expert, fields, logit_cache=None)


def open_answerer(
    lab: "Lab",
    run: RunRef | None,
    model: str | Path | None,
    expert: str | None,
    fields: Mapping[str, Any],
    logit_cache: "FileCache | None",
) -> "BaseAnswerer":
    """Check the arguments of `answerer` or `predict`, and open the model that they name."""
    from engine.model.inference_config import READING_FIELDS
    from engine.spec import parse_reader_spec
    from engine.systems.span_reader import Answerer

    if (run is None) == (model is None):
        raise InputError("Say which model to use, with one of --from RUN and --model NAME_OR_FOLDER.")
    unknown_fields = fields.keys() - set(READING_FIELDS)
    if unknown_fields:
        raise InputError(f"{min(unknown_fields)} has no effect on answering. These do: {', '.join(READING_FIELDS)}.")
    if run is None:
        return Answerer(_model_folder(str(model)), fields, lab.warn, expert, logit_cache)
    source = lab.run(run)
    if source.recipe == "prompt":
        others = fields.keys() - {"top_windows"}
        if others or expert:
            raise InputError(f"{min(others, default='expert')} has no effect on a generative model. Leave it out.")
        system = _prompted_system(lab, source)
        if fields.get("top_windows", "auto") != "auto":
            system.top_windows = system.collection_windows = parse_reader_spec(
                {"recipe": "eval", "model": "any", **fields}
            ).top_windows
        return system
    folder = finished_weights(source)
    # The inference settings that the run used, such as its window length and decoder.
    settings = inference_settings_of(RunFolder(source.id, source.folder))
    return Answerer(folder, fields, lab.warn, expert, logit_cache, settings)


def _prompted_system(lab: "Lab", run: Run) -> "BaseAnswerer":
    """The generative model of a finished `prompt` run, with that run's prompt and shots."""
    from engine.spec import PromptSpec, parse_spec
    from engine.systems.prompt_run import read_shots
    from engine.systems.prompted import PromptedSystem, open_chat_model

    folder = RunFolder(run.id, run.folder)
    require_reusable_endpoint(lab.workspace, folder, run.spec)
    if run.status != "done":
        raise InputError(f"{run.title} has not finished: it is {run.status}.")
    spec = parse_spec(run.spec | {"probe": None})
    assert isinstance(spec, PromptSpec)
    model_folder = None
    if spec.endpoint:
        lab.on_task(f"asking {spec.model} at {spec.remote_host}")
    else:
        model_folder = locate(lab.workspace, folder.record.starts[0])
    model = open_chat_model(spec, model_folder, lab.warn)
    return PromptedSystem(spec, model, read_shots(run.folder), lab.workspace.replies, lab.warn)


def _model_folder(model: str) -> Path:
    """The verified folder of a model that is given by name or folder. One from the Hub is downloaded if need be."""
    if is_onnx(model):
        folder = Path(model).expanduser()
        verify(folder)
        return folder
    return find_model(model).folder


def answer_client(lab: "Lab") -> AnswerClient:
    """A client that answers questions with runs' models, which it loads in another process."""
    return AnswerClient(lab.workspace)


def predict(
    lab: "Lab",
    *data: Data,
    run: RunRef | None = None,
    model: str | Path | None = None,
    expert: str | None = None,
    output: str | Path | None = None,
    limit: int | None = None,
    progress: OnProgress = lambda done, total: None,
    **fields: Any,
) -> dict[str, str | list[str]]:
    """Answer every question in the data, in this process. Returns the answers by id, as lists with `answers="all"`.

    `run`, `model`, `expert` and `fields` choose the model and its settings, as for `answerer`. `output` also writes the
    answers, as JSON, JSON Lines with confidences, or CSV, by its suffix. `limit` takes only so many questions of each
    data set. `progress` is called with (done, total).
    """
    from engine.data.io.prediction_writing import (
        WRITTEN_SUFFIXES,
        answer_of,
        write_predictions,
        write_rated_predictions,
    )
    from rqa_console.datasets.files import check_output, read_data
    from rqa_console.workspace.config import logit_cache_of

    entries = as_data_paths(lab.workspace, [*data])
    path = Path(output).expanduser() if output else None
    if path:
        if path.suffix.lower() not in WRITTEN_SUFFIXES:
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(WRITTEN_SUFFIXES)}.")
        check_output(lab.workspace, entries, path)
    check_limit(limit)
    # `with_unlabelled` puts back the questions that have no label, which scoring leaves out.
    datasets = [dataset.with_unlabelled().limited(limit) for dataset in read_data(lab.workspace, entries)]
    examples = [example for dataset in datasets for example in dataset.examples]
    check_ids_are_unique(examples)

    is_jsonl = path is not None and path.suffix.lower() == ".jsonl"
    candidate_count = _CANDIDATES_IN_JSONL if is_jsonl else 1
    loaded = open_answerer(lab, run, model, expert, fields, logit_cache_of(lab.workspace))
    all_candidates = loaded.candidates(datasets, candidate_count, progress)
    candidates_by_id = {example.id: candidates for example, candidates in zip(examples, all_candidates, strict=True)}
    predictions = {
        question_id: answer_of(candidates, loaded.has_parts) for question_id, candidates in candidates_by_id.items()
    }
    if path and is_jsonl:
        write_rated_predictions(path, candidates_by_id, loaded.has_parts)
    elif path:
        write_predictions(path, predictions)
    return predictions


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"limit cannot be {limit}: use 1 question or more.")


def check_ids_are_unique(examples: Sequence["Example"]) -> None:
    """Raise an InputError if two examples share an id, unless they have the same question and passage."""
    content_by_id: dict[str, tuple[str, str]] = {}
    for example in examples:
        content = (example.question, example.passage)
        first_content = content_by_id.setdefault(example.id, content)
        if content != first_content:
            raise InputError(
                f"Different questions share the id {example.id!r}, and predictions hold one answer for each id. "
                "Predict on each file alone, or make the ids unique with `rqa data convert`."
            )


def finished_weights(run: Run) -> Path:
    """A run's model folder. Raises an InputError unless the run is done and the folder is whole and undamaged."""
    weights = run.folder / WEIGHTS
    if run.recipe in RECIPES_WITHOUT_WEIGHTS:
        raise has_no_model(run.id, run.recipe)
    if run.status != "done":
        message = f"{run.title} has not finished: it is {run.status}."
        if weights.is_dir():
            message += f" Its best weights so far can be used with --model {weights}"
        raise InputError(message)
    if not weights.is_dir():
        raise weights_removed(run.id)
    return find_model(str(weights)).folder
