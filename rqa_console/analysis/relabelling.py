"""Other gold answers for runs' questions, such as corrected ones."""

from collections.abc import Sequence

from engine.data.examples import Example, content_keys
from engine.data.provenance import MODEL_COLUMN, ORIGIN_COLUMN
from rqa_console.analysis.regrading import regrade
from rqa_console.workspace.answers import Answer


class Labels:
    """Gold answers, to be found by their question and passage."""

    def __init__(self, entries: Sequence[str], examples: Sequence[Example]) -> None:
        """`entries` name the data that the examples come from."""
        self.entries = entries
        self._examples: dict[tuple[str, str], list[Example]] = {}
        for example in examples:
            self._examples.setdefault((example.question, example.passage), []).append(example)

    def find(self, answer: Answer) -> Example | None:
        """The example with an answer's question and passage. Of several, it is the one with the same id, if any."""
        examples = self._examples.get((answer.question, answer.passage))
        if not examples:
            return None
        return next((example for example in examples if example.id == answer.id), examples[0])

    def rescore(self, answer: Answer, language: str | None) -> Answer:
        """The answer as if its run had been scored on these labels. It stays as it is if they lack its question."""
        example = self.find(answer)
        if example is None:
            return answer
        gold = list(example.answers)
        _, key = content_keys(answer.passage, answer.question, gold)
        columns = {name: value for name, value in answer.columns.items() if name not in (ORIGIN_COLUMN, MODEL_COLUMN)}
        relabelled = answer._replace(
            key=key,
            gold=gold,
            gold_spans=[list(span) for span in example.spans],
            columns=columns | dict(example.columns),
            retrieved=answer.retrieved if key == answer.key else None,  # It is known only for the run's own labels.
        )
        return regrade(relabelled, language)
