"""Widgets that plot curves, under a legend that does not rely on colour."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from rqa_console.reports.figure_panels import COLOURS
from rqa_console.reports.line_plot import MARKERS, PlotLine, plot_lines
from rqa_console.tui.widgets.cells import shorten
from rqa_console.tui.widgets.drawings import MAX_CHARTS, Drawing
from rqa_console.tui.widgets.live_text import catch_render_errors

_LABEL_WIDTHS = (28, 16, 11, 6)
"""The widths to which the legend's labels are cut, tried in turn until the legend is small enough."""
_MIN_WIDTH_FOR_RUN_NAMES = 16
_MIN_PLOT_HEIGHT = 5
_LEGEND_GAP = "  "


class Chart(Widget):
    """One `Drawing`, plotted to fill the widget. It is plotted again only when it or the widget's size changes."""

    def __init__(self) -> None:
        super().__init__()
        self.drawing: Drawing | None = None
        self._rows: list[Text] = []
        self._drawn_size: Size | None = None  # The widget's size when `_rows` were plotted.

    def show(self, drawing: Drawing) -> None:
        if drawing != self.drawing:
            self.drawing = drawing
            self._drawn_size = None  # Makes `render_line` plot again.
            self.refresh()

    @catch_render_errors
    def render_line(self, y: int) -> Strip:
        """Draw one line of the widget. The whole chart is plotted on the first call after it or its size changes."""
        if self._drawn_size != self.size:
            # Set first, so that a drawing that raises is not tried again for every row.
            self._drawn_size = self.size
            self._rows = []
            if self.drawing:
                self._rows = draw_chart(self.drawing, self.size.width, self.size.height)
        row = self._rows[y] if y < len(self._rows) else Text()
        # `render` applies only the styles of spans, so `assemble` turns the whole row's style into a span.
        strip = Strip(Text.assemble(row).render(self.app.console))
        return strip.apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)


class ChartGrid(Container):
    """A chart for each of several drawings, two across."""

    def __init__(self) -> None:
        super().__init__()
        self.charts = [Chart() for _ in range(MAX_CHARTS)]
        self._shown_count = 0

    def compose(self) -> ComposeResult:
        yield from self.charts

    def show(self, drawings: Sequence[Drawing]) -> None:
        if len(drawings) != self._shown_count:
            self._shown_count = len(drawings)
            self.styles.grid_size_columns = 2 if len(drawings) > 1 else 1
        for index, chart in enumerate(self.charts):
            chart.display = index < len(drawings)
            if chart.display:
                chart.show(drawings[index])


def draw_chart(drawing: Drawing, width: int, height: int) -> list[Text]:
    """Draw the title, the legend and the plot as rows of text."""
    title = Text(drawing.title, "bold")
    if drawing.log_y:
        title.append(" (log scale)")
    lines = _style_lines(drawing)
    if not lines:
        blank_rows = [Text()] * ((height - 2) // 2)
        return [title, *blank_rows, Text(drawing.empty_message.center(width), "dim")]

    legend = _draw_legend(title, lines, drawing, width, max_rows=max(2, height // 4))
    legend = legend[: max(1, height - _MIN_PLOT_HEIGHT)]  # In a small chart, the legend gives way to the plot.
    plot = plot_lines(
        list(lines.values()),
        width,
        height - len(legend),
        last_x=drawing.last_step,
        marked_x=drawing.best_step,
        log_x=drawing.log_x,
        log_y=drawing.log_y,
    )
    return legend + plot


def _style_lines(drawing: Drawing) -> dict[str, PlotLine]:
    """Give each line a colour and a marker. The highlighted line is bold, and has the first marker to itself.

    A line without points is left out. It still uses up a colour, so that hiding it does not recolour the others.
    """
    markers = MARKERS[1:] if drawing.highlighted else MARKERS
    styles = zip(cycle(COLOURS), cycle(markers))
    lines = {}
    for label, points in drawing.lines.items():
        if label == drawing.highlighted:
            style, marker = "bold", MARKERS[0]
        else:
            style, marker = next(styles)
        if points:
            lines[label] = PlotLine(points, style, marker, joined=label not in drawing.scattered)
    return lines


def _draw_legend(title: Text, lines: Mapping[str, PlotLine], drawing: Drawing, width: int, max_rows: int) -> list[Text]:
    """Lay out the title and an entry for each line, shortening the labels until they fit in `max_rows` if they can."""
    for label_width in _LABEL_WIDTHS:
        entries = [_legend_entry(label, line, drawing, label_width) for label, line in lines.items()]
        # The note on the best step is the first thing to go when room is short.
        if drawing.best_step is not None and label_width == _LABEL_WIDTHS[0]:
            entries.append(Text(f"┊ best step {drawing.best_step:,}", "dim"))
        rows = _wrap_entries([title, *entries], width)
        if len(rows) <= max_rows:
            break
    return rows


def _legend_entry(label: str, line: PlotLine, drawing: Drawing, label_width: int) -> Text:
    """A line's marker, label and latest value. With little room, a label such as "7 finetune" is cut to the run id."""
    first_word = label.partition(" ")[0]
    if first_word.isdigit() and label_width < _MIN_WIDTH_FOR_RUN_NAMES:
        words = [first_word]
    else:
        words = shorten(label, label_width).split()
    if drawing.value_format:
        _, latest_value = line.points[-1]
        words.append(format(latest_value, drawing.value_format))
    text = "".join(f" {word}" for word in words)
    text_style = "bold" if label == drawing.highlighted else ""
    return Text.assemble((line.marker, line.style), (text, text_style))


def _wrap_entries(entries: Sequence[Text], width: int) -> list[Text]:
    """Put entries side by side, starting a new row whenever the next one does not fit."""
    rows = [entries[0]]
    for entry in entries[1:]:
        if rows[-1].cell_len + len(_LEGEND_GAP) + entry.cell_len <= width:
            rows[-1] = Text.assemble(rows[-1], _LEGEND_GAP, entry)
        else:
            rows.append(entry)
    return rows
