"""A teacher's logits for a student's windows, whatever their tokenizers."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from engine.data.cutting import WindowCutter
from engine.data.examples import Example
from engine.data.tokens import Ints
from engine.data.windows import Windows
from engine.evaluation.decoding import Logits
from engine.evaluation.evaluator import LogitSource, read_batches
from engine.model.cached_reader import Runtime
from engine.model.ensemble import OpenedModel, open_model
from engine.model.source import longest_window
from engine.run_files import TEACHER
from engine.training.method import Setup

WindowRef = tuple[Windows, int]
"""A window, as its data set and its index there."""
_WINDOWS_AT_ONCE = 256
_SPARE_TOKENS = 64


def teacher_logits(setup: Setup, window_refs: Sequence[WindowRef]) -> list[Logits]:
    """The teacher's logits for each of the student's windows, from the logit cache or else newly computed.

    Each is shaped (1 + passage tokens, 2): the start and end logits of "no answer", and then those of each token.
    """

    def warn(message: str) -> None:
        setup.monitor.warn(f"The teacher: {message}")

    (folder,) = setup.inputs[TEACHER]
    progress = setup.monitor.task("asking the teacher")
    teacher = open_model(folder, Runtime(setup.reader.device, setup.logit_cache), seed=0, warn=warn)
    same_tokenizer = teacher.tokenizer.to_str() == setup.reader.backend_tokenizer.to_str()
    max_length = longest_window(folder)
    all_logits: list[Logits] = []
    for start in range(0, len(window_refs), _WINDOWS_AT_ONCE):
        for logits in _run_teacher(teacher, max_length, same_tokenizer, window_refs[start : start + _WINDOWS_AT_ONCE]):
            all_logits.append(logits)
            progress(len(all_logits), len(window_refs))
    return all_logits


def _window_as_example(windows: Windows, index: int) -> tuple[Example, Ints]:
    """An example with a window's question and its stretch of the passage, and its tokens' offsets in that stretch."""
    example = windows.examples[windows.example_of[index]]
    offsets = windows.offsets(index)  # (passage tokens, 2)
    start = end = 0
    if len(offsets):
        start = int(offsets[0, 0])
        end = int(offsets[-1, 1])
    return Example("", example.question, example.passage[start:end]), offsets - start


def _run_teacher(
    teacher: OpenedModel, max_length: int | None, same_tokenizer: bool, window_refs: Sequence[WindowRef]
) -> Iterator[Logits]:
    """Yield the teacher's logits for each of the student's windows. `max_length` is the teacher's limit, if any."""
    for windows, dataset_refs in groupby(window_refs, key=lambda ref: ref[0]):
        source = teacher.source.model_for_dataset(windows.dataset)
        indices = [index for _, index in dataset_refs]
        student_length = max(len(windows[index]) for index in indices)
        if same_tokenizer and (max_length is None or student_length <= max_length):
            yield from _run_on_student_tokens(source, windows, indices)
        else:
            length = 2 * student_length + _SPARE_TOKENS  # Another tokenizer may need more tokens for the same text.
            if max_length is not None:
                length = min(length, max_length)
            overlap = length // 4
            yield from _run_on_retokenized_text(
                source, WindowCutter(teacher.tokenizer, length, overlap), windows, indices
            )


def _run_on_student_tokens(source: LogitSource, windows: Windows, indices: Sequence[int]) -> Iterator[Logits]:
    """Run the teacher on the student's windows as they are. Yields the logits of "no answer" and the passage tokens."""
    batch_size = source.windows_per_call
    batches = []
    for start in range(0, len(indices), batch_size):
        batches.append([windows[index] for index in indices[start : start + batch_size]])
    for batch, batch_logits in zip(batches, source.logits(batches), strict=True):
        for window, logits in zip(batch, batch_logits, strict=True):
            positions = np.r_[0, window.passage_places]  # The first token stands for "no answer".
            yield logits[positions]


def _run_on_retokenized_text(
    source: LogitSource, cutter: WindowCutter, windows: Windows, indices: Sequence[int]
) -> list[Logits]:
    """Run the teacher on each student window's text in its own tokens, and map the logits to the student's tokens.

    The text may take several of the teacher's windows. A token then gets its highest logits among them, and
    "no answer" gets its lowest, as in decoding. Row 0 of each result is "no answer", and the passage's tokens follow.
    """
    examples, student_offsets = zip(*(_window_as_example(windows, index) for index in indices), strict=True)
    teacher_windows = cutter.cut(examples)
    results = [np.full((1 + len(offsets), 2), -np.inf, np.float32) for offsets in student_offsets]
    for batch, batch_logits in read_batches(source, {"": teacher_windows}):
        for index, window, logits in zip(batch.indices, batch.windows, batch_logits, strict=True):
            example_index = teacher_windows.example_of[index]
            result = results[example_index]  # (1 + the student's passage tokens, 2)
            passage_logits = logits[window.passage_places]
            aligned = align_logits(passage_logits, teacher_windows.offsets(index), student_offsets[example_index])
            result[1:] = np.maximum(result[1:], aligned)
            is_first_window = np.isinf(result[0]).all()
            if is_first_window or logits[0].sum() < result[0].sum():
                result[0] = logits[0]
    return results


def align_logits(logits: Logits, teacher_offsets: Ints, student_offsets: Ints) -> Logits:
    """Map logits from (teacher's tokens, 2) to (student's tokens, 2). Offsets are each token's span of characters.

    A start goes to the token that holds its first character, and an end to the one that holds its last. Where several
    meet in one token, their probabilities add up. A token that gets none has the logit -inf.
    """
    aligned = np.full((len(student_offsets), 2), -np.inf, np.float32)
    if not len(student_offsets):
        return aligned
    # A character that no token holds is a space. A start then moves right, and an end moves left.
    start_tokens = np.searchsorted(student_offsets[:, 1], teacher_offsets[:, 0], side="right")
    end_tokens = np.searchsorted(student_offsets[:, 0], teacher_offsets[:, 1], side="left") - 1
    last_token = len(student_offsets) - 1
    np.logaddexp.at(aligned[:, 0], start_tokens.clip(0, last_token), logits[:, 0])
    np.logaddexp.at(aligned[:, 1], end_tokens.clip(0, last_token), logits[:, 1])
    return aligned
