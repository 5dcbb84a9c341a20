"""A generative model as a system: it is prompted with each question, and its reply is parsed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.data.examples import DataSet, Example, Span
from engine.data.excerpts import Excerpts, Grid
from engine.display import format_count
from engine.errors import RunError
from engine.evaluation.confidence import Candidate
from engine.events import OnProgress
from engine.file_cache import content_key
from engine.prompting.api_key import api_key
from engine.prompting.parsing import ParsedReply, parse_reply
from engine.prompting.prompts import NO_ANSWER, Conversation, Shot, build_conversation
from engine.prompting.replies import ChatModel, Reply
from engine.prompting.reply_cache import ReplyCache, request_key
from engine.retrieval.collection import WORD_GRID, Collection
from engine.spec import PromptSpec
from engine.spec.score import split_wordings
from engine.systems.abstentions import AbstentionPhrases
from engine.systems.answerer import BaseAnswerer
from engine.systems.base import Prediction

_MIN_CHARACTERS_TO_SPLIT = 400
_OVERLAP_SHARE = 0.05
"""How far each half of a split passage reaches into the other, so that an answer at the cut is whole in one."""
_BETWEEN_PARTS = "\n---\n"

REPLY_PROBLEMS = {
    "cut_off": "had a reply that was cut off. What it had said is scored. Raise --max-reply-tokens",
    "refused": "got a refusal, which scores 0",
    "empty": "got a reply with no answer in it, which scores 0",
    "reasoning": "had reasoning in the reply, which is not scored",
    "split": "had a passage that exceeds the model's context. It was asked in parts, and the first quotation counts",
    "too_long": "did not fit the model's context even in parts, which scores 0",
}
"""What can be special about a question's reply, and what a warning says after "N questions"."""


@dataclass(frozen=True)
class PromptedAnswer:
    """A question's prediction, with the replies behind it."""

    prediction: Prediction
    replies: Sequence[Reply]
    problems: frozenset[str]
    """Keys of `REPLY_PROBLEMS`."""


