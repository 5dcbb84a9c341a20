"""Telling whether a model that rqa did not train has learned to say "no answer"."""

from statistics import median

from engine.data.cutting import WindowCutter
from engine.data.examples import Example
from engine.evaluation.decoding import decode
from engine.evaluation.evaluator import LogitSource

_UNANSWERABLE = [
    ("Who painted the ceiling?", "The ferry leaves the harbour twice a day in summer."),
    ("How deep is the lake?", "Marta keeps bees and sells the honey at a market."),
    ("When did the treaty end?", "Copper conducts heat well, so pans are often made of it."),
    ("Which planet has the most moons?", "The library was closed because its roof leaked."),
    ("Why was the election postponed?", "A ripe pear is soft near the stem."),
    ("Where was the composer born?", "The new printer uses less ink than the old one."),
]
_MAX_ANSWER_TOKENS = 30


def has_learned_to_abstain(source: LogitSource, cutter: WindowCutter) -> bool:
    """Whether the model prefers "no answer" to its best span on most of a few plainly unanswerable questions.

    A checkpoint does not say what it was trained on, but one that never saw such questions still picks a span.
    """
    examples = [Example("", question, passage) for question, passage in _UNANSWERABLE]
    windows = list(cutter.cut(examples))
    (logits,) = source.logits([windows])
    best_spans = decode("exact", logits, windows, _MAX_ANSWER_TOKENS)  # By the highest start logit + end logit.
    no_answer_margins = best_spans.no_answer - best_spans.score
    return bool(median(no_answer_margins) > 0)
