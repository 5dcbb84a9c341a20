"""Methods side by side, each compared with the first, which is the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from engine.evaluation.diagnosis import RunWarning
from engine.evaluation.metric_registry import EM, F1, Metric
from rqa_console.analysis.alignment import MethodRuns
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.analysis.verdicts import JudgedDifference, judge
from rqa_console.workspace.costs import Cost
from rqa_console.workspace.run import Run


@dataclass(frozen=True)
class ComparisonRow:
    """One method's scores in a comparison. Each is computed only when it is asked for."""

    matrix: ScoreMatrix
    index: int
    """The method's row in the matrix."""
    metric: Metric
    finding: JudgedDifference | None = None
    """The method's difference from the reference by `metric`, with its verdict."""
    is_reference: bool = False

    @property
    def method(self) -> MethodRuns:
        return self.matrix.methods[self.index]

    @property
    def runs(self) -> list[Run]:
        return self.method.runs

    @property
    def splits(self) -> Sequence[str]:
        """For each seed, the split that holds the questions."""
        return self.matrix.splits[self.index]

    @property
    def verdict(self) -> str | None:
        """The verdict against the reference. None if the comparison has no reference.

        It is a word such as "better". The reference is the row that the others are compared with.
        """
        if self.finding:
            return self.finding.verdict
        return "reference" if self.is_reference else None

    def answers(self) -> AnswerSelection:
        """The answers behind the row's scores, beside the reference's if it has one."""
        rows = [0, self.index] if self.finding else [self.index]
        return AnswerSelection.of_rows(self.matrix, rows)

    def mean(self, metric: Metric) -> float | None:
        """The mean over the questions and seeds. None if no question counts for the metric."""
        sample = self.matrix.sample(self.index, metric)
        return sample.mean if sample.has_questions else None

    def sd(self, metric: Metric) -> float | None:
        """The standard deviation between the seeds. None if there is only one."""
        return self.matrix.sample(self.index, metric).sd

    def own_interval(self) -> Difference:
        """The method's mean by `metric`, with its 95% confidence interval."""
        return self.matrix.mean_estimate(self.index, self.metric).difference

    def difference(self, metric: Metric) -> Difference | None:
        """The method's difference from the reference by any metric. None if the comparison has no reference."""
        if self.is_reference:
            return Difference(delta=0.0, low=0.0, high=0.0, p=1.0)
        if self.finding is None:  # A finding is the tested difference from the reference, which is row 0.
            return None
        if metric == self.metric:
            return self.finding.difference
        return self.matrix.compare_rows(self.index, 0, metric).contrast.estimate.difference

    @property
    def f1(self) -> float:
        return self.matrix.sample(self.index, F1).mean

    @property
    def em(self) -> float:
        return self.matrix.sample(self.index, EM).mean

    @cached_property
    def datasets(self) -> dict[str, tuple[float, float]]:
        """F1 and EM by data set."""
        f1 = self.matrix.sample(self.index, F1)
        em = self.matrix.sample(self.index, EM)
        return {name: (f1.only(mask).mean, em.only(mask).mean) for name, mask in self.matrix.datasets.items()}

    @cached_property
    def tuned(self) -> bool:
        """Whether any of these questions was used to select the method's weights or settings."""
        return self.matrix.is_tuned(self.index)

    @cached_property
    def answerability_scores(self) -> Mapping[str, Any]:
        """The method's has-answer and no-answer F1, the percentage abstained, and the F1 of never answering."""
        return self.matrix.answerability_scores(self.index)

    @property
    def steps(self) -> int:
        """The mean number of training steps of the method's runs."""
        return round(fmean(run.step for run in self.runs))

    @cached_property
    def cost(self) -> Cost:
        """The mean cost of a question, over all those of the split that the method's runs were scored on."""
        seeds_and_splits = zip(self.method.seeds, self.splits, strict=True)
        return Cost.mean([part.cost for seed, split in seeds_and_splits for part in seed.parts(split)])

    @property
    def warnings(self) -> list[RunWarning]:
        return [warning for run in self.runs for warning in run.warnings]


@dataclass(frozen=True)
class Comparison:
    """A row for each method, on the questions that all of them scored."""

    matrix: ScoreMatrix
    metric: Metric
    rows: Sequence[ComparisonRow]

    @classmethod
    def of(cls, matrix: ScoreMatrix, metric: Metric = F1, against_first: bool = True) -> "Comparison":
        """Compare the matrix's methods. Without `against_first` there is no reference, and so no verdict."""
        others = range(1, len(matrix.methods))
        findings: Sequence[JudgedDifference | None] = [None] * len(others)
        if against_first:
            findings = judge([matrix.compare_rows(index, 0, metric) for index in others])
        rows = [ComparisonRow(matrix, 0, metric, is_reference=against_first)]
        for index, finding in zip(others, findings, strict=True):
            rows.append(ComparisonRow(matrix, index, metric, finding))
        return cls(matrix, metric, rows)

    @property
    def findings(self) -> list[JudgedDifference]:
        """Each other row's difference from the reference, with its verdict."""
        return [row.finding for row in self.rows if row.finding]
