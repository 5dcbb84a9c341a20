"""An edited passage, with its edits coloured and its answer marked."""

from typing import NamedTuple

from rich.text import Text

from engine.augment import Passage
from engine.augment.passage import AppliedEdit
from engine.augment.probes import all_probes
from engine.data.examples import Span
from rqa_console.reports.render.text import terminal_safe

LEGEND = "«answer»  {new or moved}  [-deleted-]"

# Synonym replacement, random insertion and random swap.
_NEW_TEXT_STYLES = {"sr": "bold cyan", "ri": "bold green", "rs": "bold magenta"}
_REMOVED_STYLE = "strike red"
_OTHER_EDIT_STYLE = "bold yellow"
_ANSWER_STYLE = "bold reverse"
_CHARACTERS_AROUND_ANSWER = 160


class _StyledSpan(NamedTuple):
    """A span of the passage, and the text and style to show in its place."""

    span: Span
    text: str
    style: str


def preview(passage: Passage, whole: bool = False) -> Text:
    """Show an edited passage around its first answer, or the `whole` of it, with the answer and the edits marked.

    Brackets repeat what the colours say, for a pipe or NO_COLOR.
    """
    text = passage.text
    answer = passage.answers[0] if passage.answers else Span(0, 0)
    edits = passage.marks
    is_probed = any(edit.operation in all_probes() for edit in edits)
    excerpt = Span(0, len(text))
    if not whole and not is_probed:  # A probe (a robustness test) makes few changes, and they may be anywhere.
        excerpt = _excerpt_around(answer, text)

    styled_spans = []
    if answer.end > answer.start:
        styled_spans.append(_StyledSpan(answer, f"«{answer.of(text)}»", _ANSWER_STYLE))
    for edit in edits:
        if excerpt.start <= edit.span.start and edit.span.end <= excerpt.end:
            styled_spans += _style_edit(edit, text)
    styled_spans.sort(key=lambda styled: styled.span)

    shown = Text()
    if passage.question:  # It is set only if a probe changed the question.
        shown.append("{" + _printable_line(passage.question) + "} ", _OTHER_EDIT_STYLE)
    if excerpt.start > 0:
        shown.append("… ")
    position = excerpt.start
    for styled in styled_spans:
        shown.append(_printable_line(text[position : styled.span.start]))
        shown.append(_printable_line(styled.text), styled.style)
        position = max(position, styled.span.end)
    shown.append(_printable_line(text[position : excerpt.end]))
    if excerpt.end < len(text):
        shown.append(" …")
    return shown


def _excerpt_around(answer: Span, text: str) -> Span:
    """The answer with some text on each side, widened to whole words."""
    start = text.rfind(" ", 0, max(0, answer.start - _CHARACTERS_AROUND_ANSWER)) + 1
    end = text.find(" ", answer.end + _CHARACTERS_AROUND_ANSWER)
    if end < 0:
        end = len(text)
    return Span(start, end)


def _style_edit(edit: AppliedEdit, text: str) -> list[_StyledSpan]:
    """How to show an edit of `text`: as `{new words}`, `[-deleted words-]`, or `[-old-]{new}` for a replacement."""
    new_text = edit.span.of(text)
    styled_spans = []
    # A swapped word shows in its new place, and a letter that only changed its case can still be read.
    is_old_text_visible = edit.operation == "rs" or edit.removed.lower() == new_text.lower()
    if edit.removed and not is_old_text_visible:
        before_new_text = Span(edit.span.start, edit.span.start)
        styled_spans.append(_StyledSpan(before_new_text, _in_brackets(edit.removed, "[-", "-]"), _REMOVED_STYLE))
    if new_text:
        style = _NEW_TEXT_STYLES.get(edit.operation, _OTHER_EDIT_STYLE)
        styled_spans.append(_StyledSpan(edit.span, _in_brackets(new_text, "{", "}"), style))
    return styled_spans


def _in_brackets(text: str, opening: str, closing: str) -> str:
    """The text between two brackets, with any spaces at its ends left outside them."""
    words = text.strip() or text
    return text.replace(words, f"{opening}{words}{closing}")


def _printable_line(text: str) -> str:
    return terminal_safe(text).replace("\n", " ")
