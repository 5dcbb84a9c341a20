"""A figure as PNG, SVG or PDF."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from engine.errors import InputError
from engine.files import ready_for_writing, replacing
from rqa_console.reports.figure import NEVER, Bars, Figure, HeatMap, Panel
from rqa_console.reports.render.exports import FIGURE_SUFFIXES
from rqa_console.reports.render.text import one_line

_TEXT_STAYS_TEXT = {"text.parse_math": False, "text.usetex": False}
_LOOK = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "lines.linewidth": 1.3}
_MARKERS = "os^Dv<>"
_DASHES = ("--", ":", "-.")
_MAX_POINTS_TO_MARK = 30
_LEGEND_COLUMNS = 4


def save_figure(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(FIGURE_SUFFIXES)}.")
    with replacing(ready_for_writing(path)) as partial:
        partial.write_bytes(rendered(figure, path.suffix[1:].lower()))


def rendered(figure: Figure, kind: str) -> bytes:
    across = min(2, len(figure.panels))
    down = math.ceil(len(figure.panels) / across)
    with matplotlib.rc_context(_TEXT_STAYS_TEXT | _LOOK), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        tallest = max(1.5 + 0.4 * len(panel.rows) if isinstance(panel, HeatMap) else 0 for panel in figure.panels)
        canvas = Canvas(
            figsize=(5.2 * across + 1.5 * bool(tallest), min(max(3.6, tallest), 40) * down), layout="constrained"
        )
        legend: dict[str, Artist] = {}
        for index, panel in enumerate(figure.panels, 1):
            legend |= _draw(panel, canvas.add_subplot(down, across, index))
        if figure.title:
            canvas.suptitle(one_line(figure.title))
        if figure.notes:
            lines = [line for note in figure.notes for line in textwrap.wrap(one_line(note), 85 * across)]
            canvas.supxlabel("\n".join(lines), fontsize=8, color="0.3")
        if labels := [one_line(label) for label in legend]:
            columns = _LEGEND_COLUMNS * across // (2 if max(map(len, labels)) > 12 else 1)
            canvas.legend(legend.values(), labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
        canvas.savefig(output := io.BytesIO(), format=kind, dpi=150, bbox_inches="tight")
    return output.getvalue()


def _draw(panel: Panel | Bars | HeatMap, axes: Axes) -> dict[str, Artist]:
    """Returns its entries for the legend."""
    if isinstance(panel, Panel):
        return _draw_lines(panel, axes)
    return _draw_bars(panel, axes) if isinstance(panel, Bars) else _draw_heat_map(panel, axes)


def _draw_lines(panel: Panel, axes: Axes) -> dict[str, Artist]:
    legend: dict[str, Artist] = {}
    for index, series in enumerate(panel.series):
        colour, marker = f"C{index % 10}", _MARKERS[index % len(_MARKERS)]
        if series.points:
            line = f"{marker}-" if len(series.points) <= _MAX_POINTS_TO_MARK else "-"
            line, size = (line, 4) if series.joined else (marker, 6)
            (legend[series.label],) = axes.plot(*zip(*series.points, strict=True), line, color=colour, markersize=size)
        for (x, _), ends in zip(series.points, series.intervals, strict=False):
            axes.vlines(x, *ends, color=colour, linewidth=1, alpha=0.6)
        if series.published:
            axes.plot(*zip(*series.published, strict=True), marker, color=colour, fillstyle="none", markersize=8)
    legend |= _draw_levels(panel.levels, axes)
    if any(series.published for series in panel.series):
        legend["published"] = Line2D([], [], color="0.2", marker="o", fillstyle="none", markersize=8, linestyle="")
    axes.set(xlabel=one_line(panel.x_label), ylabel=one_line(panel.y_label))
    if panel.log_x:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=LogFormatter())  # No math text.
    if panel.categories:
        _name_columns(panel.categories, axes)
        axes.set_xlim(-0.5, len(panel.categories) - 0.5)
    axes.grid(alpha=0.25)
    return legend


def _draw_bars(panel: Bars, axes: Axes) -> dict[str, Artist]:
    legend: dict[str, Artist] = {}
    drawn = [index for index, bars in enumerate(panel.bars) if any(bars)]
    used = [place for place in range(len(panel.categories)) if any(bars[place] for bars in panel.bars)]
    width = 0.8 / len(drawn)
    for turn, index in enumerate(drawn):
        for x, place in enumerate(used):
            if bar := panel.bars[index][place]:
                colour = "0.8" if panel.series[index] == NEVER else f"C{index % 10}"
                middle = x - 0.4 + width * (turn + 0.5)
                (legend[panel.series[index]],) = axes.bar(middle, bar.value, width * 0.9, color=colour)
                axes.vlines(middle, bar.low, bar.high, color="0.15", linewidth=1)
    axes.axhline(0, color="0.15", linewidth=0.8)
    _name_columns([panel.categories[place] for place in used], axes)
    axes.set(ylabel=textwrap.fill(one_line(panel.y_label), 36), axisbelow=True)
    axes.grid(axis="y", alpha=0.25)
    return (legend if len(panel.series) > 1 else {}) | _draw_levels(panel.levels, axes)


def _draw_heat_map(panel: HeatMap, axes: Axes) -> dict[str, Artist]:
    image = axes.imshow([[math.nan if v is None else v for v in row] for row in panel.values], "Blues", aspect="auto")
    low, high = image.get_clim()
    for y, row in enumerate(panel.values):
        for x, value in ((x, value) for x, value in enumerate(row) if value is not None):
            axes.text(
                x, y, f"{value:.1f}", ha="center", va="center", color="w" if value - low > 0.6 * (high - low) else "k"
            )
    _name_columns(panel.columns, axes)
    axes.set_yticks(range(len(panel.rows)), list(map(one_line, panel.rows)))
    axes.spines[:].set_visible(False)
    axes.figure.colorbar(image, label=panel.label)
    return {}


def _name_columns(names: Sequence[str], axes: Axes) -> None:
    labels = list(map(one_line, names))
    is_crowded = len(labels) * max(map(len, labels)) > 50
    axes.set_xticks(range(len(labels)), labels, rotation=25 * is_crowded, ha="right" if is_crowded else "center")


def _draw_levels(levels: Mapping[str, float], axes: Axes) -> dict[str, Artist]:
    return {
        label: axes.axhline(level, color="0.35", linestyle=_DASHES[index % len(_DASHES)], linewidth=1)
        for index, (label, level) in enumerate(levels.items())
    }
