"""Large files' verified examples, kept by content. Checking every answer again takes longer than reading them."""

import json
from contextlib import suppress
from pathlib import Path

from engine.data.examples import DataSet, Example, Span
from engine.data.io.formats import READER_VERSION, read_dataset
from engine.files import replacing, sha256_of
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
    examples = dataset.examples
    passages = {text: index for index, text in enumerate(dict.fromkeys(example.passage for example in examples))}
    rows = [
        [
            example.id,
            example.question,
            passages[example.passage],
            example.answers,
            example.spans,
        ]
        for example in examples
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        facts = [dataset.labelled, dataset.repaired, dataset.own_cut]
        partial.write_text(json.dumps([list(passages), rows, *facts]), encoding="ascii")


def _load(path: Path, name: str) -> DataSet:
    passages, rows, *facts = json.loads(path.read_bytes())
    examples = tuple(
        Example(id, question, passages[passage], tuple(answers), tuple(map(Span._make, spans)))
        for id, question, passage, answers, spans in rows
    )
    return DataSet(name, examples, *facts)
