"""A teacher's logits for a student's windows, whatever their tokenizers. They are computed once, and cached on disk."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from engine.data.examples import Example
from engine.data.tokens import Ints
from engine.data.windows import WindowCutter, Windows
from engine.evaluation.decoding import Logits
from engine.evaluation.evaluator import LogitSource, read_batches
from engine.files import atomic_write, prepare_output_file
from engine.model.ensemble import LoadedModel, load_model
from engine.model.reader import Reader
from engine.model.source import find_model, longest_window
from engine.run_files import TEACHER
from engine.training.method import Setup

WindowRef = tuple[Windows, int]
"""A window, as its data set and its index there."""
_WINDOWS_PER_CACHE_FILE = 256
_SPARE_TOKENS = 64
_WARNINGS_FILE = "warnings.json"


def teacher_logits(setup: Setup, window_refs: Sequence[WindowRef]) -> list[Logits]:
    """The teacher's logits for each of the student's windows, from the cache or else newly computed.

    Each is shaped (1 + passage tokens, 2): the start and end logits of "no answer", and then those of each token.
    """
    (folder,) = setup.inputs[TEACHER]
    cache = _TeacherCache(setup.cache, folder, setup.reader)
    keys = [_cache_key(windows, index) for windows, index in window_refs]
    logits_by_key = cache.read_logits(set(keys))
    missing = {key: ref for key, ref in zip(keys, window_refs, strict=True) if key not in logits_by_key}

    # What loading the teacher warned of holds for its cached logits too.
    warnings = cache.read_warnings()
    if not missing and warnings is not None:
        _report_warnings(setup, warnings)
    else:
        logits_by_key |= _compute_and_cache(setup, folder, missing, cache)
    return [logits_by_key[key] for key in keys]


def _report_warnings(setup: Setup, warnings: Sequence[str]) -> None:
    for message in warnings:
        setup.monitor.warn(f"The teacher: {message}")


def _compute_and_cache(
    setup: Setup, folder: Path, window_refs: Mapping[str, WindowRef], cache: "_TeacherCache"
) -> dict[str, Logits]:
    """Load the teacher in `folder`, and compute its logits for the windows, which are given by their cache keys."""
    progress = setup.monitor.task("asking the teacher")
    warnings: list[str] = []
    teacher = load_model(folder, setup.reader.device, seed=0, warn=warnings.append)
    cache.write_warnings(warnings)
    _report_warnings(setup, warnings)

    same_tokenizer = teacher.tokenizer.to_str() == setup.reader.backend_tokenizer.to_str()
    max_length = longest_window(folder)
    keys = list(window_refs)
    logits_by_key: dict[str, Logits] = {}
    # Each chunk is cached at once, so that a stopped run loses little.
    for start in range(0, len(keys), _WINDOWS_PER_CACHE_FILE):
        chunk_keys = keys[start : start + _WINDOWS_PER_CACHE_FILE]
        chunk_logits = _run_teacher(teacher, max_length, same_tokenizer, [window_refs[key] for key in chunk_keys])
        for key, logits in zip(chunk_keys, chunk_logits, strict=True):
            logits_by_key[key] = logits
            progress(len(logits_by_key), len(keys))
        cache.write_logits({key: logits_by_key[key] for key in chunk_keys})
    return logits_by_key


def _cache_key(windows: Windows, index: int) -> str:
    """A hash of a window's data set, its tokens and its text, under which the teacher's logits for it are cached.

    The text counts because the teacher's tokenizer may tell apart two texts that have the same student tokens.
    """
    example, _ = _window_as_example(windows, index)
    text = repr([windows.dataset, example])
    return hashlib.sha256(text.encode() + windows[index].ids.tobytes()).hexdigest()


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
    teacher: LoadedModel, max_length: int | None, same_tokenizer: bool, window_refs: Sequence[WindowRef]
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


class _TeacherCache:
    """The cached logits of one teacher, at one precision and for one student's tokenizer.

    A cache that is absent, damaged or unwritable costs only time, so none of these is an error.
    """

    def __init__(self, cache_root: Path | None, teacher_folder: Path, student: Reader) -> None:
        """Choose the cache's folder by all that the teacher's logits depend on. With no `cache_root`, cache nothing."""
        teacher_files_hash = find_model(str(teacher_folder)).revision
        identity = f"{teacher_files_hash} {student.device.precision} {student.backend_tokenizer.to_str()}"
        self._folder = None
        if cache_root:
            self._folder = cache_root / "teachers" / hashlib.sha256(identity.encode()).hexdigest()

    def read_logits(self, keys: set[str]) -> dict[str, Logits]:
        """The logits of those windows, among `keys`, that are in the cache."""
        if not self._folder:
            return {}
        logits_by_key: dict[str, Logits] = {}
        for file in sorted(self._folder.glob("*.npz")):
            with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile), np.load(file) as arrays:
                file_keys = arrays["keys"].tolist()
                if keys.isdisjoint(file_keys):
                    continue
                # A file has its windows' logits end to end, and the row at which each window's logits end.
                file_logits = np.split(arrays["logits"], arrays["ends"][:-1])
                # The list makes a file whose arrays disagree fail before any of it is used.
                for key, logits in list(zip(file_keys, file_logits, strict=True)):
                    if key in keys:
                        logits_by_key.setdefault(key, logits)
        return logits_by_key

    def write_logits(self, logits_by_key: Mapping[str, Logits]) -> None:
        """Add the logits to the cache, end to end in a new file, so that runs never write to the same one."""
        if not self._folder:
            return
        path = self._folder / f"{uuid4()}.npz"
        arrays = list(logits_by_key.values())
        ends = np.cumsum([len(logits) for logits in arrays])
        with suppress(OSError), atomic_write(prepare_output_file(path)) as partial, partial.open("wb") as file:
            np.savez(file, keys=np.array(list(logits_by_key)), logits=np.concatenate(arrays), ends=ends)

    def read_warnings(self) -> list[str] | None:
        """The warnings that loading the teacher gave, or None if they are not in the cache."""
        if not self._folder:
            return None
        with suppress(OSError, ValueError, TypeError):
            return list(json.loads((self._folder / _WARNINGS_FILE).read_bytes()))
        return None

    def write_warnings(self, warnings: Sequence[str]) -> None:
        if not self._folder:
            return
        with suppress(OSError), atomic_write(prepare_output_file(self._folder / _WARNINGS_FILE)) as partial:
            partial.write_text(json.dumps(warnings))
