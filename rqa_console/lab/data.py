"""Working on data files, with no run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rqa_console.lab.runs import Runs

if TYPE_CHECKING:
    from engine.augment import Augmented, Passage
    from engine.data.examples import Example
    from engine.evaluation.metrics import Summary

    Preview = tuple[Example, dict[str, Passage]]


class Data(Runs):
    def score(self, predictions: str | Path, *data: str | Path) -> "Summary":
        """EM and F1 of a predictions file, pooled over the data."""
        from engine.data.predictions import read_predictions
        from engine.evaluation.metrics import score_predictions
        from rqa_console.jobs.checks import read_labelled_data

        predicted = read_predictions(Path(predictions).expanduser())
        datasets = read_labelled_data(self.workspace, list(map(str, data)))
        examples = [example for dataset in datasets for example in dataset.examples]
        if repeats := len(examples) - len({example.id for example in examples}):
            self._warn(f"{repeats:,} questions repeat another's id, so one prediction is scored for both.")
        return score_predictions(predicted, examples)

    def augment(self, *data: str | Path, output: str | Path, **fields: Any) -> "Augmented":
        """Write the data and its edited copies as SQuAD JSON. `fields` are those of `finetune`."""
        from rqa_console.jobs.augmenting import write_augmented

        return write_augmented(self.workspace, list(map(str, data)), Path(output).expanduser(), fields)

    def preview_augmentation(self, *data: str | Path, **fields: Any) -> list["Preview"]:
        from rqa_console.jobs.augmenting import previews

        return previews(self.workspace, list(map(str, data)), fields)
