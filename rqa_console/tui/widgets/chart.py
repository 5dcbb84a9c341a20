"""Widgets that plot curves, with a cursor that moves along the steps."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from rqa_console.tui.widgets.chart_text import draw_chart
from rqa_console.tui.widgets.drawings import MAX_CHARTS, Drawing
from rqa_console.tui.widgets.live_text import catch_render_errors

_MIN_WIDTH_FOR_THREE_CHARTS = 110
_MAX_CURSOR_STOPS_ON_A_LINE = 30


class Chart(Widget):
    """One `Drawing`, plotted to fill the widget. It is plotted again only when it or the widget's size changes."""

    def __init__(self) -> None:
        super().__init__()
        self.drawing: Drawing | None = None
        self._cursor_step: float | None = None
        self._rows: list[Text] = []
        self._drawn_size: Size | None = None  # The widget's size when `_rows` were plotted.

    def show(self, drawing: Drawing, cursor_step: float | None = None) -> None:
        if (drawing, cursor_step) != (self.drawing, self._cursor_step):
            self.drawing = drawing
            self._cursor_step = cursor_step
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
                self._rows = draw_chart(self.drawing, self.size.width, self.size.height, self._cursor_step)
        row = self._rows[y] if y < len(self._rows) else Text()
        # `render` applies only the styles of spans, so `assemble` turns the whole row's style into a span.
        strip = Strip(Text.assemble(row).render(self.app.console))
        return strip.apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)


class ChartGrid(Container):
    """A chart for each of several drawings, two or three across, with one cursor for them all."""

    class Resized(Message):
        """The grid has another size, in which another number of charts may fit."""

    def __init__(self) -> None:
        super().__init__()
        self.charts = [Chart() for _ in range(MAX_CHARTS)]
        self.cursor_step: float | None = None
        """None while the legends show the latest values."""
        self._drawings: Sequence[Drawing] = ()

    def compose(self) -> ComposeResult:
        yield from self.charts

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def show(self, drawings: Sequence[Drawing]) -> None:
        self._drawings = drawings
        self.styles.grid_size_columns = self._columns_for(len(drawings))
        for index, chart in enumerate(self.charts):
            chart.display = index < len(drawings)
            if chart.display:
                chart.show(drawings[index], self.cursor_step)

    @property
    def has_room_for_three(self) -> bool:
        """Whether three charts fit side by side. While the grid is hidden, the terminal's width decides."""
        return (self.size.width or self.app.size.width) >= _MIN_WIDTH_FOR_THREE_CHARTS

    def _columns_for(self, chart_count: int) -> int:
        if self.has_room_for_three and chart_count in (3, 5, 6):
            return 3
        return 2 if chart_count > 1 else 1

    def move_cursor(self, direction: int) -> None:
        """Move the cursor left (-1) or right (1). It enters from the right edge, and leaves there again."""
        stops = self._cursor_stops()
        if not stops:
            return
        if direction < 0:
            earlier = [step for step in stops if self.cursor_step is None or step < self.cursor_step]
            self.cursor_step = earlier[-1] if earlier else stops[0]
        elif self.cursor_step is not None:
            self.cursor_step = next((step for step in stops if step > self.cursor_step), None)
        self.show(self._drawings)

    def _cursor_stops(self) -> list[float]:
        """The steps at which the cursor stops: every point of a short line, and evenly spaced ones of a long line."""
        stops: set[float] = set()
        for drawing in self._drawings:
            steps = sorted({step for series in drawing.series for step, _ in series.points})
            stride = len(steps) // _MAX_CURSOR_STOPS_ON_A_LINE + 1
            stops.update(steps[::-stride])
        return sorted(stops)
