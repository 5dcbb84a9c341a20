"""Methods side by side, each against the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from engine.evaluation.diagnosis import RunWarning
from engine.evaluation.metric_registry import EM, F1, Metric
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.score_matrix import MethodRuns, ScoreMatrix
from rqa_console.analysis.verdicts import JudgedDifference, judge
from rqa_console.workspace.views import Run


@dataclass(frozen=True)
class ComparisonRow:
    """One method's scores. Whatever is not asked for is not computed."""

    matrix: ScoreMatrix
    index: int
    metric: Metric
    finding: JudgedDifference | None = None
    """Its difference from the reference, by `metric`."""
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
        if self.finding:
            return self.finding.verdict
        return "reference" if self.is_reference else None

    def mean(self, metric: Metric) -> float | None:
        sample = self.matrix.sample(self.index, metric)
        return sample.mean if sample.has_questions else None

    def sd(self, metric: Metric) -> float | None:
        return self.matrix.sample(self.index, metric).sd

    def own_interval(self) -> Difference:
        """Its mean by `metric`, with that mean's interval."""
        return self.matrix.own_estimate(self.index, self.metric).difference

    def difference(self, metric: Metric) -> Difference | None:
        """From the reference. None if the comparison has none."""
        if self.is_reference:
            return Difference(0.0, 0.0, 0.0, 1.0)
        if self.finding is None:
            return None
        if metric == self.metric:
            return self.finding.difference
        return self.matrix.case(self.index, 0, metric).contrast.estimate.difference

    @property
    def f1(self) -> float:
        return self.matrix.sample(self.index, F1).mean

    @property
    def em(self) -> float:
        return self.matrix.sample(self.index, EM).mean

    @cached_property
    def datasets(self) -> dict[str, tuple[float, float]]:
        """F1 and EM by data set."""
        f1, em = self.matrix.sample(self.index, F1), self.matrix.sample(self.index, EM)
        return {name: (f1.only(own).mean, em.only(own).mean) for name, own in self.matrix.datasets.items()}

    @cached_property
    def tuned(self) -> bool:
        return self.matrix.is_tuned(self.index)

    @cached_property
    def halves(self) -> Mapping[str, Any]:
        return self.matrix.halves(self.index)

    @property
    def steps(self) -> int:
        """The training steps that one of its runs took, on average."""
        return round(fmean(run.step for run in self.runs))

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
        others = range(1, len(matrix.methods))
        findings: Sequence[JudgedDifference | None] = [None] * len(others)
        if against_first:
            findings = judge([matrix.case(index, 0, metric) for index in others])
        rows = [ComparisonRow(matrix, 0, metric, is_reference=against_first)]
        rows += [ComparisonRow(matrix, index, metric, finding) for index, finding in zip(others, findings, strict=True)]
        return cls(matrix, metric, rows)

    @property
    def findings(self) -> list[JudgedDifference]:
        return [row.finding for row in self.rows if row.finding]