class PromptedSystem(BaseAnswerer):
    """A generative model that answers questions with a run's prompt and shots."""

    def __init__(
        self,
        spec: PromptSpec,
        model: ChatModel,
        shots: Sequence[Shot],
        replies_folder: Path | None,
        warn: Callable[[str], None],
    ) -> None:
        """Replies are cached under `replies_folder`."""
        self.spec = spec
        self.requests_sent = 0
        self.requests_cached = 0
        self._model = model
        self._shots = shots
        self._cache = ReplyCache(replies_folder, model.identity, spec.max_reply_tokens)
        self._abstentions = AbstentionPhrases([NO_ANSWER, *split_wordings(spec.no_answer_text)])
        self._warn = warn

    @property
    def identity(self) -> str:
        settings = self.spec.model_dump(exclude=set(self.spec.operational_fields))
        return content_key(self._model.identity, settings, self._shots, self.top_windows)

    def grid_for(self, question: str) -> Grid:
        return WORD_GRID

    def count_windows(self, question: str, text: str) -> int:
        return len(WORD_GRID.cut([text])[0])

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        """Predict an answer for each example, and warn of replies that were cut off, refused or the like."""
        answers = self.answer([example for dataset in datasets for example in dataset.examples], progress)
        for message in describe_problems(answers):
            self._warn(message)
        return [answer.prediction for answer in answers]

    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """Each example's one answer. It has no probability, and has offsets only if it is a quotation."""
        if not self.top_windows:
            return [[_as_candidate(prediction)] for prediction in self.predict(datasets, progress)]
        examples = [example for dataset in datasets for example in dataset.examples]
        excerpts = [
            Collection([example.passage]).search(example.question, WORD_GRID, self.top_windows) for example in examples
        ]
        questions = [example.question for example in examples]
        all_candidates = []
        for example, found, (answer,) in zip(
            examples, excerpts, self.candidates_in(questions, excerpts, top, progress), strict=True
        ):
            start = found.source_of(answer.start)[1] if answer.text and answer.start is not None else None
            if start is not None and not example.passage.startswith(answer.text, start):
                start = None  # The quotation runs across two excerpts.
            all_candidates.append([_as_candidate(Prediction(answer.text, start))])
        return all_candidates

    def candidates_in(
        self, questions: Sequence[str], excerpts: Sequence[Excerpts], top: int, progress: OnProgress
    ) -> list[list[Candidate]]:
        """Each question's one answer. All its excerpts go into one prompt."""
        examples = [Example("", question, found.passage) for question, found in zip(questions, excerpts, strict=True)]
        predictions = self.predict([DataSet("", tuple(examples), labelled=False)], progress)
        return [[_as_candidate(prediction)] for prediction in predictions]

    def answer(self, examples: Sequence[Example], progress: OnProgress) -> list[PromptedAnswer]:
        """Ask about each example. A passage that exceeds the model's context is halved until its parts fit."""
        replies_by_part: list[dict[Span, Reply]] = [{} for _ in examples]
        pending = [(index, Span(0, len(example.passage))) for index, example in enumerate(examples)]
        while pending:
            conversations = [self._conversation(examples[index], part) for index, part in pending]
            halves = []
            for (index, part), reply in zip(pending, self._get_replies(conversations, progress), strict=True):
                replies_by_part[index][part] = reply
                if reply.ending == "too_long":
                    halves += [(index, half) for half in _halve(part)]
            pending = halves

        answers = []
        for example, parts in zip(examples, replies_by_part, strict=True):
            answer = self._combine(example, parts)
            answers.append(answer)
            if "too_long" not in answer.problems:
                self._remember_too_long(example, parts)
        if answers and all("too_long" in answer.problems for answer in answers):
            raise RunError(
                "The prompt exceeds the model's context, even with a short part of the passage.",
                "Use fewer --shots, a shorter --prompt or a lower --max-reply-tokens, or give the server more context.",
            )
        return answers

    def _remember_too_long(self, example: Example, replies_by_part: dict[Span, Reply]) -> None:
        """Cache which parts were too long, once smaller ones have fitted.

        Until then the cause may be the server's settings, and a resume must ask again after those are mended.
        """
        for part, reply in replies_by_part.items():
            if reply.ending == "too_long":
                key = request_key(self._conversation(example, part))
                if self._cache.get(key) is None:
                    self._cache.add(key, reply)

    def _conversation(self, example: Example, part: Span) -> Conversation:
        return build_conversation(self.spec.prompt, self._shots, example.question, part.of(example.passage))

    def _get_replies(self, conversations: Sequence[Conversation], progress: OnProgress) -> list[Reply]:
        """Each conversation's reply, from the cache or else from the model. Equal conversations are sent once."""
        keys = [request_key(conversation) for conversation in conversations]
        distinct = dict(zip(keys, conversations, strict=True))
        missing = [key for key in distinct if self._cache.get(key) is None]
        self.requests_cached += len(distinct) - len(missing)
        received: dict[str, Reply] = {}

        def store(index: int, reply: Reply) -> None:
            if reply.ending != "too_long":
                self._cache.add(missing[index], reply)
            received[missing[index]] = reply

        def report_progress() -> None:
            progress(len(distinct) - len(missing) + len(received), len(distinct))

        try:
            if missing:
                self._model.reply_to_all([distinct[key] for key in missing], store, report_progress)
        finally:
            self.requests_sent += len(received)
        return [self._cache.get(key) or received[key] for key in keys]

    def _combine(self, example: Example, replies_by_part: dict[Span, Reply]) -> PromptedAnswer:
        """Make one answer of the replies for a passage's parts: the first quotation, or else the first answer."""
        problems = set()
        parsed_parts = []
        texts = []
        for part, reply in sorted(replies_by_part.items()):
            if reply.ending == "too_long":
                problems.add("split" if _halve(part) else "too_long")
                continue
            parsed, part_problems = self._parse(reply, part.of(example.passage))
            if parsed.start is not None:
                parsed = parsed._replace(start=part.start + parsed.start)
            parsed_parts.append(parsed)
            problems |= part_problems
            texts.append(reply.text)

        raw_reply = _BETWEEN_PARTS.join(texts)
        quotations = [parsed for parsed in parsed_parts if parsed.start is not None]
        given = quotations or [parsed for parsed in parsed_parts if parsed.answer]
        if given:
            problems -= {"refused", "empty", "too_long"}  # Another part has made up for those.
            prediction = Prediction(given[0].answer or "", given[0].start, reply=raw_reply)
        else:  # Saying nothing is no abstention, and must not score on an unanswerable question.
            abstains = all(parsed.answer == "" for parsed in parsed_parts) and "too_long" not in problems
            prediction = Prediction("", is_missing=not abstains, reply=raw_reply)
        return PromptedAnswer(prediction, list(replies_by_part.values()), frozenset(problems))

    def _parse(self, reply: Reply, passage: str) -> tuple[ParsedReply, set[str]]:
        """The answer in one reply, and the keys of `REPLY_PROBLEMS` that apply to it."""
        parsed = parse_reply(reply.text, passage, self._abstentions)
        if reply.ending == "refused" or parsed.is_refusal:
            return ParsedReply(None), {"refused"}
        problems = set()
        if reply.ending == "cut_off":
            problems.add("cut_off")
        elif parsed.answer is None:
            problems.add("empty")
        if parsed.has_reasoning or reply.has_separate_reasoning:
            problems.add("reasoning")
        return parsed, problems


def _as_candidate(prediction: Prediction) -> Candidate:
    end = None if prediction.start is None else prediction.start + len(prediction.text)
    return Candidate(prediction.text, prediction.start, end, None)


def _halve(part: Span) -> list[Span]:
    """The two overlapping halves of a part of a passage, or none if it is so short that it is not what is too long."""
    length = part.end - part.start
    if length < _MIN_CHARACTERS_TO_SPLIT:
        return []
    middle = part.start + length // 2
    overlap = round(length * _OVERLAP_SHARE)
    return [Span(part.start, middle + overlap), Span(middle - overlap, part.end)]


def count_problems(answers: Sequence[PromptedAnswer]) -> dict[str, int]:
    """The number of questions with each of `REPLY_PROBLEMS`."""
    counts = Counter(problem for answer in answers for problem in answer.problems)
    return {problem: counts[problem] for problem in REPLY_PROBLEMS}


def describe_problems(answers: Sequence[PromptedAnswer]) -> list[str]:
    counts = count_problems(answers)
    return [f"{format_count(count, 'question')} {REPLY_PROBLEMS[name]}." for name, count in counts.items() if count]


def open_chat_model(spec: PromptSpec, folder: Path | None, warn: Callable[[str], None]) -> ChatModel:
    """The spec's endpoint, which is given this process's API key, or else the model in `folder`."""
    if spec.endpoint:
        from engine.prompting.endpoint import Endpoint

        return Endpoint(spec, api_key(), warn)
    from engine.model.device import choose_device
    from engine.prompting.local_model import LocalModel

    assert folder
    return LocalModel(folder, choose_device(spec.precision, warn), spec.max_reply_tokens, warn)
