"""Excel workbooks: a cell means the text that it shows, and only cells with values take room."""

from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.styles import PatternFill
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from engine.data.io import workbooks
from engine.data.io.formats import read_dataset
from engine.data.io.predictions import read_predictions
from engine.errors import InputError

DAY = date(2019, 3, 4)
HEADER = ["question", "context", "answer"]


def new_workbook(*rows, formats=()):
    """`formats` has the number format of some cells, by a name such as C2."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, number_format in dict(formats).items():
        book.active[name].number_format = number_format
    return book


def read(tmp_path, book):
    book.save(tmp_path / "book.xlsx")
    return read_dataset(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.125, "0%", "13%"),
        (1, "0%", "100%"),
        (2.5, "0.00", "2.50"),
        (501, "00000", "00501"),
        (1.5, "# ??/??", "1 1/2"),
        (1250, "[$£-809]#,##0", "£1,250"),
        (1250, BUILTIN_FORMATS[5], "$1,250"),
        (-1250, BUILTIN_FORMATS[44], "($1,250.00)"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (-0.001, "0.00", "0.00"),
        (-1234.5, "#,##0.0", "-1,234.5"),
        (-1234, "#,##0 ;[Red](#,##0)", "(1,234)"),
        (0, '0;-0;"none"', "none"),
        (12, '0" km/h"', "12 km/h"),
        (1250.5, r"#,##0.00\ [$€-407]", "1,250.50 €"),
        (12_340_000, '[>=1000000]0.0,,"M";[>=1000]0,"K";0', "12.3M"),
        (12_340, '[>=1000000]0.0,,"M";[>=1000]0,"K";0', "12K"),
        (2125550123, "[<=9999999]###-####;(###) ###-####", "(212) 555-0123"),
        (99_960, "0.00E+00", "1.00E+05"),
        (0.00012, "##0.0E+0", "120.0E-6"),
        (0.3, "# ?/8", "2/8"),
        (3, "# ?/?", "3"),
        (7, "@", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
        (5, ";;;", "5"),
        (True, "General", "TRUE"),
        ("007", "0%", "007"),
        (DAY, "d mmmm yyyy", "4 March 2019"),
        (DAY, "dd.mm.yyyy", "04.03.2019"),
        (DAY, r"[$-409]mmmm\ d\,\ yyyy;@", "March 4, 2019"),
        (DAY, r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "Monday, March 4, 2019"),
        (DAY, BUILTIN_FORMATS[14], "2019-03-04"),
        (datetime(2019, 3, 4, 18, 5), "d mmm yyyy h:mm AM/PM", "4 Mar 2019 6:05 PM"),
        (time(6, 30), "h:mm", "6:30"),
        (time(0, 1, 2, 300_000), BUILTIN_FORMATS[47], "01:02.3"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
    ],
)
def test_a_cell_is_the_text_that_it_shows(tmp_path, value, number_format, shown):
    new_workbook([value], formats={"A1": number_format}).save(tmp_path / "book.xlsx")
    assert workbooks.read_workbook(tmp_path / "book.xlsx") == {"Sheet": [[shown]]}


def test_dates_that_count_from_1904(tmp_path):
    book = new_workbook(HEADER, ["When?", "On 4 March 2019.", DAY], formats={"C2": "d mmmm yyyy"})
    book.epoch = CALENDAR_MAC_1904
    assert read(tmp_path, book).examples[0].answers == ("4 March 2019",)


@pytest.mark.parametrize(
    ("value", "number_format", "passage", "gold", "is_placed"),
    [
        (DAY, BUILTIN_FORMATS[14], "It sailed on 3/4/2019.", "3/4/2019", True),
        (DAY, BUILTIN_FORMATS[14], "Sie fuhr am 04.03.2019.", "04.03.2019", True),
        (DAY, BUILTIN_FORMATS[15], "It sailed on March 4, 2019.", "March 4, 2019", True),
        (DAY, BUILTIN_FORMATS[14], "From 03/04/2019 to 04/03/2019.", "2019-03-04", False),
        (1250.5, "#,##0.00", "Es kostet 1.250,50 Euro.", "1.250,50", True),
        (1, "0%", "Hall 1 was sold out.", "100%", False),
    ],
)
def test_an_answer_takes_the_passages_regional_spelling(tmp_path, value, number_format, passage, gold, is_placed):
    (example,) = read(tmp_path, new_workbook(HEADER, ["What?", passage, value], formats={"C2": number_format})).examples
    assert example.answers == (gold,)
    assert [span.of(passage) for span in example.spans] == ([gold] if is_placed else [])


def test_offsets_and_confidences_may_have_number_formats(tmp_path):
    row = ["Who?", "Ada " * 400, "Ada", 1200]
    dataset = read(tmp_path, new_workbook([*HEADER, "start"], row, formats={"D2": "#,##0"}))
    assert (dataset.examples[0].spans[0].start, dataset.problems) == (1200, {})
    rows = ["id", "prediction", "confidence", "start"], ["a", 0.15, 0.85, 1200]
    new_workbook(*rows, formats={"B2": "0%", "C2": "0%", "D2": "#,##0"}).save(tmp_path / "predicted.xlsx")
    assert read_predictions(tmp_path / "predicted.xlsx")[0][:4] == ("a", "15%", 0.85, 1200)


def test_far_cells_take_no_room(tmp_path):
    book = new_workbook(HEADER, *([f"Who is {number}?", "It is Ada.", "Ada"] for number in range(200)))
    plain = read(tmp_path, book).examples
    book.active["XFD1048576"].fill = PatternFill("solid", fgColor="FFFF00")
    book.active["XFD2"] = "a stray note"
    assert read(tmp_path, book).examples == plain


def test_too_many_cells_with_values_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_CELLS", 5)
    with pytest.raises(InputError, match="5 cells in a sheet"):
        read(tmp_path, new_workbook(HEADER, ["Who?", "It is Ada.", "Ada"]))
