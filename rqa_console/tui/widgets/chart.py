"""Curves under a legend that does not rely on colour."""

from collections.abc import Sequence
from itertools import cycle

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.strip import Strip
from textual.widget import Widget

from rqa_console.tui.widgets.cells import shortened
from rqa_console.tui.widgets.drawings import MAX_CHARTS, Drawing
from rqa_console.tui.widgets.lines import drawn_safely
from rqa_console.tui.widgets.plot import Curve, plot

# Mid tones, which stand out from light and dark backgrounds alike.
_COLOURS = (
    "#2a9fd6",
    "#e0529c",
    "#4caf50",
    "#d98a00",
    "#9575e0",
    "#00a5a0",
    "#e5533d",
    "#9a9a20",
    "#8d8d8d",
    "#b07850",
)
_MARKERS = "●◆▲■+×○◇▽□"  # noqa: RUF001
_LABEL_LENGTHS = (28, 16, 11, 6)


class Chart(Widget):
    def __init__(self) -> None:
        super().__init__()
        self.drawing: Drawing | None = None
        self._lines: list[Text] = []
        self._drawn_for: object = None

    def show(self, drawing: Drawing) -> None:
        if drawing != self.drawing:
            self.drawing, self._drawn_for = drawing, None
            self.refresh()

    @drawn_safely
    def render_line(self, y: int) -> Strip:
        if self._drawn_for != self.size:
            self._drawn_for, self._lines = self.size, []
            self._lines = self._draw(self.drawing, *self.size) if self.drawing else []
        segments = Text.assemble(self._lines[y]).render(self.app.console) if y < len(self._lines) else ()
        return Strip(segments).apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)

    def _draw(self, drawing: Drawing, width: int, height: int) -> list[Text]:
        looks = zip(cycle(_COLOURS), cycle(_MARKERS[bool(drawing.foremost) :]))
        curves = {
            label: Curve(
                points,
                *(("bold", _MARKERS[0]) if label == drawing.foremost else next(looks)),
                joined=label not in drawing.scattered,
            )
            for label, points in drawing.lines.items()
        }
        curves = {label: curve for label, curve in curves.items() if curve.points}
        title = Text(drawing.title + " (log scale)" * drawing.log_scale, "bold")
        if not curves:
            return [title, *[Text()] * ((height - 2) // 2), Text(drawing.when_empty.center(width), "dim")]
        for longest in _LABEL_LENGTHS:  # The curves come first, so in a small chart the legend gives way.
            entries = [_entry(label, curve, drawing, longest) for label, curve in curves.items()]
            entries += [Text(f"┊ {drawing.mark[1]}", "dim")] if drawing.mark and longest == _LABEL_LENGTHS[0] else []
            if len(legend := _flowed([title, *entries], width)) <= max(2, height // 4):
                break
        legend = legend[: max(1, height - 5)]
        mark = drawing.mark[0] if drawing.mark else None
        options = {"log_x": drawing.log_x, "log_y": drawing.log_scale}
        return legend + plot(
            [*curves.values()], width, height - len(legend), last_x=drawing.last_step, mark=mark, **options
        )


class Charts(Container):
    """A chart for each drawing, two across."""

    def __init__(self) -> None:
        super().__init__()
        self.charts = [Chart() for _ in range(MAX_CHARTS)]
        self._count = 0

    def compose(self) -> ComposeResult:
        yield from self.charts

    def show(self, drawings: Sequence[Drawing]) -> None:
        if len(drawings) != self._count:
            self._count = len(drawings)
            self.styles.grid_size_columns = min(2, self._count) or 1
        for place, chart in enumerate(self.charts):
            chart.display = place < len(drawings)
            if chart.display:
                chart.show(drawings[place])


def _entry(label: str, curve: Curve, drawing: Drawing, longest: int) -> Text:
    """A run's label begins with its id, which is then all that is left of it."""
    first = label.partition(" ")[0]
    words = (first if first.isdigit() and longest < _LABEL_LENGTHS[1] else shortened(label, longest)).split()
    words += [format(curve.points[-1][1], drawing.figure_format)] if drawing.figure_format else []
    text = "".join(f" {word}" for word in words)
    return Text.assemble((curve.marker, curve.style), (text, "bold" * (label == drawing.foremost)))


def _flowed(entries: Sequence[Text], width: int) -> list[Text]:
    lines = [entries[0]]
    for entry in entries[1:]:
        if lines[-1].cell_len + 2 + entry.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "  ", entry)
        else:
            lines.append(entry)
    return lines
