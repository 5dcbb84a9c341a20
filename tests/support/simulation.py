"""Simulated experiments whose truth is known, judged by the product's own comparison and calibration."""

from statistics import NormalDist
from types import SimpleNamespace

import numpy as np

from rqa_console.analysis.alignment import methods_of
from rqa_console.analysis.calibration import safe_threshold
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.run_scores import RunScores, SplitScores
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.workspace.answers import Answer, ScoredQuestion
from rqa_console.workspace.costs import Cost

QUESTIONS = 1000
# An answer is right if a normal variable is positive. These are the variances of its parts, and add up to 1.
SHARED_BY_ALL, METHOD_ON_CLUSTER, METHOD_ON_QUESTION, SEED_ON_QUESTION = 0.75, 0.05, 0.1, 0.1


def cluster_sizes(clusters, unequal):
    """Unequal sizes follow Zipf's law: of 20 clusters, the largest has over a quarter of the questions."""
    shares = 1 / np.arange(1, clusters + 1) if unequal else np.ones(clusters)
    return np.maximum(1, np.round(QUESTIONS * shares / shares.sum())).astype(int)


class Experiment:
    """Two methods on questions in clusters. Each has its own luck on a cluster, on a question and with a seed."""

    def __init__(self, sizes, one_passage_a_file=False):
        self.cluster_of = np.repeat(np.arange(len(sizes)), sizes)
        self.questions = [
            ScoredQuestion(f"q{number}", f"p{cluster}", "", f"file{cluster * one_passage_a_file}", True, None)
            for number, cluster in enumerate(self.cluster_of)
        ]

    def verdict(self, random, seeds, seed_sd, gain=0.0):
        """`seed_sd` and `gain` are in F1. The first method's true F1 is 50."""
        shared = self._luck(random, SHARED_BY_ALL / 3, 2 * SHARED_BY_ALL / 3)
        runs = []
        for method, true_f1 in enumerate([50, 50 + gain]):
            own = shared + self._luck(random, METHOD_ON_CLUSTER, METHOD_ON_QUESTION)
            for seed in range(seeds):
                level = NormalDist().inv_cdf((true_f1 + seed_sd * random.normal()) / 100)
                is_right = level + own + self._luck(random, 0, SEED_ON_QUESTION) > 0
                runs.append(self._run(len(runs) + 1, method, seed, 100.0 * is_right))
        return Comparison.of(ScoreMatrix(methods_of(runs))).rows[1].verdict

    def _luck(self, random, on_cluster, on_question):
        of_clusters = np.sqrt(on_cluster) * random.normal(size=self.cluster_of[-1] + 1)
        return of_clusters[self.cluster_of] + np.sqrt(on_question) * random.normal(size=len(self.cluster_of))

    def _run(self, run_id, method, seed, f1):
        record = SimpleNamespace(fingerprint=str(run_id))
        run = SimpleNamespace(id=run_id, name="run", spec={"seed": seed}, warnings=[], record=record)
        never = np.zeros(len(f1), dtype=bool)
        split = SplitScores(
            self.questions, {"f1": (f1, np.ones(len(f1)))}, np.full(len(f1), -1), never, never, never, f1, Cost()
        )
        return RunScores(run, "exact", {"val": split}, method, frozenset([record.fingerprint]))


def share_of(verdicts, experiment, trials, **conditions):
    """The percentage of seeded trials that end in one of these verdicts."""
    random = np.random.default_rng(0)
    return 100 * sum(experiment.verdict(random, **conditions) in verdicts for _ in range(trials)) / trials


def calibration_trial(random, questions, target, per_passage=1):
    """The true accuracy at the threshold that is chosen for a target, or None if none is promised.

    Confidence is uniform, and the chance of a right answer rises with it as 1 - (1 - c)^2, so two in three are right.
    The questions on a passage share half of their luck.
    """
    confidence = random.uniform(size=questions)
    passage = np.arange(questions) // per_passage
    luck = (random.normal(size=questions)[passage] + random.normal(size=questions)) / np.sqrt(2)
    chances = 1 - (1 - confidence) ** 2
    answers = []
    for own, chance, draw, number in zip(confidence, chances, luck, passage, strict=True):
        score = 100.0 * (NormalDist().cdf(draw) < chance)
        answers.append(Answer("", "", "", "", str(number), ["a"], [], "a", 0, score, score, confidence=float(own)))
    point = safe_threshold(answers, target)
    return point and 100 * (1 - (1 - point.min_confidence) ** 2 / 3)
