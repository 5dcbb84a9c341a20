"""Drawing a figure's panels with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from rqa_console.reports.figure_panels import AnyPanel, Bars, HeatMap, Panel, Series, colour_in_turn
from rqa_console.reports.render.text import one_line

Legend = dict[str, Artist]
"""What a legend shows beside each label."""

_RC_PARAMS = {
    # Labels hold users' text, in which `$` must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
}
# Each of matplotlib's markers, and a character of the same shape.
_MARKER_CHARACTERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "<": "◄", ">": "►", "*": "★"}
_MARKERS = list(_MARKER_CHARACTERS)
_DASHES = ("--", ":", "-.")
_MAX_POINTS_TO_MARK = 30
_BAND_OPACITY = 0.18
_BAR_GROUP_WIDTH = 0.8

# Sizes in inches.
_PANEL_WIDTH = 5.2
_PANEL_HEIGHT = 3.6
_SMALL_PANEL_SIZE = (3.5, 2.7)
_MAX_PANEL_HEIGHT = 40
_HEAT_MAP_MARGIN = 1.5
_HEAT_MAP_ROW_HEIGHT = 0.4

# Sizes in characters.
_NOTE_WIDTH_PER_PANEL = 85
_LONGEST_SHORT_LABEL = 12
_Y_LABEL_WIDTH = 36
_X_AXIS_WIDTH = 50

_LEGEND_COLUMNS_PER_PANEL = 4


def render_image(title: str, panels: Sequence[AnyPanel], notes: Sequence[str], image_format: str) -> bytes:
    """Draw the panels two across, above one shared legend, and return the contents of the image file."""
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    image = io.BytesIO()
    with _drawing_settings():
        canvas = Canvas(figsize=_canvas_size(panels, rows, columns), layout="constrained")
        legend: Legend = {}
        for position, panel in enumerate(panels, 1):
            legend |= _draw_panel(panel, canvas.add_subplot(rows, columns, position))
        if title:
            canvas.suptitle(one_line(title))
        if notes:
            note_width = _NOTE_WIDTH_PER_PANEL * columns
            lines = [line for note in notes for line in textwrap.wrap(one_line(note), note_width)]
            canvas.supxlabel("\n".join(lines), fontsize=8, color="0.3")
        if legend:
            _draw_legend(legend, canvas, columns)
        canvas.savefig(image, format=image_format, dpi=150, bbox_inches="tight")
    return image.getvalue()


def render_small_panel(panel: Panel) -> bytes:
    """Draw one small panel with no legend, for a page that has a legend of its own, and return it as SVG."""
    image = io.BytesIO()
    with _drawing_settings():
        canvas = Canvas(figsize=_SMALL_PANEL_SIZE, layout="constrained")
        _draw_lines(panel, canvas.add_subplot())
        canvas.savefig(image, format="svg")
    return image.getvalue()


def marker_character(index: int) -> str:
    """A character with the shape of the marker that the series at this index is drawn with."""
    return _MARKER_CHARACTERS[_MARKERS[index % len(_MARKERS)]]


@contextmanager
def _drawing_settings() -> Iterator[None]:
    """Apply rqa's matplotlib settings, and silence the warnings about characters that the font lacks."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _canvas_size(panels: Sequence[AnyPanel], rows: int, columns: int) -> tuple[float, float]:
    """The width and height in inches. A heat map needs room for its colour bar and for each of its rows."""
    width = _PANEL_WIDTH * columns
    panel_height = _PANEL_HEIGHT
    heat_map_rows = [len(panel.rows) for panel in panels if isinstance(panel, HeatMap)]
    if heat_map_rows:
        width += _HEAT_MAP_MARGIN
        panel_height = max(panel_height, _HEAT_MAP_MARGIN + _HEAT_MAP_ROW_HEIGHT * max(heat_map_rows))
    return width, min(panel_height, _MAX_PANEL_HEIGHT) * rows


def _draw_legend(legend: Legend, canvas: Canvas, panels_across: int) -> None:
    """Draw the legend beneath the panels. Long labels get half as many columns."""
    labels = [one_line(label) for label in legend]
    columns = _LEGEND_COLUMNS_PER_PANEL * panels_across
    if max(map(len, labels)) > _LONGEST_SHORT_LABEL:
        columns //= 2
    canvas.legend(legend.values(), labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)


def _draw_panel(panel: AnyPanel, axes: Axes) -> Legend:
    """Draw a panel of any kind, and return its legend entries."""
    if isinstance(panel, Panel):
        return _draw_lines(panel, axes)
    if isinstance(panel, Bars):
        return _draw_bars(panel, axes)
    _draw_heat_map(panel, axes)
    return {}


