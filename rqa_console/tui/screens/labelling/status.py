"""The lines of text above and below the passage in the labelling screen."""

from collections.abc import Sequence

from rich.text import Text

from engine.data.documents import TITLE
from engine.data.examples import Span
from engine.data.io.label_file import HELD_OUT
from rqa_console.analysis.samples import MIN_PASSAGES
from rqa_console.lab.labelling_session import Item, LabellingSession, Suggestion
from rqa_console.reports.render.text import one_line
from rqa_console.tui.widgets.cells import shorten
from rqa_console.tui.widgets.passage import GOLD_STYLE, MAX_QUESTION_LENGTH

_SUGGESTIONS_SHOWN = 3
_WIDEST_INTERVAL_SHOWN = 50
_MIN_SPAN_WIDTH = 12


def describe_progress(session: LabellingSession) -> str:
    """How many questions of each file have labels, and how precise a score on the held-out ones would be."""
    phrases = []
    advice = []
    for file in session.files:
        labelled, total = session.counts(file)
        if file.path.stem != HELD_OUT:
            phrases.append(f"{file.path.stem.capitalize()}: {labelled:,} of {total:,}")
            continue
        half_width, allows_verdict = session.held_out_precision()
        width = f", F1 ±{half_width:.0f}" if half_width and half_width < _WIDEST_INTERVAL_SHOWN else ""
        phrases.append(f"Held out: {labelled:,} of {total:,}{width}")
        if not allows_verdict:
            advice.append(f"A verdict needs {MIN_PASSAGES} passages")
    return one_line(" · ".join([*phrases, *advice]))


def question_heading(item: Item) -> Text:
    example = item.example
    question = one_line(example.question[:MAX_QUESTION_LENGTH]) or "Press ctrl+e to write a question about this text."
    return Text.assemble((question, "bold"), "  ", (one_line(dict(example.columns).get(TITLE, "")), "dim"))


def selection_line(passage: str, spans: Sequence[Span], suggests_none: bool, width: int) -> Text:
    """What Enter would save."""
    if spans:
        return Text.assemble(("Answer  ", "dim"), (_quote(passage, spans, width - len("Answer  ")), GOLD_STYLE))
    if suggests_none:
        return Text.assemble(("Answer  ", "dim"), ("(no answer)", GOLD_STYLE))
    return Text("Type / and the answer's first words, or click. ←→ move its end, ( ) its start.", "dim")


def suggestion_lines(passage: str, suggestions: Sequence[Suggestion], chosen: int | None, width: int) -> list[Text]:
    """A line for each of a few suggestions, among them the chosen one."""
    first = max(0, (chosen or 0) + 1 - _SUGGESTIONS_SHOWN)
    lines = []
    for index, suggestion in list(enumerate(suggestions))[first : first + _SUGGESTIONS_SHOWN]:
        percent = "" if suggestion.confidence is None else f"{suggestion.confidence:.0%}"
        label = f"{'▸' if index == chosen else ' '} {percent:>4}  "
        model = f"  {shorten(one_line(suggestion.model), 24)}"
        answer = _quote(passage, suggestion.spans, width - len(label) - len(model)) or "(no answer)"
        lines.append(Text.assemble((label, "dim"), answer, (model, "dim")))
    return lines


def _quote(passage: str, spans: Sequence[Span], width: int) -> str:
    """The spans' texts on one line. A long one loses its middle, since its ends are what is being chosen."""
    share = max(_MIN_SPAN_WIDTH, width // max(1, len(spans)) - len("«» "))
    return " ".join(f"«{shorten(one_line(span.of(passage)), share)}»" for span in spans)
