"""Using a trained span reader: predictions for whole data sets, and answers to single questions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from engine.data.cutting import WindowCutter
from engine.data.examples import DataSet, Example
from engine.data.excerpts import Excerpts, Grid
from engine.data.windows import Windows
from engine.errors import InputError
from engine.evaluation.confidence import Candidate
from engine.evaluation.evaluator import Evaluator, LogitSource
from engine.events import OnProgress
from engine.file_cache import FileCache, content_key
from engine.gc_pause import gc_paused
from engine.model.abstention import has_learned_to_abstain
from engine.model.inference_config import read_inference_config, with_overrides
from engine.model.onnx.reader import OnnxReader
from engine.model.source import check_window_fits, hash_model_files, is_onnx, longest_window
from engine.retrieval.top_windows import keep_top_windows
from engine.spec import ReaderSpec, parse_reader_spec
from engine.spec.auto_settings import default_window_settings
from engine.spec.reader import COLLECTION_TOP_WINDOWS
from engine.systems.answerer import BaseAnswerer
from engine.systems.base import AnswerPart, Prediction


class Answerer(BaseAnswerer):
    """A loaded model that answers questions, with the windows and decoder of the run that made it."""

    def __init__(
        self,
        folder: Path,
        fields: Mapping[str, Any],
        warn: Callable[[str], None],
        expert: str | None = None,
        logit_cache: FileCache | None = None,
        run_settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Load the model in `folder`. If that holds a model for each of several data sets, `expert` names one.

        `fields` override the settings stored with the model. They are those of the recipe `eval`, and `min_confidence`.
        `run_settings` are those in the record of the run that made the model. With a `logit_cache`, the model may be
        loaded only later, when it has to compute.
        """
        stored_settings = with_overrides(read_inference_config(folder), run_settings or {})
        settings = with_overrides(stored_settings, fields)
        self.min_confidence = checked_confidence(settings.pop("min_confidence", 0))
        settings |= {"recipe": "eval", "model": str(folder)}
        window = default_window_settings(parse_reader_spec(settings), longest_window(folder))
        spec = parse_reader_spec(settings | window)
        check_window_fits(folder, spec.max_length)
        if is_onnx(folder) and fields.get("precision", "auto") != "auto":
            warn("The setting precision has no effect on an ONNX model.")

        self._warn = warn
        self._source, tokenizer = _load_logit_source(folder, spec, expert, logit_cache, warn)
        self._cutter = WindowCutter(tokenizer, spec.max_length, spec.overlap, None, spec.max_question_length)
        if spec.no_answer == "auto":  # The model does not say, so try it out.
            abstains = has_learned_to_abstain(self._source, self._cutter)
            spec = spec.model_copy(update={"no_answer": "on" if abstains else "off"})
        self.spec = spec
        self._folder = folder
        self._expert = expert
        self.has_parts = spec.answers == "all"
        self.top_windows = spec.top_windows
        self.collection_windows = spec.top_windows
        if fields.get("top_windows", "auto") == "auto":  # What suited one document may be too few for many.
            self.collection_windows = max(spec.top_windows or 0, COLLECTION_TOP_WINDOWS)

    @cached_property
    def identity(self) -> str:
        settings = self.spec.model_dump(exclude={"model"})
        return content_key(hash_model_files(self._folder), settings, self._expert, self.min_confidence)

    def grid_for(self, question: str) -> Grid:
        return self._cutter.grid_for(question)

    def count_windows(self, question: str, text: str) -> int:
        return len(self._cutter.cut([Example("", question, text)]))

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        """Predict an answer for each example, in the same way as a run's evaluation does."""
        predictions = []
        for candidates in self.candidates(datasets, 1, progress):
            best = candidates[0]
            if self.has_parts:
                parts = [AnswerPart(part.text, part.start, part.probability) for part in candidates if part.text]
                predictions.append(Prediction.of_parts(parts, min(part.probability or 0 for part in candidates)))
            else:
                predictions.append(Prediction(best.text, best.start, best.probability))
        return predictions

    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """For each example, list its answer and the runners-up, at most `top` in all."""
        windows_by_dataset = {}
        for dataset in datasets:
            windows = self._cutter.cut(dataset.examples)
            if self.top_windows:
                windows = keep_top_windows(windows, self.top_windows, self.has_parts, lambda done, total: None)
            windows_by_dataset[dataset.name] = windows
        return self._read(windows_by_dataset, top, progress)

    def candidates_in(
        self, questions: Sequence[str], excerpts: Sequence[Excerpts], top: int, progress: OnProgress
    ) -> list[list[Candidate]]:
        examples = [Example("", question, found.passage) for question, found in zip(questions, excerpts, strict=True)]
        windows = self._cutter.cut_at(examples, [found.windows for found in excerpts])
        return self._read({"": windows}, top, progress)

    def _read(self, windows_by_dataset: Mapping[str, Windows], top: int, progress: OnProgress) -> list[list[Candidate]]:
        """Run the model on the windows, and list each example's candidates."""
        for name, windows in windows_by_dataset.items():
            for problem in windows.question_problems():
                self._warn(f"{name}: {problem}" if name else problem)
        evaluator = Evaluator.of(self.spec, "test", windows_by_dataset)
        result = evaluator.predict(self._source, progress, runners_up=top - 1)
        return [self._apply_min_confidence(answers, top) for answers in result.candidates()]

    def _apply_min_confidence(self, answers: list[Candidate], top: int) -> list[Candidate]:
        """If the best answer is less confident than `min_confidence`, put "no answer" in front of it."""
        if self.has_parts:
            confident = [part for part in answers if not part.text or (part.probability or 0) >= self.min_confidence]
            return confident or [Candidate("", 0, 0, max(part.probability or 0 for part in answers))]
        best = answers[0]
        if best.text and (best.probability or 0) < self.min_confidence:
            no_answer = Candidate("", 0, 0, best.probability)  # The empty text means "no answer".
            spans = [answer for answer in answers if answer.text]
            return [no_answer, *spans][:top]
        return answers


def _load_logit_source(
    folder: Path, spec: ReaderSpec, expert: str | None, cache: FileCache | None, warn: Callable[[str], None]
) -> tuple[LogitSource, Tokenizer]:
    """Load an ONNX or PyTorch model and its tokenizer. torch is imported only if needed.

    If the folder holds a model for each of several data sets, `expert` names the one to return.
    """
    source: LogitSource
    if is_onnx(folder):
        reader = OnnxReader(folder)
        source = reader
        tokenizer = reader.tokenizer
        experts = frozenset[str]()
    else:
        with gc_paused():  # torch makes many objects that live for good.
            from engine.model.cached_reader import Runtime
            from engine.model.device import choose_device
            from engine.model.ensemble import open_model

        model = open_model(folder, Runtime(choose_device(spec.precision, warn), cache), spec.seed, warn)
        source = model.source
        tokenizer = model.tokenizer
        experts = model.expert_names

    if not expert:
        return source, tokenizer
    if expert.lower() not in experts:
        hint = f"Choose one of: {', '.join(sorted(experts))}." if experts else "This model has none."
        raise InputError(f"There is no expert {expert!r}. {hint}")
    return source.model_for_dataset(expert), tokenizer


def checked_confidence(typed: Any) -> float:
    """Convert a user's `min_confidence` to a float. Raises an InputError unless it is a number from 0 to 1."""
    with suppress(ValueError, TypeError):
        if 0 <= float(typed) <= 1:
            return float(typed)
    raise InputError(f"min_confidence cannot be {typed!r}: give a number from 0 to 1.")
