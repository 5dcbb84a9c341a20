"""A teacher's logits for a student's windows, whatever their tokenizers. They are computed once, and kept."""

import hashlib
import json
from collections.abc import Iterator, Sequence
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
from engine.files import ready_for_writing, replacing
from engine.model.ensemble import LoadedModel, load_model
from engine.model.source import find_model, longest_window
from engine.run_files import TEACHER
from engine.training.method import Setup

Located = tuple[Windows, int]
"""A window, as its data set and its index there."""
_WINDOWS_IN_A_FILE = 256
_SPARE_TOKENS = 64
_WARNINGS = "warnings.json"


def teacher_logits(setup: Setup, wanted: Sequence[Located]) -> list[Logits]:
    """For each window, (1 + its passage tokens, 2): the start and end logits of "no answer", and then of each token."""
    (folder,), student = setup.inputs[TEACHER], setup.reader
    identity = f"{find_model(str(folder)).revision} {student.device.precision} {student.backend_tokenizer.to_str()}"
    store = setup.cache and setup.cache / "teachers" / hashlib.sha256(identity.encode()).hexdigest()
    keys = [_key(*one) for one in wanted]
    known = _stored(store, set(keys)) if store else {}
    missing = list({key: one for key, one in zip(keys, wanted, strict=True) if key not in known}.items())

    # What loading the teacher warned of holds for its cached logits too.
    warnings = _stored_warnings(store) if store else None
    if missing or warnings is None:
        progress = setup.monitor.task("asking the teacher")
        warnings = []
        teacher = load_model(folder, student.device, 0, warnings.append)
        if store:
            _store_warnings(store, warnings)
    for message in warnings:
        setup.monitor.warn(f"The teacher: {message}")

    if missing:
        shares_tokens = teacher.tokenizer.to_str() == student.backend_tokenizer.to_str()
        for first in range(0, len(missing), _WINDOWS_IN_A_FILE):
            new, part = {}, missing[first : first + _WINDOWS_IN_A_FILE]
            answers = _ask(teacher, longest_window(folder), shares_tokens, [one for _, one in part])
            for (key, _), logits in zip(part, answers, strict=True):
                new[key] = logits
                progress(first + len(new), len(missing))
            known |= new
            if store:
                _store(store, new)
    return [known[key] for key in keys]


def _key(windows: Windows, index: int) -> str:
    """The text counts too, since a teacher may tell apart what the student's tokens do not."""
    text = repr([windows.dataset, _as_example(windows, index)[0]])
    return hashlib.sha256(text.encode() + windows[index].ids.tobytes()).hexdigest()


def _as_example(windows: Windows, index: int) -> tuple[Example, Ints]:
    """A window's question and text, and the offsets of its tokens in that text."""
    example, offsets = windows.examples[windows.example_of[index]], windows.offsets(index)
    start, end = (int(offsets[0, 0]), int(offsets[-1, 1])) if len(offsets) else (0, 0)
    return Example("", example.question, example.passage[start:end]), offsets - start


def _ask(teacher: LoadedModel, longest: int | None, shares_tokens: bool, wanted: Sequence[Located]) -> Iterator[Logits]:
    for windows, located in groupby(wanted, lambda one: one[0]):
        source, indices = teacher.source.for_data(windows.dataset), [index for _, index in located]
        width = max(len(windows[index]) for index in indices)
        if shares_tokens and width <= (longest or width):
            yield from _of_same_windows(source, windows, indices)
        else:  # Another tokenizer may need more tokens for the same text.
            length = min(2 * width + _SPARE_TOKENS, longest or 2**31)
            yield from _by_characters(source, WindowCutter(teacher.tokenizer, length, length // 4), windows, indices)


def _of_same_windows(source: LogitSource, windows: Windows, indices: Sequence[int]) -> Iterator[Logits]:
    size = source.windows_per_call
    batches = [[windows[index] for index in indices[first : first + size]] for first in range(0, len(indices), size)]
    for batch, logits in zip(batches, source.logits(batches), strict=True):
        yield from (rows[np.r_[0, window.passage_places]] for window, rows in zip(batch, logits, strict=True))


def _by_characters(source: LogitSource, cutter: WindowCutter, windows: Windows, indices: Sequence[int]) -> list[Logits]:
    """The teacher reads each window's text in its own tokens, and in several windows of its own if it must."""
    examples, offsets = zip(*(_as_example(windows, index) for index in indices), strict=True)
    recut = cutter.cut(examples)
    found = [np.full((1 + len(own), 2), -np.inf, np.float32) for own in offsets]
    for batch, logits in read_batches(source, {"": recut}):
        for index, window, rows in zip(batch.indices, batch.windows, logits, strict=True):
            number = recut.example_of[index]
            moved = aligned(rows[window.passage_places], recut.offsets(index), offsets[number])
            np.maximum(found[number][1:], moved, out=found[number][1:])
            if np.isinf(found[number][0]).all() or rows[0].sum() < found[number][0].sum():
                found[number][0] = rows[0]  # The lowest, as in decoding.
    return found


def aligned(logits: Logits, offsets: Ints, student_offsets: Ints) -> Logits:
    """From (teacher's tokens, 2) to (student's tokens, 2). Offsets are each token's first character and its end.

    A start goes to the token that holds its first character, and an end to the one that holds its last. Where several
    meet in one token, their probabilities add up. A token that gets none has the logit -inf.
    """
    moved = np.full((len(student_offsets), 2), -np.inf, np.float32)
    if len(student_offsets):
        # A character that no token holds is a blank. A start then moves right, and an end moves left.
        starts = np.searchsorted(student_offsets[:, 1], offsets[:, 0], side="right")
        ends = np.searchsorted(student_offsets[:, 0], offsets[:, 1], side="left") - 1
        for side, places in enumerate((starts, ends)):
            np.logaddexp.at(moved[:, side], places.clip(0, len(moved) - 1), logits[:, side])
    return moved


def _stored(store: Path, keys: set[str]) -> dict[str, Logits]:
    found: dict[str, Logits] = {}
    for file in sorted(store.glob("*.npz")):
        with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile), np.load(file) as stored:
            if not keys.isdisjoint(names := stored["keys"].tolist()):
                parts = zip(names, np.split(stored["logits"], stored["ends"][:-1]), strict=True)
                found |= {name: logits for name, logits in parts if name in keys and name not in found}
    return found


def _stored_warnings(store: Path) -> list[str] | None:
    """None if they are missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        return list(json.loads((store / _WARNINGS).read_bytes()))
    return None


def _store_warnings(store: Path, warnings: Sequence[str]) -> None:
    with suppress(OSError), replacing(ready_for_writing(store / _WARNINGS)) as partial:
        partial.write_text(json.dumps(warnings))


def _store(store: Path, new: dict[str, Logits]) -> None:
    """Each writer has a file of its own. A cache that cannot be written costs only time."""
    with (
        suppress(OSError),
        replacing(ready_for_writing(store / f"{uuid4()}.npz")) as partial,
        partial.open("wb") as file,
    ):
        ends = np.cumsum([len(logits) for logits in new.values()])
        np.savez(file, keys=np.array(list(new)), logits=np.concatenate(list(new.values())), ends=ends)
