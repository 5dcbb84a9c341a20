"""Drawing the answers to a question, each with where it stands."""

from typing import TYPE_CHECKING

from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from rqa_console.reports.render.text import one_line

if TYPE_CHECKING:
    from engine.documents.citations import Citation, Citations

_ANSWER_STYLE = "bold green"
_INDENT = 6


def draw_citations(citations: "Citations", has_parts: bool) -> Group:
    """The lines of `citation_lines`, with the details indented even where they wrap."""
    lines = citation_lines(citations, has_parts)
    return Group(*(Padding(line, (0, 0, 0, _INDENT)) if is_detail else line for line, is_detail in lines))


def citation_lines(citations: "Citations", has_parts: bool) -> list[tuple[Text, bool]]:
    """The answer with its source and the text around it, then the runners-up, and how much was read.

    Each line comes with whether it is a detail of the answer above it. With `has_parts`, no span is a runner-up.
    """
    lines = []
    for rank, citation in enumerate(citations):
        answer = one_line(citation.text) or "(no answer)"
        source = one_line(citation.source)
        line = Text.assemble((f"{citation.percent:>4}  ", "dim"))
        if rank > 0 and not has_parts:
            lines.append((line.append(answer).append(f"  {source}" if source else "", "dim"), False))
            continue
        lines.append((line.append(answer, _ANSWER_STYLE), False))
        details = [Text(source, "cyan"), _excerpt(citation)]
        lines += [(detail, True) for detail in details if detail]
    if citations.coverage:
        lines.append((Text(str(citations.coverage), "dim"), False))
    return lines


def _excerpt(citation: "Citation") -> Text:
    """The text around an answer. The brackets mark the span where there is no colour."""
    if not citation.excerpt:
        return Text()
    excerpt = Text(one_line(citation.excerpt))
    excerpt.highlight_words([one_line(f"[{citation.text}]")], _ANSWER_STYLE)
    return excerpt
