"""Working on data files, with no run."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.events import OnProgress

if TYPE_CHECKING:
    from engine.augment import Augmented, Passage
    from engine.data.examples import Example
    from engine.evaluation.metrics import Summary
    from rqa_console.datasets.fetching import Fetched
    from rqa_console.lab import Lab

    Preview = tuple[Example, dict[str, Passage]]


def score(lab: "Lab", predictions: str | Path | Mapping[str, str], *data: str | Path) -> "Summary":
    """EM and F1 of answers by id, or of a file of them, pooled over the data."""
    from engine.data.io.predictions import read_predictions
    from engine.evaluation.metrics import score_predictions
    from rqa_console.datasets.files import read_labelled_data

    predicted = predictions if isinstance(predictions, Mapping) else read_predictions(Path(predictions).expanduser())
    datasets = read_labelled_data(lab.workspace, list(map(str, data)))
    examples = [example for dataset in datasets for example in dataset.examples]
    if repeats := len(examples) - len({example.id for example in examples}):
        lab.warn(f"{repeats:,} questions repeat another's id, so one prediction is scored for both.")
    return score_predictions(predicted, examples)


def check_data(lab: "Lab", *data: str | Path) -> dict[str, Any]:
    """Counts, lengths and overlaps, as `rqa data check --json` prints them."""
    from rqa_console.datasets.files import read_data
    from rqa_console.reports.data_check import check

    return check(read_data(lab.workspace, list(map(str, data))))


def check_output(lab: "Lab", data: Sequence[str], output: Path) -> None:
    """Refuses to write over one of the data's files."""
    from rqa_console.datasets.files import check_output

    check_output(lab.workspace, data, output)


def convert(lab: "Lab", *data: str | Path, output: str | Path) -> int:
    """Write the data as one SQuAD file. Returns its number of questions."""
    from rqa_console.datasets.converting import convert

    return convert(lab.workspace, list(map(str, data)), Path(output).expanduser(), lab.warn)


def fetch(
    lab: "Lab",
    *parts: str,
    mirror: str | None = None,
    on_download: Callable[[str], OnProgress] = lambda file: lambda done, total: None,
) -> list["Fetched"]:
    """Download the benchmark, or some of its folders or data sets. Each file's outcome says if it failed."""
    from rqa_console.datasets.fetching import fetch

    return list(fetch(lab.workspace, parts, mirror, on_download))


def augment(lab: "Lab", *data: str | Path, output: str | Path, **fields: Any) -> "Augmented":
    """Write the data and its edited copies as SQuAD JSON. `fields` are those of `finetune`."""
    from rqa_console.datasets.augmenting import write_augmented

    return write_augmented(lab.workspace, list(map(str, data)), Path(output).expanduser(), fields)


def preview_augmentation(lab: "Lab", *data: str | Path, **fields: Any) -> list["Preview"]:
    from rqa_console.datasets.augmenting import previews

    return previews(lab.workspace, list(map(str, data)), fields)
