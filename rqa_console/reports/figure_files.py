"""A figure as PNG, SVG or PDF."""

import math
import textwrap
import warnings
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from engine.errors import InputError
from engine.files import ready_for_writing, replacing
from rqa_console.reports.figure import Figure, Panel
from rqa_console.reports.render.text import one_line

SUFFIXES = (".png", ".svg", ".pdf")
_TEXT_STAYS_TEXT = {"text.parse_math": False, "text.usetex": False}
_LOOK = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "lines.linewidth": 1.3}
_MARKERS = "os^Dv<>"
_DASHES = ("--", ":", "-.")
_MAX_POINTS_TO_MARK = 30
_LEGEND_COLUMNS = 4


def save_figure(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(SUFFIXES)}.")
    across = min(2, len(figure.panels))
    down = math.ceil(len(figure.panels) / across)
    with matplotlib.rc_context(_TEXT_STAYS_TEXT | _LOOK), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = Canvas(figsize=(5.2 * across, 3.6 * down), layout="constrained")
        legend: dict[str, Line2D] = {}
        for index, panel in enumerate(figure.panels, 1):
            legend |= _draw(canvas.add_subplot(down, across, index), panel)
        if figure.title:
            canvas.suptitle(one_line(figure.title))
        if figure.notes:
            lines = [line for note in figure.notes for line in textwrap.wrap(one_line(note), 85 * across)]
            canvas.supxlabel("\n".join(lines), fontsize=8, color="0.3")
        labels = [one_line(label) for label in legend]
        columns = _LEGEND_COLUMNS * across // (2 if max(map(len, labels)) > 12 else 1)
        canvas.legend(legend.values(), labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
        with replacing(ready_for_writing(path)) as partial:
            canvas.savefig(partial, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")


def _draw(axes: Axes, panel: Panel) -> dict[str, Line2D]:
    legend = {}
    for index, series in enumerate(panel.series):
        colour, marker = f"C{index % 10}", _MARKERS[index % len(_MARKERS)]
        if series.points:
            line = f"{marker}-" if len(series.points) <= _MAX_POINTS_TO_MARK else "-"
            (legend[series.label],) = axes.plot(*zip(*series.points, strict=True), line, color=colour, markersize=4)
        if series.published:
            axes.plot(*zip(*series.published, strict=True), marker, color=colour, fillstyle="none", markersize=8)
    for index, (label, level) in enumerate(panel.levels.items()):
        legend[label] = axes.axhline(level, color="0.35", linestyle=_DASHES[index % len(_DASHES)], linewidth=1)
    if any(series.published for series in panel.series):
        legend["published"] = Line2D([], [], color="0.2", marker="o", fillstyle="none", markersize=8, linestyle="")
    axes.set(xlabel=one_line(panel.x_label), ylabel=one_line(panel.y_label))
    axes.grid(alpha=0.25)
    return legend
