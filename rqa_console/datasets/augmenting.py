"""Augmenting data files outside a run, exactly as a run with the same fields would."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from engine.augment import Augmented, Passage
from engine.augment.operations import augmentation_names, operations
from engine.augment.passage import AppliedEdit
from engine.augment.probes import ProbeSources, probed_copy, probes
from engine.data.documents import DOCUMENT_ID, PASSAGE, default_group, document_names
from engine.data.examples import DataSet, Example, Span, content_keys
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.data.overlap import squeezed
from engine.data.scripts import mostly_unspaced
from engine.errors import InputError
from engine.spec import SupervisedSpec, parse_spec
from rqa_console.datasets.files import check_squad_output, data_paths, read_labelled, read_labelled_data
from rqa_console.workspace.paths import Workspace

PREVIEWED_PASSAGES = 3


class _Sample(NamedTuple):
    example: Example
    spans: Sequence[Span]
    """The answers of every question on its passage, its own first, since edits spare them all."""
    sources: ProbeSources


def write_augmented(workspace: Workspace, data: Sequence[str], output: Path, fields: Mapping[str, Any]) -> Augmented:
    spec = _spec(fields)
    if spec.augmenter is None:
        raise InputError(f"Say which edit to make with --augment: {', '.join(augmentation_names())}.")
    check_squad_output(workspace, data, output)
    examples = [example for part in _read(workspace, data, spec) for example in part.examples]
    if spec.augmenter.is_for_english and mostly_unspaced(example.passage for example in examples):
        raise InputError("sr, ri and --edit-words are for English only. Use rs or rd, on any word.")
    augmented = spec.augmenter.augment(_with_documents(examples))
    write_squad(output, augmented.examples)
    return augmented


def _with_documents(examples: Sequence[Example]) -> Sequence[Example]:
    """Make each passage a document if the data has none, so that no later split parts a passage from its copies."""
    if default_group(document_names(examples)) != PASSAGE:
        return examples
    named = []
    for example in examples:
        passage_key, _ = content_keys(squeezed(example.passage), "", ())
        columns = {DOCUMENT_ID: passage_key} | dict(example.columns)
        named.append(replace(example, columns=tuple(columns.items())))
    return named


def previews(
    workspace: Workspace, data: Sequence[str], fields: Mapping[str, Any]
) -> list[tuple[Example, dict[str, Passage]]]:
    """A few examples, each as it is and after the operation or, with none named, after each one."""
    spec = _spec(fields)
    return [_preview(sample, spec) for sample in _samples(_read(workspace, data, spec))]


def quick_previews(
    workspace: Workspace, data: Sequence[str], fields: Mapping[str, Any]
) -> list[tuple[Example, dict[str, Passage]]]:
    """From the smallest file alone, which is read once, for a form that asks at every key."""
    spec = _spec(fields)
    name, path = min(named_files(data_paths(workspace, data)).items(), key=lambda named: named[1].stat().st_size)
    return [_preview(sample, spec) for sample in _samples_in(name, path, path.stat().st_mtime_ns)]


@lru_cache(maxsize=8)
def _samples_in(name: str, path: Path, version: int) -> list[_Sample]:
    return _samples([read_labelled(path, name)])


def _samples(datasets: Sequence[DataSet]) -> list[_Sample]:
    by_dataset = [list({e.passage: e for e in dataset.examples if e.spans}.values()) for dataset in datasets]
    in_turn = [some[turn] for turn in range(PREVIEWED_PASSAGES) for some in by_dataset if turn < len(some)]
    found, sources = [], ProbeSources([example for dataset in datasets for example in dataset.examples])
    for example in in_turn[:PREVIEWED_PASSAGES]:
        found.append(_sample(example, sources))
    return found


def _sample(example: Example, sources: ProbeSources) -> _Sample:
    neighbours = [other for other in sources.examples if other.passage == example.passage]
    return _Sample(example, [span for other in (example, *neighbours) for span in other.spans], sources)


def preview_example(example: Example, dataset: DataSet, edit: str) -> Passage:
    sample = _sample(example, ProbeSources(dataset.examples))
    if edit in probes():
        return _probed(edit, example, Passage(example.passage, example.spans), "42", sample.sources)
    return _preview(sample, _spec({"augment": edit}))[1][edit]


def _preview(sample: _Sample, spec: SupervisedSpec) -> tuple[Example, dict[str, Passage]]:
    example, spans, sources = sample
    augmenter = spec.augmenter_for(spec.augment or "rd")
    copies = {"original": Passage(example.passage, example.spans)}
    for name in [spec.augment] if spec.augment else operations():
        edited = replace(augmenter, operations=name).edit(example.passage, spans, own_answers=len(example.spans))
        copies[name] = replace(edited, answers=edited.answers[: len(example.spans)])
        for probe in augmenter.probes:
            copies[name] = _probed(probe, example, copies[name], f"{spec.seed} 1", sources)
    return example, copies


def _probed(probe: str, example: Example, passage: Passage, seed: str, sources: ProbeSources) -> Passage:
    """With a mark on each stretch of words that the probe changed."""
    before = replace(
        example, question=passage.question or example.question, passage=passage.text, spans=passage.answers
    )
    after = probed_copy(probe, before, seed, sources) or before
    old, new = (re.findall(r"\S+\s*|\s+", one.passage) for one in (before, after))
    starts = [0, *accumulate(map(len, new))]
    changed = [
        Span(starts[first], starts[last])
        for kind, _, _, first, last in SequenceMatcher(
            None, [w.strip() for w in old], [w.strip() for w in new]
        ).get_opcodes()
        if kind in ("insert", "replace")
    ]
    copy = Passage(after.passage, after.spans, question=after.question if after.question != example.question else None)
    return replace(copy, marks=tuple(AppliedEdit(span, probe, "") for span in changed if copy.may_change(*span)))


def _spec(fields: Mapping[str, Any]) -> SupervisedSpec:
    spec = parse_spec({**fields, "recipe": "baseline"})
    assert isinstance(spec, SupervisedSpec)
    return spec


def _read(workspace: Workspace, data: Sequence[str], spec: SupervisedSpec) -> list[DataSet]:
    return [dataset.limited(spec.limit) for dataset in read_labelled_data(workspace, data)]
