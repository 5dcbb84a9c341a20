"""An edited passage, with its edits coloured and its answer marked."""

from rich.text import Text

from engine.augment import Passage
from engine.augment.probes import probes
from engine.data.examples import Span
from rqa_console.reports.render.text import printable

_STYLES = {"sr": "bold cyan", "ri": "bold green", "rs": "bold magenta", "rd": "strike red"}
_ANSWER = "bold reverse"
_CHARACTERS_AROUND_ANSWER = 160
LEGEND = "«answer»  {new or moved}  [-deleted-]"


def preview(passage: Passage, whole: bool = False) -> Text:
    """The stretch around the first answer. Brackets repeat what the colours say, for a pipe or NO_COLOR."""
    text, answer = passage.text, next(iter(passage.answers), Span(0, 0))
    first = text.rfind(" ", 0, max(0, answer.start - _CHARACTERS_AROUND_ANSWER)) + 1
    last = text.find(" ", answer.end + _CHARACTERS_AROUND_ANSWER)
    last = len(text) if last < 0 else last
    if whole or any(mark.operation in probes() for mark in passage.marks):  # A probe's few changes may be anywhere.
        first, last = 0, len(text)
    parts = [(answer, f"«{answer.of(text)}»", _ANSWER)] if answer.end > answer.start else []
    for span, operation, removed in passage.marks:
        if first <= span.start and span.end <= last:
            inner = span.of(text) or removed
            opening, closing = ("{", "}") if span.of(text) else ("[-", "-]")
            parts.append(
                (
                    span,
                    inner.replace(inner.strip(), f"{opening}{inner.strip()}{closing}"),
                    _STYLES.get(operation, "bold yellow"),
                )
            )
    shown, done = (
        Text.assemble(*[(f"{{{_flat(passage.question or '')}}} ", "bold yellow")] * bool(passage.question)),
        first,
    )
    shown.append("… " if first else "")
    for span, part, style in sorted(parts, key=lambda part: part[0]):
        shown.append(_flat(text[done : span.start]))
        shown.append(_flat(part), style)
        done = max(done, span.end)
    return shown.append(_flat(text[done:last]) + (" …" if last < len(text) else ""))


def _flat(text: str) -> str:
    return printable(text).replace("\n", " ")
