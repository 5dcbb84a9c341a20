"""Which answers lie behind a number in a table, such as a method's F1 on one data set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

from rqa_console.analysis.answer_sheet import AnswerFilter

if TYPE_CHECKING:
    from rqa_console.analysis.relabelling import Labels
    from rqa_console.analysis.score_matrix import ScoreMatrix


class AnswerSource(NamedTuple):
    """Where the answers of one seed of a method are stored."""

    run_ids: tuple[int, ...]
    """One run, or one for each cross-validation fold."""
    split: str | None = None
    """None takes the split that a comparison of the runs would use."""
    decoder: str | None = None
    labels: "Labels | None" = None
    """Other gold answers to score them against."""


@dataclass(frozen=True)
class AnswerSelection:
    """One method's answers, or two methods' side by side, to all their questions or to some."""

    methods: Sequence[Sequence[AnswerSource]]
    """For each method, the answers of each of its seeds and, on test data, of each of their folds."""
    keys: frozenset[str] | None = None
    """The keys of the questions, or None for all."""
    label: str = ""
    """What those questions have in common, such as "question word: who"."""
    answer_filter: AnswerFilter = field(default_factory=AnswerFilter)

    @classmethod
    def of_runs(cls, *run_ids: int, split: str | None = None) -> Self:
        """All the answers of one run or, of two, those on which they disagree."""
        methods = [[AnswerSource((run_id,), split)] for run_id in run_ids]
        return cls(methods, answer_filter=AnswerFilter(disagreeing=len(run_ids) > 1))

    @classmethod
    def of_rows(cls, matrix: "ScoreMatrix", rows: Sequence[int]) -> Self:
        """The answers that make the scores of one or two of a matrix's rows."""
        methods = []
        for row in dict.fromkeys(rows):
            sources = []
            for seed, split in zip(matrix.methods[row].seeds, matrix.splits[row], strict=True):
                run_ids = tuple(fold.run.id for fold in seed.folds)
                # Folds divide the val questions among them, but each answers all the test questions.
                parts = [(run_id,) for run_id in run_ids] if split == "test" else [run_ids]
                sources += [AnswerSource(part, split, seed.folds[0].decoder, seed.folds[0].labels) for part in parts]
            methods.append(sources)
        return cls(methods, frozenset(question.key for question in matrix.questions))

    @property
    def seed_count(self) -> int:
        return max(map(len, self.methods))

    def sources(self, seed_index: int) -> list[AnswerSource]:
        """Each method's answers for one seed. A method with fewer seeds repeats its own."""
        return [seeds[seed_index % len(seeds)] for seeds in self.methods]

    def filtered(self, **conditions: object) -> Self:
        """A copy with more of `AnswerFilter`'s conditions set."""
        return replace(self, answer_filter=replace(self.answer_filter, **conditions))  # type: ignore[arg-type]

    def in_group(self, matrix: "ScoreMatrix", by: str, group: str) -> Self:
        """The answers in one row of a breakdown, such as `by` "question word" and `group` "who"."""
        from rqa_console.analysis.mistakes import KIND
        from rqa_console.analysis.slices import DATA_SET, slicings

        if by == KIND:
            return self.filtered(mistake=group)
        if by == DATA_SET:
            return self.filtered(dataset=group)
        slicing = slicings(matrix.questions, columns=())[by]
        group_index = slicing.groups.index(group)
        labelled_questions = zip(matrix.questions, slicing.labels, strict=True)
        keys = frozenset(question.key for question, label in labelled_questions if label == group_index)
        return replace(self, keys=keys, label=f"{by}: {group}")