def _draw_lines(panel: Panel, axes: Axes) -> Legend:
    """Draw a panel's series and its horizontal reference lines, and return their legend entries."""
    legend: Legend = {}
    for index, series in enumerate(panel.series):
        marker = _MARKERS[index % len(_MARKERS)]
        legend |= _draw_series(series, axes, series.colour or colour_in_turn(index), marker)
    legend |= _draw_levels(panel.levels, axes)
    if any(series.published for series in panel.series):
        # One entry explains the hollow markers, which show a paper's results.
        legend["published"] = Line2D([], [], color="0.2", marker="o", fillstyle="none", markersize=8, linestyle="")

    axes.set(xlabel=one_line(panel.x_label), ylabel=one_line(panel.y_label))
    if panel.log_x:
        axes.set_xscale("log")
        # The default labels use matplotlib's $...$ math syntax, which these figures would print unparsed.
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=LogFormatter())
    if panel.categories:
        _label_x_ticks(panel.categories, axes)
        axes.set_xlim(-0.5, len(panel.categories) - 0.5)
    axes.grid(alpha=0.25)
    return legend


def _draw_series(series: Series, axes: Axes, colour: str, marker: str) -> Legend:
    """Draw a series with its band, intervals and published results. Only one with points gets a legend entry."""
    legend: Legend = {}
    if series.points:
        if not series.joined:
            line_format = marker
        elif len(series.points) <= _MAX_POINTS_TO_MARK:
            line_format = f"{marker}-"
        else:
            line_format = "-"
        marker_size = 4 if series.joined else 6
        xs, ys = zip(*series.points, strict=True)
        legend[series.label] = axes.plot(xs, ys, line_format, color=colour, markersize=marker_size)[0]
        if series.band:
            lows, highs = zip(*series.band, strict=True)
            axes.fill_between(xs, lows, highs, color=colour, alpha=_BAND_OPACITY, linewidth=0)
    for (x, _), (low, high) in zip(series.points, series.intervals, strict=False):
        axes.vlines(x, low, high, color=colour, linewidth=1, alpha=0.6)
    if series.published:  # A paper's results for the same method get hollow markers.
        xs, ys = zip(*series.published, strict=True)
        axes.plot(xs, ys, marker, color=colour, fillstyle="none", markersize=8)
    return legend


def _draw_bars(panel: Bars, axes: Axes) -> Legend:
    """Draw grouped bars and their intervals, and return legend entries. Empty series and categories get no room."""
    series_indices = [index for index, bars in enumerate(panel.bars) if any(bars)]
    category_indices = [index for index in range(len(panel.categories)) if any(bars[index] for bars in panel.bars)]
    bar_width = _BAR_GROUP_WIDTH / len(series_indices)

    legend: Legend = {}
    for slot, series_index in enumerate(series_indices):
        label = panel.series[series_index]
        for x, category_index in enumerate(category_indices):
            bar = panel.bars[series_index][category_index]
            if bar:
                centre = x - _BAR_GROUP_WIDTH / 2 + bar_width * (slot + 0.5)
                colour = panel.colour_of(series_index, category_index)
                legend[label] = axes.bar(centre, bar.value, bar_width * 0.9, color=colour)[0]
                axes.vlines(centre, bar.low, bar.high, color="0.15", linewidth=1)

    axes.axhline(0, color="0.15", linewidth=0.8)
    _label_x_ticks([panel.categories[index] for index in category_indices], axes)
    axes.set(ylabel=textwrap.fill(one_line(panel.y_label), _Y_LABEL_WIDTH), axisbelow=True)
    axes.grid(axis="y", alpha=0.25)
    if len(panel.series) <= 1:
        legend.clear()
    return legend | _draw_levels(panel.levels, axes)


def _draw_heat_map(panel: HeatMap, axes: Axes) -> None:
    """Draw the shaded grid, with each value written in its cell."""
    values = [[math.nan if value is None else value for value in row] for row in panel.values]
    image = axes.imshow(values, "Blues", aspect="auto")
    low, high = image.get_clim()
    for y, row in enumerate(panel.values):
        for x, value in enumerate(row):
            if value is not None:
                is_dark_cell = value - low > 0.6 * (high - low)
                text_colour = "white" if is_dark_cell else "black"
                axes.text(x, y, f"{value:.1f}", ha="center", va="center", color=text_colour)
    _label_x_ticks(panel.columns, axes)
    axes.set_yticks(range(len(panel.rows)), [one_line(name) for name in panel.rows])
    axes.spines[:].set_visible(False)
    axes.figure.colorbar(image, label=panel.label)


def _label_x_ticks(names: Sequence[str], axes: Axes) -> None:
    """Write the names at x = 0, 1 and so on, slanted if they would not fit side by side."""
    labels = [one_line(name) for name in names]
    is_crowded = len(labels) * max(map(len, labels)) > _X_AXIS_WIDTH
    if is_crowded:
        axes.set_xticks(range(len(labels)), labels, rotation=25, ha="right")
    else:
        axes.set_xticks(range(len(labels)), labels, rotation=0, ha="center")


def _draw_levels(levels: Mapping[str, float], axes: Axes) -> Legend:
    """Draw a dashed horizontal line at each y value of `levels`, and return their legend entries."""
    legend: Legend = {}
    for index, (label, level) in enumerate(levels.items()):
        dashes = _DASHES[index % len(_DASHES)]
        legend[label] = axes.axhline(level, color="0.35", linestyle=dashes, linewidth=1)
    return legend
