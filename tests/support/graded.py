"""Finished runs with chosen scores on each question."""

from statistics import fmean

from engine import events
from tests.support.runs import add, queued_run, started


def graded_run(workspace, f1s, name="run", *, split="val", first=0, course=None, asked=None, with_em=False, **fields):
    """Question `first + i` scores `f1s[i]`. Two questions share a passage, and passages alternate in two data sets.

    EM is 0 throughout, unless `with_em` makes an F1 of 100 an exact match.
    """
    by_decoder = {fields.get("decoder", "exact"): f1s, "course": course or f1s}
    trains = fields.get("recipe") != "combine"
    run = queued_run(workspace, name, **({"keep": "last"} if trains else {}) | fields)
    add(run, *started(total_steps=3 * trains))
    for position in range(len(f1s)):
        number = first + position
        predictions = {
            decoder: events.StoredPrediction(
                text={100: "Ada", 0: "mill"}.get(own[position], f"Ada built mill {number // 2}"),
                start=0 if own[position] else 10,
                f1=own[position],
                em=100.0 if with_em and own[position] == 100 else 0.0,
            )
            for decoder, own in by_decoder.items()
        }
        question = events.AnsweredQuestion(
            position=position,
            id=f"q{number}",
            question=asked[position] if asked else f"Who built it, part {number}?",
            answers=["Ada"],
            spans=[[0, 3]],
            predictions=predictions,
        )
        dataset = ("duorc", "race")[number // 2 % 2]
        add(run, events.Answered(split, dataset, f"Ada built mill {number // 2}.", [question]))
    scores = [
        events.Score(split=split, dataset="all", decoder=decoder, f1=fmean(own), em=0.0, n=len(own))
        for decoder, own in by_decoder.items()
    ]
    return add(run, events.Scored(3, scores), events.Ended("done"))


def scoring(value):
    """What a study's planner is told of a run that has this value by every metric."""
    return lambda metric: value
