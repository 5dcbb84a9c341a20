from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rqa_console.tui.widgets.plot import Axis, Curve, plot

VALUES = st.one_of(st.floats(-1e6, 1e6), st.floats(0, 100), st.floats(0, 1e-4))


@given(VALUES, VALUES, st.integers(3, 200), st.integers(1, 7))
def test_ticks_are_even_and_every_value_lies_in_its_own_cell(one, other, cells, closest):
    axis = Axis.fit(min(one, other), max(one, other), cells, closest)
    assert len({second - first for first, second in pairwise(axis.ticks)}) <= 1
    for value in (one, other):
        assert (axis.first + axis.dot(value, 1)) * axis.per_cell == pytest.approx(value, abs=axis.per_cell * 0.5001)


@pytest.mark.parametrize("height", [6, 9, 13, 30])
def test_a_point_is_drawn_at_the_tick_of_its_value(height):
    curves = [Curve([(0, 0), (40, 40)], "", "●"), Curve([(0, 0), (80, 60)], "", "◆")]
    *rows, _, steps = (line.plain for line in plot(curves, 60, height))
    (row,) = (row for row in rows if row.lstrip().startswith("40┤"))
    assert row.index("●") == steps.index("40")


@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.floats(allow_nan=False, allow_infinity=False)), min_size=1),
    st.booleans(),
)
def test_any_curve_fits_its_room(points, log):
    lines = plot([Curve(sorted(points), "", "●")], 40, 9, log_y=log)
    assert (len(lines), max(line.cell_len for line in lines)) == (9, 40)
