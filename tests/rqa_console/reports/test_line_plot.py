"""The text plotter that the commands and the console share."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rqa_console.reports.line_plot import Axis, PlotLine, plot_lines

VALUES = st.one_of(st.floats(-1e6, 1e6), st.floats(0, 100), st.floats(0, 1e-4))


@given(VALUES, VALUES, st.integers(3, 200), st.integers(1, 7))
def test_ticks_are_even_and_every_value_lies_in_its_own_cell(a, b, cells, min_cells_per_tick):
    axis = Axis.fit(min(a, b), max(a, b), cells, min_cells_per_tick)
    assert len({second - first for first, second in pairwise(axis.ticks)}) <= 1
    for value in (a, b):
        cell_centre = (axis.offset + axis.cell_at(value)) * axis.units_per_cell
        assert cell_centre == pytest.approx(value, abs=axis.units_per_cell * 0.5001)


@pytest.mark.parametrize("height", [6, 9, 13, 30])
def test_a_point_is_drawn_at_the_tick_of_its_value(height):
    lines = [PlotLine([(0, 0), (40, 40)], "", "●"), PlotLine([(0, 0), (80, 60)], "", "◆")]
    *rows, _, x_labels = (row.plain for row in plot_lines(lines, 60, height))
    (row,) = (row for row in rows if row.lstrip().startswith("40┤"))
    assert row.index("●") == x_labels.index("40")


@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.floats(allow_nan=False, allow_infinity=False)), min_size=1),
    st.booleans(),
)
def test_any_line_fits_the_given_size(points, log_y):
    rows = plot_lines([PlotLine(sorted(points), "", "●")], 40, 9, log_y=log_y)
    assert len(rows) == 9
    assert max(row.cell_len for row in rows) == 40
