"""Using a run's model. `answerer` and `predict` load torch into the calling process."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.checksums import verify
from engine.errors import InputError
from engine.events import OnProgress
from engine.model.source import find_model, is_onnx
from engine.run_files import WEIGHTS
from rqa_console.datasets.in_memory import Data, entries_of
from rqa_console.jobs.asking import AnswerClient
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.inputs import reading_settings
from rqa_console.workspace.run_folder import RunFolder, has_no_model, weights_removed
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from engine.systems.span_reader import Answerer
    from rqa_console.lab import Lab


def answerer(
    lab: "Lab", run: RunRef | None = None, *, model: str | Path | None = None, expert: str | None = None, **fields: Any
) -> "Answerer":
    """A run's model, or any other by name or folder. `fields` are those of `eval`, and default to the run's."""
    from engine.model.inference_config import READING_FIELDS, with_overrides
    from engine.systems.span_reader import Answerer

    if (run is None) == (model is None):
        raise InputError("Say which model to use, with one of --from RUN and --model NAME_OR_FOLDER.")
    if unknown := fields.keys() - set(READING_FIELDS):
        raise InputError(f"{min(unknown)} has no effect on answering. These do: {', '.join(READING_FIELDS)}.")
    if run is None:
        if is_onnx(str(model)):
            folder = Path(str(model)).expanduser()
            verify(folder)
        else:
            folder = find_model(str(model)).folder
        return Answerer(folder, fields, lab.warn, expert)
    found = lab.run(run)
    folder = weights_of(found)
    settings = reading_settings(RunFolder(found.id, found.folder))
    return Answerer(folder, with_overrides(settings, fields), lab.warn, expert)


def asker(lab: "Lab") -> AnswerClient:
    """Answers from runs' models, which are loaded in another process."""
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
) -> dict[str, str]:
    """Answers by question id. `output` also writes them, as JSON, JSON Lines or CSV by its suffix."""
    from engine.data.io.prediction_writing import WRITTEN_SUFFIXES, write_predictions, write_rated_predictions
    from rqa_console.datasets.files import check_output, read_data

    entries, path = entries_of(lab.workspace, [*data]), Path(output).expanduser() if output else None
    if path:
        if path.suffix.lower() not in WRITTEN_SUFFIXES:
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(WRITTEN_SUFFIXES)}.")
        check_output(lab.workspace, entries, path)
    if limit is not None and limit < 1:
        raise InputError(f"limit cannot be {limit}: use 1 question or more.")
    datasets = [dataset.with_left_out().limited(limit) for dataset in read_data(lab.workspace, entries)]
    examples = [example for dataset in datasets for example in dataset.examples]
    asked: dict[str, tuple[str, str]] = {}
    for example in examples:
        if asked.setdefault(example.id, content := (example.question, example.passage)) != content:
            raise InputError(
                f"Different questions share the id {example.id!r}, and predictions hold one answer an id. "
                "Predict on each file alone, or make the ids unique with `rqa data convert`."
            )
    in_full = path is not None and path.suffix.lower() == ".jsonl"
    found = lab.answerer(run, model=model, expert=expert, **fields).candidates(datasets, 4 if in_full else 1, progress)
    rated = {example.id: some for example, some in zip(examples, found, strict=True)}
    predictions = {id: some[0].text for id, some in rated.items()}
    if path:
        write_rated_predictions(path, rated) if in_full else write_predictions(path, predictions)
    return predictions


def weights_of(run: Run) -> Path:
    """A finished run's model folder, once it is known to be whole and undamaged."""
    weights = run.folder / WEIGHTS
    if run.recipe == "score":
        raise has_no_model(run.id)
    if run.status != "done":
        so_far = f" Its best weights so far can be used with --model {weights}" if weights.is_dir() else ""
        raise InputError(f"{run.title} has not finished: it is {run.status}.{so_far}")
    if not weights.is_dir():
        raise weights_removed(run.id)
    return find_model(str(weights)).folder
