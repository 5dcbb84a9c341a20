"""Using a finished model: predictions for data sets, and answers to single questions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.data.examples import DataSet, Example
from engine.data.io.limits import passage_problem
from engine.data.spans import without_surrogates
from engine.data.windows import WindowCutter
from engine.errors import InputError
from engine.evaluation.confidence import Candidate
from engine.evaluation.evaluator import Evaluator
from engine.events import OnProgress
from engine.model.inference_config import read_inference_config
from engine.model.source import check_window_fits
from engine.spec import parse_spec


class Answerer:
    """A loaded model that answers questions, with the windows and decoder of the run that made it."""

    def __init__(
        self, folder: Path, fields: Mapping[str, Any], warn: Callable[[str], None], expert: str | None = None
    ) -> None:
        """`fields` are those of the `eval` recipe. They override what the model's own run used."""
        inference = read_inference_config(folder)
        chosen = {**inference.fields, **fields}
        self.min_confidence = checked_confidence(chosen.pop("min_confidence", 0))
        self.spec = parse_spec({**chosen, "recipe": "eval", "model": str(folder)})
        check_window_fits(folder, self.spec.max_length)
        self._knows_no_answer = inference.knows_no_answer

        from engine.model.device import choose_device
        from engine.model.ensemble import load_model
        from engine.model.memory import explaining_out_of_memory

        device = choose_device(self.spec.precision, warn)
        with explaining_out_of_memory(device):
            model = load_model(folder, device, self.spec.seed, warn)
        if expert and expert.lower() not in model.expert_names:
            known = ", ".join(sorted(model.expert_names))
            raise InputError(
                f"There is no expert {expert!r}. {f'Choose one of: {known}.' if known else 'This model has none.'}"
            )
        self._source = model.source.for_data(expert) if expert else model.source
        self._cutter = WindowCutter(model.tokenizer, self.spec.max_length, self.spec.overlap)

    def ask(self, question: str, text: str, top: int = 3) -> list[Candidate]:
        """The best answer in `text`, then the runners-up."""
        check_question(question, top)
        check_text(text)
        example = Example("", without_surrogates(question).strip(), without_surrogates(text))
        return self.candidates([DataSet("", (example,), labelled=False)], top)[0]

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[str]:
        """An answer for each example, found as a run's evaluation finds it."""
        return [found[0].text for found in self.candidates(datasets, 1, progress)]

    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """For each example, its answer and the runners-up. One that is not sure enough gives way to the empty one."""
        windows = {dataset.name: self._cutter.cut(dataset.examples) for dataset in datasets}
        may_lack_one = {d.name: d.unanswerable > 0 if d.labelled else self._knows_no_answer for d in datasets}
        thresholds = {name: self.spec.threshold_for(may) for name, may in may_lack_one.items()}
        evaluator = Evaluator("test", windows, self.spec.decoder, self.spec.max_answer_length, thresholds)
        return [
            [Candidate("", 0, 0, found[0].probability), *(one for one in found if one.text)][:top]
            if found[0].text and found[0].probability < self.min_confidence
            else found
            for found in evaluator.predict(self._source, progress, runners_up=top - 1).candidates()
        ]


def checked_confidence(typed: Any) -> float:
    with suppress(ValueError, TypeError):
        if 0 <= float(typed) <= 1:
            return float(typed)
    raise InputError(f"min_confidence cannot be {typed!r}: give a number from 0 to 1.")


def check_question(question: str, top: int) -> None:
    if not question.strip():
        raise InputError("The question is empty.")
    if top < 1:
        raise InputError(f"top cannot be {top}: ask for 1 answer or more.")


def check_text(text: str) -> None:
    if problem := passage_problem(text):
        raise InputError(f"The text {problem}")
