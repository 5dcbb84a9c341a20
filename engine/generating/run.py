"""The recipe `generate`: pick answers, write a question for each, and keep those that the reader answers correctly."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from engine.data.examples import Example, content_keys
from engine.data.io.writing import write_squad
from engine.data.overlap import fold_case_and_spaces
from engine.errors import RunError
from engine.evaluation.evaluator import Evaluator
from engine.evaluation.metrics import grade
from engine.files import prepare_output_file
from engine.generating.answers import PickedAnswer, pick_answers
from engine.generating.generator import QuestionGenerator
from engine.run import RunContext
from engine.run_files import GENERATING, GENERATOR, PARTIAL, QUESTIONS
from engine.spec import GenerateSpec

# What became of a question. The log of an unfinished run stores these texts.
KEPT = "kept"
GIVES_AWAY = "empty or giving their answer away"
NOT_ANSWERED = "not answered back"
_BATCH_SIZE = 16


class AnswerInPassage(NamedTuple):
    """A picked answer that a question is to be written for, with its passage and the passage's data set."""

    dataset: str
    passage: str
    pick: PickedAnswer

    @property
    def answer(self) -> str:
        return self.pick.answer.of(self.passage)

    def format_prompt(self, template: str) -> str:
        """Fill in the template's `answer` and `context`, and the parts of the context `before` and `after` it."""
        answer, context = self.pick
        return template.format(
            answer=self.answer,
            context=context.of(self.passage),
            before=self.passage[context.start : answer.start],
            after=self.passage[answer.end : context.end],
        )


class GeneratedQuestion(NamedTuple):
    """A question that the generator wrote, and whether it passed the checks."""

    question: str
    outcome: str
    """KEPT, GIVES_AWAY or NOT_ANSWERED."""


def generate(spec: GenerateSpec, context: RunContext) -> None:
    """Write questions for the training passages, and save those that pass the checks as a data set."""
    candidates = []
    for dataset, windows in context.train.items():
        for example in windows.examples:
            for pick in pick_answers(example.passage, spec.per_100_words, spec.seed):
                candidates.append(AnswerInPassage(dataset, example.passage, pick))

    questions = _generate_resumably(spec, context, candidates)
    if not questions:
        raise RunError(
            "No question can be generated: no passage outside the val and test data has a name, number or phrase "
            "to ask for."
        )
    examples = _build_examples(spec, candidates, questions)
    counts = Counter(question.outcome for question in questions)
    summary = (
        f"{len(examples):,} of {len(questions):,} generated questions are kept. "
        f"{counts[GIVES_AWAY]:,} were empty or gave their answer away, "
        f"and the reader answered {counts[NOT_ANSWERED]:,} wrongly."
    )
    if not examples:
        raise RunError(summary, "Try another generator or prompt, a stronger QA model, or a lower min_f1.")
    context.monitor.warn(f"{summary} The questions are model-labelled, so train on them but do not score on them.")
    write_squad(prepare_output_file(context.folder / PARTIAL / QUESTIONS), examples)


def _generate_resumably(
    spec: GenerateSpec, context: RunContext, candidates: Sequence[AnswerInPassage]
) -> list[GeneratedQuestion]:
    """Write and check a question for each picked answer. Each batch is logged, so that a stopped run can resume."""
    progress = context.monitor.task("generating questions")
    log = context.folder / GENERATING  # It has a line of JSON for each finished batch.
    questions = _recover_log(log)
    generator = None
    while len(questions) < len(candidates):
        done = len(questions)
        progress(done, len(candidates))
        if generator is None:  # A resumed run that has all its questions need not load it.
            generator = QuestionGenerator(context.inputs[GENERATOR][0], context.device)
        batch = candidates[done : done + _BATCH_SIZE]
        texts = generator.write_questions([candidate.format_prompt(spec.prompt) for candidate in batch])
        checked = _check_questions(spec, context, batch, texts)
        with log.open("a", encoding="ascii") as file:
            file.write(json.dumps(checked) + "\n")
        questions += checked
    return questions


def _recover_log(log: Path) -> list[GeneratedQuestion]:
    """Read the questions that earlier attempts logged, and cut off a last line that a kill left incomplete."""
    questions = []
    valid_bytes = 0
    with suppress(FileNotFoundError), log.open("r+b") as file:
        with suppress(ValueError, TypeError):
            for line in file:
                if not line.endswith(b"\n"):
                    break
                questions += [GeneratedQuestion(*fields) for fields in json.loads(line)]
                valid_bytes += len(line)
        file.truncate(valid_bytes)
    return questions


def _check_questions(
    spec: GenerateSpec, context: RunContext, batch: Sequence[AnswerInPassage], questions: Sequence[str]
) -> list[GeneratedQuestion]:
    """Decide each question's outcome. It is kept if it hides its answer, and the reader still finds that answer."""
    # Every question starts as rejected. Those that hide their answer get their outcome from the reader, below.
    checked = [GeneratedQuestion(question, GIVES_AWAY) for question in questions]
    to_ask = [i for i, question in enumerate(questions) if _hides_answer(question, batch[i].answer)]
    if not to_ask:
        return checked

    windows_by_dataset = {}
    for dataset, indices in groupby(to_ask, key=lambda i: batch[i].dataset):
        examples = [Example("", questions[i], batch[i].passage) for i in indices]
        windows_by_dataset[dataset] = context.cutter.cut(examples, dataset=dataset)
    # Each question was written for one span, whatever the reader was trained to give.
    evaluator = Evaluator.of(spec.model_copy(update={"answers": "one"}), "test", windows_by_dataset)
    predicted_spans = evaluator.predict(context.model.source).spans[spec.decoder]
    for i, (start, end) in zip(to_ask, predicted_spans, strict=True):
        f1 = grade(batch[i].passage[start:end], [batch[i].answer], spec.language).f1
        outcome = KEPT if f1 >= spec.min_f1 else NOT_ANSWERED
        checked[i] = GeneratedQuestion(questions[i], outcome)
    return checked


def _hides_answer(question: str, answer: str) -> bool:
    """Whether the question is not empty and does not contain its answer, whatever the case and spacing."""
    return bool(question) and fold_case_and_spaces(answer) not in fold_case_and_spaces(question)


def _build_examples(
    spec: GenerateSpec, candidates: Sequence[AnswerInPassage], questions: Sequence[GeneratedQuestion]
) -> list[Example]:
    """An example for each question that passed the checks. A question that comes twice on one passage gives one."""
    examples: dict[tuple[str, str], Example] = {}
    for candidate, (question, outcome) in zip(candidates, questions, strict=True):
        if outcome != KEPT:
            continue
        _passage_hash, content_hash = content_keys(candidate.passage, question, [candidate.answer])
        columns = ("label", "model-labelled"), ("generator", Path(spec.generator).name), ("source", candidate.dataset)
        answers = (candidate.answer,)
        spans = (candidate.pick.answer,)
        example = Example(f"generated-{content_hash}", question, candidate.passage, answers, spans, columns)
        examples.setdefault((candidate.passage, question), example)
    return list(examples.values())
