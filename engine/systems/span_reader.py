"""Using a trained span reader: predictions for whole data sets, and answers to single questions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, overload

from tokenizers import Tokenizer

from engine.data.examples import DataSet, Example
from engine.data.io.limits import passage_problem
from engine.data.spans import without_surrogates
from engine.data.windows import WindowCutter
from engine.display import Record, ShownList, truncate
from engine.errors import InputError
from engine.evaluation.confidence import Candidate
from engine.evaluation.evaluator import Evaluator, LogitSource
from engine.events import OnProgress
from engine.gc_pause import gc_paused
from engine.model.abstention import has_learned_to_abstain
from engine.model.inference_config import read_inference_config, with_overrides
from engine.model.logit_cache import LogitCache
from engine.model.onnx.reader import OnnxReader
from engine.model.source import check_window_fits, is_onnx, longest_window
from engine.spec import ReaderSpec, parse_reader_spec
from engine.spec.auto_settings import default_window_settings
from engine.systems.base import Prediction, System


class Candidates(ShownList[Candidate]):
    """The answers to one question, the best first."""

    def _summary(self) -> str:
        return ", ".join(f"{truncate(answer.text, 40)!r} {answer.probability:.0%}" for answer in self)

    def _records(self) -> Sequence[Record]:
        return [answer._asdict() for answer in self]


class Replies(ShownList[Candidates]):
    """The answers to several questions: one `Candidates` for each. As a table, it shows each question's best answer."""

    questions: Sequence[str] = ()

    def _summary(self) -> str:
        return f"Answers to {len(self):,} questions"

    def _records(self) -> Sequence[Record]:
        return [
            {"question": question, **answers[0]._asdict()}
            for question, answers in zip(self.questions, self, strict=False)
        ]


class Answerer(System):
    """A loaded model that answers questions, with the windows and decoder of the run that made it."""

    def __init__(
        self,
        folder: Path,
        fields: Mapping[str, Any],
        warn: Callable[[str], None],
        expert: str | None = None,
        logit_cache: LogitCache | None = None,
    ) -> None:
        """Load the model in `folder`. If that holds a model for each of several data sets, `expert` names one.

        `fields` override the settings stored with the model. They are those of the recipe `eval`, and `min_confidence`.
        With a `logit_cache`, the model may be loaded only later, when it has to compute.
        """
        settings = with_overrides(read_inference_config(folder), fields)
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

    @overload
    def ask(self, question: str, text: str, top: int = 3) -> Candidates: ...

    @overload
    def ask(self, question: Iterable[str], text: str | Iterable[str], top: int = 3) -> "Candidates | Replies": ...

    def ask(self, question: str | Iterable[str], text: str | Iterable[str], top: int = 3) -> "Candidates | Replies":
        """Find the `top` best answers to a question in a text, the best first.

        Either argument may be a list, and the result then has the answers for each pair. A single text serves for
        all the questions, and a single question for all the texts.
        """
        questions, texts = _pair_up(question, text)
        examples = []
        for one_question, passage in zip(questions, texts, strict=True):
            check_question(one_question, top)
            check_text(passage)
            examples.append(Example("", without_surrogates(one_question).strip(), without_surrogates(passage)))

        replies = Replies()
        replies.questions = questions
        if examples:
            dataset = DataSet("", tuple(examples), labelled=False)
            replies.extend(Candidates(answers) for answers in self.candidates([dataset], top))
        if isinstance(question, str) and isinstance(text, str):
            return replies[0]
        return replies

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        """Predict an answer for each example, in the same way as a run's evaluation does."""
        best_answers = [answers[0] for answers in self.candidates(datasets, 1, progress)]
        return [Prediction(answer.text, answer.start, answer.probability) for answer in best_answers]

    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """For each example, list its answer and the runners-up, at most `top` in all."""
        windows_by_dataset = {dataset.name: self._cutter.cut(dataset.examples) for dataset in datasets}
        for name, windows in windows_by_dataset.items():
            for problem in windows.question_problems():
                self._warn(f"{name}: {problem}" if name else problem)
        evaluator = Evaluator.of(self.spec, "test", windows_by_dataset)
        result = evaluator.predict(self._source, progress, runners_up=top - 1)
        return [self._apply_min_confidence(answers, top) for answers in result.candidates()]

    def _apply_min_confidence(self, answers: list[Candidate], top: int) -> list[Candidate]:
        """If the best answer is less confident than `min_confidence`, put "no answer" in front of it."""
        best = answers[0]
        if best.text and best.probability < self.min_confidence:
            no_answer = Candidate("", 0, 0, best.probability)  # The empty text means "no answer".
            spans = [answer for answer in answers if answer.text]
            return [no_answer, *spans][:top]
        return answers


def _load_logit_source(
    folder: Path, spec: ReaderSpec, expert: str | None, cache: LogitCache | None, warn: Callable[[str], None]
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


def _pair_up(question: str | Iterable[str], text: str | Iterable[str]) -> tuple[list[str], list[str]]:
    """Make equally long lists of questions and texts, by repeating a single question or a single text."""
    questions = _as_string_list(question, "question")
    texts = _as_string_list(text, "text")
    if isinstance(question, str):
        questions *= len(texts)
    if isinstance(text, str):
        texts *= len(questions)
    if len(questions) != len(texts):
        raise InputError(
            f"There are {len(questions)} questions and {len(texts)} texts. Give one text, or one for each question."
        )
    return questions, texts


def _as_string_list(given: Any, argument: str) -> list[str]:
    """Turn a string, or an iterable of strings, into a list. Anything else is an InputError that names `argument`."""
    is_collection = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if is_collection else [given]
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"A {argument} cannot be {item!r:.60}. Give a string, or a list of strings.")
    return items


def checked_confidence(typed: Any) -> float:
    """Convert a user's `min_confidence` to a float. Raises an InputError unless it is a number from 0 to 1."""
    with suppress(ValueError, TypeError):
        if 0 <= float(typed) <= 1:
            return float(typed)
    raise InputError(f"min_confidence cannot be {typed!r}: give a number from 0 to 1.")


def check_question(question: str, top: int) -> None:
    """Raise an InputError if the question is empty, or if `top`, the number of answers wanted, is not 1 or more."""
    if not question.strip():
        raise InputError("The question is empty.")
    if not isinstance(top, int) or top < 1:
        raise InputError(f"top cannot be {top!r}: ask for 1 answer or more.")


def check_text(text: str) -> None:
    """Raise an InputError if the text cannot serve as a passage, for example because it is too long."""
    problem = passage_problem(text)
    if problem:
        raise InputError(f"The text {problem}")
