"""The text that a spreadsheet shows for a cell's value under its number format."""

from datetime import date, datetime, time, timedelta
from typing import Self

from engine.data.io.number_formats import format_date, format_number
from engine.data.spans import find_mentions

# For these formats Excel shows whatever the viewer's regional settings say, so the file does not hold the real one.
_SHORT_DATE = "mm-dd-yy"
_SHORT_DATE_AND_TIME = "m/d/yy h:mm"
_LONG_DATE_PREFIX = "[$-F800]"
_REPLACED_FORMATS = {
    _SHORT_DATE: "yyyy-mm-dd",
    _SHORT_DATE_AND_TIME: "yyyy-mm-dd h:mm",
    # openpyxl's copies of two built-in formats are wrong: one lacks its colon, and the other its semicolons.
    "mmss.0": "mm:ss.0",
    '_("$"* #,##0.00_)_("$"* \\(#,##0.00\\)_("$"* "-"??_)_(@_)': '"$"#,##0.00;("$"#,##0.00)',
}
_USUAL_DATE_FORMATS = (
    "m/d/yyyy",
    "mm/dd/yyyy",
    "d/m/yyyy",
    "dd/mm/yyyy",
    "d.m.yyyy",
    "dd.mm.yyyy",
    "dd-mm-yyyy",
    "yyyy-mm-dd",
    "yyyy/m/d",
    "yyyy/mm/dd",
    "d mmmm yyyy",
    "mmmm d, yyyy",
)
_SWAP_SEPARATORS = str.maketrans(",.", ".,")


class ShownValue(str):
    """The text of a cell that holds a number or a date. It keeps the value, which other regions write differently."""

    value: object

    def __new__(cls, text: str, value: object) -> Self:
        """A string `text`, as a cell shows it, that also keeps the cell's number or date as `value`."""
        shown = super().__new__(cls, text)
        shown.value = value
        return shown

    def as_written_in(self, passage: str) -> str:
        """This text or, if the passage lacks it and has exactly one other spelling of the value, that spelling."""
        if find_mentions(passage, self):
            return self
        spellings_in_passage = {spelling for spelling in self._other_spellings() if find_mentions(passage, spelling)}
        if len(spellings_in_passage) == 1:
            return spellings_in_passage.pop()
        return self

    def _other_spellings(self) -> list[str]:
        """How other regions write the value: a number with comma and point swapped, or a day in the usual formats."""
        if isinstance(self.value, int | float):
            return [self.translate(_SWAP_SEPARATORS)]
        if isinstance(self.value, datetime) and self.value.time() == time():  # Midnight: a date with no time.
            return [shown_text(self.value, number_format) for number_format in _USUAL_DATE_FORMATS]
        return []


def shown_text(value: object, number_format: str | None) -> str:
    """The text of a cell, such as `15%` for the value 0.15 in the format `0%`."""
    from openpyxl.utils.escape import unescape

    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float | date | time | timedelta):
        return ShownValue(_apply_format(value, number_format or "General"), value)
    return str(unescape(str(value)))  # A workbook stores a control character as a code, such as _x000D_.


def _apply_format(value: float | date | time | timedelta, number_format: str) -> str:
    """A number or a date as text under an Excel number format. The text is never empty."""
    # Some date formats follow the viewer's regional settings, and openpyxl has some others wrong. Both are replaced.
    if number_format.upper().startswith(_LONG_DATE_PREFIX):
        number_format = "dddd, mmmm d, yyyy"
    number_format = _REPLACED_FORMATS.get(number_format, number_format)
    try:
        if isinstance(value, int | float):
            text = format_number(value, number_format)
        else:
            text = format_date(value, number_format)
    except ArithmeticError:  # Excel shows only #### for such a value.
        return str(value)
    # Formats pad with spaces to align a column, and some hide the value. An empty text would mean "no answer".
    return " ".join(text.split()) or str(value)
