"""Working on data files, with no run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.events import OnProgress
from rqa_console.lab.runs import Runs

if TYPE_CHECKING:
    from engine.augment import Augmented, Passage
    from engine.data.examples import Example
    from engine.evaluation.metrics import Summary
    from rqa_console.datasets.fetching import Fetched

    Preview = tuple[Example, dict[str, Passage]]


class Data(Runs):
    def score(self, predictions: str | Path | Mapping[str, str], *data: str | Path) -> "Summary":
        """EM and F1 of answers by id, or of a file of them, pooled over the data."""
        from engine.data.io.predictions import read_predictions
        from engine.evaluation.metrics import score_predictions
        from rqa_console.datasets.files import read_labelled_data

        predicted = (
            predictions if isinstance(predictions, Mapping) else read_predictions(Path(predictions).expanduser())
        )
        datasets = read_labelled_data(self.workspace, list(map(str, data)))
        examples = [example for dataset in datasets for example in dataset.examples]
        if repeats := len(examples) - len({example.id for example in examples}):
            self._warn(f"{repeats:,} questions repeat another's id, so one prediction is scored for both.")
        return score_predictions(predicted, examples)

    def check_data(self, *data: str | Path) -> dict[str, Any]:
        """Counts, lengths and overlaps, as `rqa data check --json` prints them."""
        from rqa_console.datasets.files import read_data
        from rqa_console.reports.data_check import check

        return check(read_data(self.workspace, list(map(str, data))))

    def convert(self, *data: str | Path, output: str | Path) -> int:
        """Write the data as one SQuAD file. Returns its number of questions."""
        from rqa_console.datasets.converting import convert

        return convert(self.workspace, list(map(str, data)), Path(output).expanduser(), self._warn)

    def fetch(
        self,
        *parts: str,
        mirror: str | None = None,
        on_download: Callable[[str], OnProgress] = lambda file: lambda done, total: None,
    ) -> list["Fetched"]:
        """Download the benchmark, or some of its folders or data sets. Each file's outcome says if it failed."""
        from rqa_console.datasets.fetching import fetch

        return list(fetch(self.workspace, parts, mirror, on_download))

    def augment(self, *data: str | Path, output: str | Path, **fields: Any) -> "Augmented":
        """Write the data and its edited copies as SQuAD JSON. `fields` are those of `finetune`."""
        from rqa_console.datasets.augmenting import write_augmented

        return write_augmented(self.workspace, list(map(str, data)), Path(output).expanduser(), fields)

    def preview_augmentation(self, *data: str | Path, **fields: Any) -> list["Preview"]:
        from rqa_console.datasets.augmenting import previews

        return previews(self.workspace, list(map(str, data)), fields)
