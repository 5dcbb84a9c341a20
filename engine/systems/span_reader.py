"""A finished span reader as a system: predictions for data sets, and answers to single questions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, overload

from tokenizers import Tokenizer

from engine.data.examples import DataSet, Example
from engine.data.io.limits import passage_problem
from engine.data.spans import without_surrogates
from engine.data.windows import WindowCutter
from engine.display import Record, ShownList, clipped
from engine.errors import InputError
from engine.evaluation.confidence import Candidate
from engine.evaluation.evaluator import Evaluator, LogitSource
from engine.events import OnProgress
from engine.model.abstention import has_learned_to_abstain
from engine.model.inference_config import read_inference_config, with_overrides
from engine.model.onnx.reader import OnnxReader
from engine.model.source import check_window_fits, is_onnx, longest_window
from engine.spec import ReaderSpec, parse_reader_spec
from engine.spec.auto_settings import window_for
from engine.systems.base import Prediction


class Candidates(ShownList[Candidate]):
    """The answers to one question, the best first."""

    def _summary(self) -> str:
        return ", ".join(f"{clipped(one.text, 40)!r} {one.probability:.0%}" for one in self)

    def _records(self) -> Sequence[Record]:
        return [one._asdict() for one in self]


class Replies(ShownList[Candidates]):
    """For each of several questions, its answers. As a table it has the best of each."""

    questions: Sequence[str] = ()

    def _summary(self) -> str:
        return f"Answers to {len(self):,} questions"

    def _records(self) -> Sequence[Record]:
        return [{"question": question, **own[0]._asdict()} for question, own in zip(self.questions, self, strict=False)]


class Answerer:
    """A loaded model that answers questions, with the windows and decoder of the run that made it."""

    def __init__(
        self, folder: Path, fields: Mapping[str, Any], warn: Callable[[str], None], expert: str | None = None
    ) -> None:
        """`fields` are those of the `eval` recipe. They override what the model's own run used."""
        chosen = with_overrides(read_inference_config(folder), fields)
        self.min_confidence = checked_confidence(chosen.pop("min_confidence", 0))
        chosen |= {"recipe": "eval", "model": str(folder)}
        spec = parse_reader_spec(chosen | window_for(parse_reader_spec(chosen), longest_window(folder)))
        check_window_fits(folder, spec.max_length)
        if is_onnx(folder) and fields.get("precision", "auto") != "auto":
            warn("precision has no effect on an ONNX model.")

        self._warn = warn
        self._source, tokenizer = _load(folder, spec, expert, warn)
        self._cutter = WindowCutter(tokenizer, spec.max_length, spec.overlap, None, spec.max_question_length)
        if spec.no_answer == "auto":
            abstains = has_learned_to_abstain(self._source, self._cutter)
            spec = spec.model_copy(update={"no_answer": "on" if abstains else "off"})
        self.spec = spec

    @overload
    def ask(self, question: str, text: str, top: int = 3) -> Candidates: ...

    @overload
    def ask(self, question: Iterable[str], text: str | Iterable[str], top: int = 3) -> "Candidates | Replies": ...

    def ask(self, question: str | Iterable[str], text: str | Iterable[str], top: int = 3) -> "Candidates | Replies":
        """The best answer in `text`, then the runners-up. With a list of either or both, those for each pair."""
        questions, texts = _texts(question, "question"), _texts(text, "text")
        questions *= len(texts) if isinstance(question, str) else 1
        texts *= len(questions) if isinstance(text, str) else 1
        if len(questions) != len(texts):
            raise InputError(
                f"There are {len(questions)} questions and {len(texts)} texts. Give one text, or one each."
            )
        for one, passage in zip(questions, texts, strict=True):
            check_question(one, top)
            check_text(passage)
        examples = [
            Example("", without_surrogates(q).strip(), without_surrogates(t))
            for q, t in zip(questions, texts, strict=True)
        ]
        found = self.candidates([DataSet("", tuple(examples), labelled=False)], top) if examples else []
        replies = Replies(map(Candidates, found))
        replies.questions = questions
        return replies[0] if isinstance(question, str) and isinstance(text, str) else replies

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        """An answer for each example, found as a run's evaluation finds it."""
        best = (found[0] for found in self.candidates(datasets, 1, progress))
        return [Prediction(one.text, one.start, one.probability) for one in best]

    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """For each example, its answer and the runners-up. One that is not sure enough gives way to the empty one."""
        windows = {dataset.name: self._cutter.cut(dataset.examples) for dataset in datasets}
        for name, own in windows.items():
            for problem in own.question_problems():
                self._warn(f"{name}: {problem}" if name else problem)
        evaluator = Evaluator.of(self.spec, "test", windows)
        return [
            [Candidate("", 0, 0, found[0].probability), *(one for one in found if one.text)][:top]
            if found[0].text and found[0].probability < self.min_confidence
            else found
            for found in evaluator.predict(self._source, progress, runners_up=top - 1).candidates()
        ]


def _load(
    folder: Path, spec: ReaderSpec, expert: str | None, warn: Callable[[str], None]
) -> tuple[LogitSource, Tokenizer]:
    source: LogitSource
    if is_onnx(folder):
        reader = OnnxReader(folder)
        source, tokenizer, experts = reader, reader.tokenizer, frozenset[str]()
    else:
        from engine.model.device import choose_device
        from engine.model.ensemble import load_model
        from engine.model.memory import explaining_out_of_memory

        with explaining_out_of_memory(device := choose_device(spec.precision, warn)):
            model = load_model(folder, device, spec.seed, warn)
        source, tokenizer, experts = model.source, model.tokenizer, model.expert_names
    if expert and expert.lower() not in experts:
        known = f"Choose one of: {', '.join(sorted(experts))}." if experts else "This model has none."
        raise InputError(f"There is no expert {expert!r}. {known}")
    return source.for_data(expert) if expert else source, tokenizer


def _texts(given: Any, what: str) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for wrong in (text for text in texts if not isinstance(text, str)):
        raise InputError(f"A {what} cannot be {wrong!r:.60}. Give a text, or a list of texts.")
    return texts


def checked_confidence(typed: Any) -> float:
    with suppress(ValueError, TypeError):
        if 0 <= float(typed) <= 1:
            return float(typed)
    raise InputError(f"min_confidence cannot be {typed!r}: give a number from 0 to 1.")


def check_question(question: str, top: int) -> None:
    if not question.strip():
        raise InputError("The question is empty.")
    if not isinstance(top, int) or top < 1:
        raise InputError(f"top cannot be {top!r}: ask for 1 answer or more.")


def check_text(text: str) -> None:
    if problem := passage_problem(text):
        raise InputError(f"The text {problem}")
