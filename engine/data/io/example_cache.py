"""Large files' verified examples, kept by content. Checking every answer again takes longer than reading them."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from engine.data.examples import DataProblem, DataSet, Example, Span
from engine.data.io.formats import READER_VERSION, read_dataset
from engine.files import ready_for_writing, replacing, sha256_of
from engine.gc_pause import gc_paused

MIN_BYTES_TO_CACHE = 2_000_000


@gc_paused()
def read_cached(path: Path, name: str, cache: Path | None) -> DataSet:
    if cache is None or not path.is_file() or path.stat().st_size < MIN_BYTES_TO_CACHE:
        return read_dataset(path, name)
    digest = sha256_of(path)
    stored = cache / f"{digest}-{READER_VERSION}{path.suffix.lower()}.examples"
    with suppress(OSError, ValueError, TypeError, LookupError):
        return _load(stored, name)
    dataset = read_dataset(path, name)
    with suppress(OSError):  # A cache that cannot be written costs only time.
        if sha256_of(path) == digest:
            _save(stored, dataset)
    return dataset


def _save(path: Path, dataset: DataSet) -> None:
    examples = dataset.with_left_out().examples
    passages = {text: index for index, text in enumerate(dict.fromkeys(example.passage for example in examples))}
    rows = [[e.id, e.question, passages[e.passage], e.answers, e.spans, e.columns, e.other_id] for e in examples]
    facts = asdict(replace(dataset, examples=(), left_out=()))
    with replacing(ready_for_writing(path)) as partial:
        partial.write_text(json.dumps([list(passages), rows, len(dataset.examples), facts]), encoding="ascii")


def _load(path: Path, name: str) -> DataSet:
    passages, rows, kept, facts = json.loads(path.read_bytes())
    examples = tuple(
        Example(
            id,
            question,
            passages[passage],
            tuple(answers),
            tuple(map(Span._make, spans)),
            tuple(map(tuple, more)),
            other_id=other_id,
        )
        for id, question, passage, answers, spans, more, other_id in rows
    )
    flaws = {kind: DataProblem(**flaw) for kind, flaw in facts["flaws"].items()}
    return replace(DataSet(**facts), name=name, examples=examples[:kept], left_out=examples[kept:], flaws=flaws)
