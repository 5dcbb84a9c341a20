"""The kinds of panel that a figure can hold, as plain data: lines, bars and a heat map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Points = Sequence[tuple[float, float]]
NEVER = "never answering"
"""The label of the trivial baseline that abstains on every question."""
# Mid tones, which stand out from light and dark backgrounds alike.
COLOURS = (
    "#2a9fd6",
    "#e0529c",
    "#4caf50",
    "#d98a00",
    "#9575e0",
    "#00a5a0",
    "#e5533d",
    "#9a9a20",
    "#5c7cfa",
    "#b07850",
)
_NEVER_COLOUR = "#bbbbbb"


@dataclass(frozen=True)
class Series:
    """One line, or one set of scattered points, in a panel."""

    label: str
    points: Points
    published: Points = ()
    """Published results for the same method, which are drawn as hollow markers."""
    joined: bool = True
    """Whether a line connects the points."""
    intervals: Sequence[tuple[float, float]] = ()
    """The low and high end of each point's confidence interval, if there are any."""
    colour: str | None = None
    """One of `COLOURS`. None takes them in turn."""
    band: Sequence[tuple[float, float]] = ()
    """If the points are means over seeds: the lowest and the highest seed's value at each."""


@dataclass(frozen=True)
class Panel:
    """A plot of one or more series on shared axes."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    levels: Mapping[str, float] = field(default_factory=dict)
    """Horizontal reference lines: the y value of each, by label."""
    log_x: bool = False
    categories: Sequence[str] = ()
    """The names of x = 0, 1 and so on, if x is not a number."""

    @property
    def heading(self) -> str:
        """A title that names both axes, for a text plot, which has no room for axis labels."""
        heading = f"{self.y_label} by {self.x_label}"
        if not self.categories:
            return heading
        category_key = ", ".join(f"{x} is {name}" for x, name in enumerate(self.categories))
        return f"{heading}: {category_key}"

    @property
    def level_lines(self) -> dict[str, Points]:
        """Each horizontal reference line, by label, as two points that span the x range of the series."""
        xs = [x for series in self.series for x, _ in series.points]
        return {label: [(min(xs), level), (max(xs), level)] for label, level in self.levels.items()}

    @property
    def scattered(self) -> frozenset[str]:
        """The labels of the series whose points are not joined."""
        return frozenset(series.label for series in self.series if not series.joined)


def colour_in_turn(index: int) -> str:
    """The palette's colour for the series at this index, if the series has no colour of its own."""
    return COLOURS[index % len(COLOURS)]


class Bar(NamedTuple):
    """A bar's height, and the ends of its confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Bars:
    """A bar chart with a group of bars for each category, and in each group a bar for each series."""

    y_label: str
    categories: Sequence[str]
    series: Sequence[str]
    bars: Sequence[Sequence[Bar | None]]
    """Indexed by series, and then by category. None leaves a bar out."""
    levels: Mapping[str, float] = field(default_factory=dict)
    """Horizontal reference lines: the y value of each, by label."""
    series_colours: Sequence[str] = ()
    """If the series are methods: the colour of each."""
    category_colours: Sequence[str] = ()
    """If the categories are methods: the colour of each."""

    def colour_of(self, series_index: int, category_index: int) -> str:
        """A bar's colour: that of its method if it has one, and otherwise its series' turn in the palette."""
        if self.series[series_index] == NEVER:
            return _NEVER_COLOUR
        if self.category_colours:
            return self.category_colours[category_index]
        if self.series_colours:
            return self.series_colours[series_index]
        return colour_in_turn(series_index)


@dataclass(frozen=True)
class HeatMap:
    """A grid of values that are shaded by size."""

    label: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float | None]]
    """Indexed by row, and then by column. None leaves a cell empty."""


AnyPanel = Panel | Bars | HeatMap
