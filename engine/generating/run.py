"""The recipe `generate`: pick answers, ask for them, and keep the questions that the reader answers back."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from engine.data.examples import Example, content_keys
from engine.data.io.writing import write_squad
from engine.data.overlap import squeezed
from engine.errors import RunError
from engine.evaluation.evaluator import Evaluator
from engine.evaluation.metrics import grade
from engine.files import ready_for_writing
from engine.generating.answers import PickedAnswer, pick_answers
from engine.generating.context import RunContext
from engine.generating.generator import QuestionGenerator
from engine.run_files import GENERATING, GENERATOR, PARTIAL, QUESTIONS
from engine.spec import GenerateSpec

KEPT, GIVES_AWAY, NOT_ANSWERED = "kept", "empty or giving their answer away", "not answered back"
_AT_ONCE = 16


class AnswerInPassage(NamedTuple):
    dataset: str
    passage: str
    pick: PickedAnswer

    @property
    def answer(self) -> str:
        return self.pick.answer.of(self.passage)

    def prompt(self, template: str) -> str:
        (start, end), (first, last) = self.pick
        before, after = self.passage[first:start], self.passage[end:last]
        return template.format(answer=self.answer, context=self.passage[first:last], before=before, after=after)


class GeneratedQuestion(NamedTuple):
    question: str
    fate: str


def generate(spec: GenerateSpec, bench: RunContext) -> None:
    """Each batch's outcomes are appended to a file, from which a stopped or killed run goes on."""
    candidates = [
        AnswerInPassage(name, example.passage, pick)
        for name, windows in bench.train.items()
        for example in windows.examples
        for pick in pick_answers(example.passage, spec.per_100_words, spec.seed)
    ]
    progress, log = bench.monitor.task("generating questions"), bench.folder / GENERATING
    outcomes, asker = _so_far(log), cache(lambda: QuestionGenerator(bench.inputs[GENERATOR][0], bench.device))
    while batch := candidates[len(outcomes) : len(outcomes) + _AT_ONCE]:
        progress(len(outcomes), len(candidates))
        new = _judged(spec, bench, batch, asker().ask([one.prompt(spec.prompt) for one in batch]))
        with log.open("a", encoding="ascii") as file:
            file.write(json.dumps(new) + "\n")
        outcomes += new
    examples = _examples(spec, candidates, outcomes)
    fates = Counter(outcome.fate for outcome in outcomes)
    tally = "; ".join(f"{fate}: {fates[fate]:,}" for fate in (GIVES_AWAY, NOT_ANSWERED))
    summary = f"{len(examples):,} of {len(outcomes):,} generated questions are kept ({tally})."
    if not examples:
        mend = "Try another generator or prompt, a stronger reader, or a lower min_f1."
        raise RunError(summary, mend) if outcomes else RunError("No passage is left that holds a word to ask for.")
    bench.monitor.warn(f"{summary} They are model-labelled, so train on them but do not score on them.")
    write_squad(ready_for_writing(bench.folder / PARTIAL / QUESTIONS), examples)


def _so_far(log: Path) -> list[GeneratedQuestion]:
    """A last line that a kill has cut is taken off the file."""
    outcomes, whole = [], 0
    with suppress(FileNotFoundError), log.open("r+b") as file:
        with suppress(ValueError, TypeError):
            for line in (line for line in file if line.endswith(b"\n")):
                outcomes += [GeneratedQuestion(*fields) for fields in json.loads(line)]
                whole += len(line)
        file.truncate(whole)
    return outcomes


def _judged(
    spec: GenerateSpec, bench: RunContext, batch: Sequence[AnswerInPassage], questions: Sequence[str]
) -> list[GeneratedQuestion]:
    outcomes = [GeneratedQuestion(question, GIVES_AWAY) for question in questions]
    fair = [i for i, one in enumerate(batch) if questions[i] and squeezed(one.answer) not in squeezed(questions[i])]
    by_dataset = {
        name: bench.cutter.cut([Example("", questions[i], batch[i].passage) for i in own], dataset=name)
        for name, own in groupby(fair, lambda i: batch[i].dataset)
    }
    if fair:
        evaluator = Evaluator.of(spec, "test", by_dataset)
        for i, (start, end) in zip(fair, evaluator.predict(bench.model.source).spans[spec.decoder], strict=True):
            agrees = grade(batch[i].passage[start:end], [batch[i].answer], spec.language).f1 >= spec.min_f1
            outcomes[i] = GeneratedQuestion(questions[i], KEPT if agrees else NOT_ANSWERED)
    return outcomes


def _examples(
    spec: GenerateSpec, candidates: Sequence[AnswerInPassage], outcomes: Sequence[GeneratedQuestion]
) -> list[Example]:
    """A question that comes twice on one passage is kept once."""
    found: dict[tuple[str, str], Example] = {}
    for one, (question, fate) in zip(candidates, outcomes, strict=True):
        if fate == KEPT:
            name = f"generated-{content_keys(one.passage, question, [one.answer])[1]}"
            columns = ("label", "model-labelled"), ("generator", Path(spec.generator).name), ("source", one.dataset)
            example = Example(name, question, one.passage, (one.answer,), (one.pick.answer,), columns)
            found.setdefault((one.passage, question), example)
    return list(found.values())
