"""Augmenting data files outside a run, exactly as a run with the same fields would, and previewing the edits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from engine.augment import Augmented, Passage
from engine.augment.operations import all_operations, augmentation_names
from engine.augment.passage import AppliedEdit
from engine.augment.probes import ProbeSources, all_probes, apply_probe_to_example
from engine.data.documents import DOCUMENT_ID, PASSAGE, default_group, document_names
from engine.data.examples import DataSet, Example, Span, content_keys
from engine.data.io.writing import write_squad
from engine.data.overlap import fold_case_and_spaces
from engine.data.scripts import mostly_unspaced
from engine.errors import InputError
from engine.spec import SupervisedSpec, parse_spec
from rqa_console.datasets.files import check_squad_output, find_data_files, read_labelled, read_labelled_data
from rqa_console.workspace.paths import Workspace

PREVIEWED_PASSAGES = 3
_PROBE_PREVIEW_SEED = "42"
_WORD_WITH_SPACES = re.compile(r"\S+\s*|\s+")

EditPreview = tuple[Example, dict[str, Passage]]
"""An example, with its passage under "original" and an edited copy under the name of each operation."""


class _PreviewSample(NamedTuple):
    """An example to preview edits on, with what the edits need to know about the rest of its data."""

    example: Example
    protected_spans: Sequence[Span]
    """The answers of every question on the passage, the example's own first, since edits spare them all."""
    sources: ProbeSources


def write_augmented(workspace: Workspace, data: Sequence[str], output: Path, fields: Mapping[str, Any]) -> Augmented:
    """Write the data and edited copies of it as one SQuAD file. `fields` are a spec's fields, such as `augment`."""
    spec = _parse_augment_fields(fields)
    if spec.augmenter is None:
        raise InputError(f"Say which edit to make with --augment: {', '.join(augmentation_names())}.")
    check_squad_output(workspace, data, output)
    datasets = _read_limited(workspace, data, spec.limit)
    examples = [example for dataset in datasets for example in dataset.examples]
    if spec.augmenter.is_for_english and mostly_unspaced(example.passage for example in examples):
        raise InputError(
            "Synonym replacement (sr), synonym insertion (ri) and --edit-words are for English only, "
            "and this data is in another script.",
            "Use --augment rs or rd, which swap or delete words, without --edit-words.",
        )
    augmented = spec.augmenter.augment(_with_document_ids(examples))
    write_squad(output, augmented.examples)
    return augmented


def _with_document_ids(examples: Sequence[Example]) -> Sequence[Example]:
    """If the data names no documents, give each example a hash of its passage as its document id.

    Edited copies inherit the id, so no later split parts a passage from its copies.
    """
    has_document_column = default_group(document_names(examples)) != PASSAGE
    if has_document_column:
        return examples
    with_ids = []
    for example in examples:
        passage_key, _ = content_keys(fold_case_and_spaces(example.passage), question="", answers=())
        columns = {DOCUMENT_ID: passage_key} | dict(example.columns)
        with_ids.append(replace(example, columns=tuple(columns.items())))
    return with_ids


def previews(workspace: Workspace, data: Sequence[str], fields: Mapping[str, Any]) -> list[EditPreview]:
    """A few examples, each as it is and augmented. If the settings in `fields` name no edit, each edit is shown."""
    spec = _parse_augment_fields(fields)
    samples = _pick_samples(_read_limited(workspace, data, spec.limit))
    return [_preview_edits(sample, spec) for sample in samples]


def quick_previews(workspace: Workspace, data: Sequence[str], fields: Mapping[str, Any]) -> list[EditPreview]:
    """A few examples, each as it is and augmented by the settings in `fields`.

    A form calls this on every keystroke, so only the smallest file is read, and only again once it has changed.
    """
    spec = _parse_augment_fields(fields)
    files = find_data_files(workspace, data)
    smallest = min(files, key=lambda name: files[name].stat().st_size)
    path = files[smallest]
    samples = _pick_samples_cached(smallest, path, modified_ns=path.stat().st_mtime_ns)
    return [_preview_edits(sample, spec) for sample in samples]


@lru_cache(maxsize=8)
def _pick_samples_cached(name: str, path: Path, modified_ns: int) -> list[_PreviewSample]:
    """Pick examples to preview from one file. `modified_ns` only makes the cache miss once the file has changed."""
    return _pick_samples([read_labelled(path, name)])


