"""Augmenting data files outside a run, exactly as a run with the same fields would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from engine.augment import Augmented, Augmenter, Passage
from engine.augment.operations import operations
from engine.data.examples import DataSet, Example, Span
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.data.scripts import mostly_unspaced
from engine.errors import InputError
from engine.spec import SupervisedSpec, parse_spec
from rqa_console.datasets.files import check_squad_output, data_paths, read_labelled, read_labelled_data
from rqa_console.workspace.paths import Workspace

PREVIEWED_PASSAGES = 3


def write_augmented(workspace: Workspace, data: Sequence[str], output: Path, fields: Mapping[str, Any]) -> Augmented:
    spec = _spec(fields)
    if spec.augmenter is None:
        raise InputError(f"Say which edit to make with --augment: {', '.join(operations())}.")
    check_squad_output(workspace, data, output)
    examples = [example for part in _read(workspace, data, spec) for example in part.examples]
    if spec.augmenter.needs_synonyms and mostly_unspaced(example.passage for example in examples):
        raise InputError("sr and ri take synonyms from WordNet, and so are for English only. Use rs or rd.")
    augmented = spec.augmenter.augment(examples)
    write_squad(output, augmented.examples)
    return augmented


def previews(
    workspace: Workspace, data: Sequence[str], fields: Mapping[str, Any]
) -> list[tuple[Example, dict[str, Passage]]]:
    """A few examples, each as it is and after the operation or, with none named, after each one."""
    spec = _spec(fields)
    return [_preview(example, spans, spec) for example, spans in _samples(_read(workspace, data, spec))]


def quick_previews(
    workspace: Workspace, data: Sequence[str], fields: Mapping[str, Any]
) -> list[tuple[Example, dict[str, Passage]]]:
    """From the smallest file alone, which is read once, for a form that asks at every key."""
    spec = _spec(fields)
    name, path = min(named_files(data_paths(workspace, data)).items(), key=lambda named: named[1].stat().st_size)
    return [_preview(example, spans, spec) for example, spans in _samples_in(name, path, path.stat().st_mtime_ns)]


@lru_cache(maxsize=8)
def _samples_in(name: str, path: Path, version: int) -> list[tuple[Example, list[Span]]]:
    return _samples([read_labelled(path, name)])


def _samples(datasets: Sequence[DataSet]) -> list[tuple[Example, list[Span]]]:
    """Each with the answers of every question on its passage, its own first, since edits spare them all."""
    by_dataset = [list({e.passage: e for e in dataset.examples if e.spans}.values()) for dataset in datasets]
    in_turn = [some[turn] for turn in range(PREVIEWED_PASSAGES) for some in by_dataset if turn < len(some)]
    found = []
    for example in in_turn[:PREVIEWED_PASSAGES]:
        neighbours = [other for dataset in datasets for other in dataset.examples if other.passage == example.passage]
        found.append((example, [span for other in (example, *neighbours) for span in other.spans]))
    return found


def _preview(example: Example, spans: Sequence[Span], spec: SupervisedSpec) -> tuple[Example, dict[str, Passage]]:
    augmenter = spec.augmenter or Augmenter("rd", spec.alpha, clean=spec.clean, seed=spec.seed)
    copies = {"original": Passage(example.passage, example.spans)}
    for name in [spec.augment] if spec.augment else operations():
        edited = replace(augmenter, operations=name).edit(example.passage, spans)
        copies[name] = replace(edited, answers=edited.answers[: len(example.spans)])
    return example, copies


def _spec(fields: Mapping[str, Any]) -> SupervisedSpec:
    spec = parse_spec({**fields, "recipe": "baseline"})
    assert isinstance(spec, SupervisedSpec)
    return spec


def _read(workspace: Workspace, data: Sequence[str], spec: SupervisedSpec) -> list[DataSet]:
    return [dataset.limited(spec.limit) for dataset in read_labelled_data(workspace, data)]