def _pick_samples(datasets: Sequence[DataSet]) -> list[_PreviewSample]:
    """Pick a few answerable examples on different passages, taking from each data set in turn."""
    candidates_by_dataset = []
    for dataset in datasets:
        example_by_passage = {example.passage: example for example in dataset.examples if example.spans}
        candidates_by_dataset.append(list(example_by_passage.values()))
    interleaved = []
    for turn in range(PREVIEWED_PASSAGES):
        interleaved += [candidates[turn] for candidates in candidates_by_dataset if turn < len(candidates)]

    sources = ProbeSources([example for dataset in datasets for example in dataset.examples])
    return [_make_sample(example, sources) for example in interleaved[:PREVIEWED_PASSAGES]]


def _make_sample(example: Example, sources: ProbeSources) -> _PreviewSample:
    """Prepare an example for previews, by listing the spans that edits must spare.

    Those are its own answers first, and then all answers that the examples in `sources` have on its passage.
    """
    protected_spans = list(example.spans)
    for other in sources.examples:
        if other.passage == example.passage:
            protected_spans += other.spans
    return _PreviewSample(example, protected_spans, sources)


def preview_example(example: Example, dataset: DataSet, edit: str) -> Passage:
    """The passage of one of a data set's examples after `edit`: an augmentation, or a robustness test like `filler`."""
    sample = _make_sample(example, ProbeSources(dataset.examples))
    if edit in all_probes():
        original = Passage(example.passage, example.spans)
        return _apply_probe(edit, example, original, _PROBE_PREVIEW_SEED, sample.sources)
    _, passages = _preview_edits(sample, _parse_augment_fields({"augment": edit}))
    return passages[edit]


def _preview_edits(sample: _PreviewSample, spec: SupervisedSpec) -> EditPreview:
    """Edit a sample's passage with the spec's augmentation or, if it has none, with each operation separately."""
    example = sample.example
    answer_count = len(example.spans)
    # An augmenter cannot be built without an operation, so "rd" is a placeholder, which the loop replaces.
    augmenter = spec.augmenter_for(spec.augment or "rd")
    names = [spec.augment] if spec.augment else list(all_operations())

    passages = {"original": Passage(example.passage, example.spans)}
    for name in names:
        operation_augmenter = replace(augmenter, operations=name)
        edited = operation_augmenter.edit(example.passage, sample.protected_spans, own_answers=answer_count)
        # The example's own answers come first among the protected spans, and only they are shown.
        edited = replace(edited, answers=edited.answers[:answer_count])
        first_copy_seed = f"{spec.seed} 1"  # As in training, where a copy's seed is the spec's and the copy's number.
        for probe in augmenter.probes:  # Changes to the whole example, such as `typo`, follow the passage's edits.
            edited = _apply_probe(probe, example, edited, first_copy_seed, sample.sources)
        passages[name] = edited
    return example, passages


def _apply_probe(probe: str, example: Example, passage: Passage, seed: str, sources: ProbeSources) -> Passage:
    """Apply a probe, a change such as `typo` or `filler`, to an example whose text so far is `passage`.

    The result's `marks` say which stretches of the passage are new, for a preview to highlight.
    """
    question = passage.question or example.question  # A passage carries the question only once that has changed.
    before = replace(example, question=question, passage=passage.text, spans=passage.answers)
    after = apply_probe_to_example(probe, before, seed, sources) or before
    changed_question = after.question if after.question != example.question else None
    probed = Passage(after.passage, after.spans, question=changed_question)

    marks = []
    for span in _find_new_words(before.passage, after.passage):
        if probed.may_change(span.start, span.end):  # Otherwise the mark would cover part of an answer.
            marks.append(AppliedEdit(span, probe, removed=""))
    return replace(probed, marks=tuple(marks))


def _find_new_words(old_text: str, new_text: str) -> list[Span]:
    """The spans of `new_text` whose words were inserted or replaced, by a word-level diff against `old_text`."""
    old_words = _WORD_WITH_SPACES.findall(old_text)
    new_words = _WORD_WITH_SPACES.findall(new_text)
    word_starts = [0, *accumulate(map(len, new_words))]
    matcher = SequenceMatcher(None, [word.strip() for word in old_words], [word.strip() for word in new_words])
    spans = []
    for change, _, _, first_word, stop_word in matcher.get_opcodes():
        if change in ("insert", "replace"):
            spans.append(Span(word_starts[first_word], word_starts[stop_word]))
    return spans


def _parse_augment_fields(fields: Mapping[str, Any]) -> SupervisedSpec:
    """Check augmentation fields and fill in their defaults, by reading them as the spec of a training run."""
    spec = parse_spec({**fields, "recipe": "baseline"})  # Nothing is trained. This recipe just has the fields.
    assert isinstance(spec, SupervisedSpec)
    return spec


def _read_limited(workspace: Workspace, data: Sequence[str], limit: int | None) -> list[DataSet]:
    """Read labelled data, and keep at most `limit` examples of each data set."""
    return [dataset.limited(limit) for dataset in read_labelled_data(workspace, data)]
