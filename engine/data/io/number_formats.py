"""Excel's number format codes, such as `#,##0.00`, `0%` and `d mmmm yyyy`, applied to a value.

The codes are defined in ECMA-376, part 1, section 18.8.31. No well-kept Python library applies them.
"""

import operator
import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

_FORMAT_TOKEN = re.compile(
    r"""
      "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^-\]]*)[^\]]*\] | (?P<space>_.)
    | (?P<code>\[(?:h+|m+|s+|[<>=]+-?[\d.]+)\] | general | am/pm | a/p | e[+-] | y+ | m+ | d+ | h+ | s+ | [0\#?.,%/;@])
    | (?P<ignored>\[[^\]]*\] | \*.)  # Colours, and characters that fill the column.
    | (?P<plain>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d*\.?\d+)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGIT_CODES = ("0", "#", "?")
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
# Not the `calendar` module's names, which follow this machine's locale.
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAY_ZERO = datetime(1899, 12, 30)
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)  # Enough digits for the largest float.


class _FormatToken(NamedTuple):
    """One element of a number format: a code such as `0`, `%` or `yyyy`, or literal text."""

    code: str
    """The code in lower case. It is empty for literal text."""
    text: str
    """What the token shows if no part of the value replaces it."""


def format_number(value: float, number_format: str) -> str:
    """The number as Excel shows it, such as `15%` for 0.15 in the format `0%`."""
    tokens, shows_sign = _section_for(value, _parse_sections(number_format))
    codes = [token.code for token in tokens]  # Such as "0", "#" and "%". Literal text has the code "".
    general_text = _format_general(abs(value))
    number = Decimal(general_text) * 100 ** codes.count("%")  # Each % multiplies by 100.
    if not any(code in _DIGIT_CODES for code in codes):
        text = "".join(general_text if code in ("general", "@") else text for code, text in tokens)
    elif "e+" in codes or "e-" in codes:
        text = _format_scientific(number, tokens)
    elif "/" in codes and "?" in codes:
        text = _format_fraction(number, tokens)
    else:
        text = _format_decimal(number, tokens)
    shows_zero = not re.search("[1-9]", text)  # -0.001 in the format `0.0` is shown as 0.0, with no minus sign.
    if value < 0 and shows_sign and not shows_zero:
        return f"-{text.lstrip()}"
    return text


def _format_general(value: float) -> str:
    """A number in Excel's default format, with up to 15 digits of a float.

    Excel itself would cut it to the column's width, and turn a long id into 1.23457E+11.
    """
    if isinstance(value, int):
        return str(value)
    return f"{value:.15g}"


def format_date(value: date | time | timedelta, number_format: str) -> str:
    """The date, time or duration as Excel shows it, with English names for months and weekdays."""
    tokens = _parse_sections(number_format)[0]  # Of a format's sections between semicolons, dates use the first.
    codes = [token.code for token in tokens]
    second_decimals = codes.count("0")  # `ss.00` shows the seconds with two decimals.
    has_am_pm = "am/pm" in codes or "a/p" in codes
    exact_seconds = Decimal(str(_since_day_zero(value).total_seconds()))
    seconds = _round_half_up(exact_seconds, second_decimals)
    moment = _DAY_ZERO + timedelta(seconds=float(seconds))
    decimals = iter(f"{moment.microsecond:06}")
    parts = []
    for index, (code, text) in enumerate(tokens):
        if code == "0":  # A decimal of the seconds.
            text = next(decimals, "0")
        elif code in ("am/pm", "a/p"):
            morning, afternoon = text.split("/")
            text = afternoon if moment.hour >= 12 else morning
        elif code.startswith("[") and code[1] in _SECONDS_PER_UNIT:  # Elapsed time: [h] may pass 24.
            elapsed = int(seconds // _SECONDS_PER_UNIT[code[1]])
            text = str(elapsed).zfill(len(code.strip("[]")))
        elif code in ("m", "mm") and _means_minutes(codes, index):
            text = str(moment.minute).zfill(len(code))
        elif code.startswith(("y", "m", "d", "h", "s")):
            text = _format_date_part(moment, code, has_am_pm)
        parts.append(text)
    return "".join(parts)


def _parse_sections(number_format: str) -> list[list[_FormatToken]]:
    """Split an Excel number format at its semicolons into sections, and each section into tokens.

    A token is a code, such as `0` or `yyyy`, and the text that it shows by default. Literal text has the code "".
    """
    sections: list[list[_FormatToken]] = [[]]
    for match in _FORMAT_TOKEN.finditer(number_format):
        kind = str(match.lastgroup)
        text = match[kind]
        if kind == "code" and text == ";":
            sections.append([])
        elif kind == "code":
            shown = "" if text.startswith("[") else text  # A condition such as [>100] shows nothing.
            sections[-1].append(_FormatToken(text.lower(), shown))
        elif kind == "space":
            sections[-1].append(_FormatToken("", " "))
        elif kind != "ignored":
            sections[-1].append(_FormatToken("", text))
    return sections


def _section_for(value: float, sections: Sequence[list[_FormatToken]]) -> tuple[list[_FormatToken], bool]:
    """The section of an Excel format that applies to a number, and whether a negative one needs a minus sign there.

    Unless they have conditions such as `[>=1000]`, the sections are for positive numbers, negative numbers and zero.
    """
    # A section with @ is for text, and applies to numbers only if there is no other.
    number_sections = [section for section in sections if all(token.code != "@" for token in section)]
    sections = number_sections or sections
    conditions = [_CONDITION.search("".join(token.code for token in section)) for section in sections]
    if any(conditions):
        for section, condition in zip(sections, conditions, strict=True):
            if condition is None:
                return section, True
            comparison = condition[1]
            threshold = float(condition[2])
            if _COMPARISONS[comparison](value, threshold):
                is_for_negatives = comparison == "<" and threshold <= 0
                return section, not is_for_negatives
    if value < 0 and len(sections) > 1:
        return sections[1], False
    if value == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], True


def _round_half_up(number: Decimal, decimals: int) -> Decimal:
    return number.quantize(Decimal(10) ** -decimals, context=_ROUNDING)


def _split_at_code(
    tokens: Sequence[_FormatToken], *codes: str
) -> tuple[Sequence[_FormatToken], Sequence[_FormatToken]]:
    """The tokens before the first of these codes, and those from it on."""
    for index, token in enumerate(tokens):
        if token.code in codes:
            return tokens[:index], tokens[index:]
    return tokens, []


def _count_digit_codes(tokens: Sequence[_FormatToken]) -> int:
    return sum(token.code in _DIGIT_CODES for token in tokens)


def _format_decimal(number: Decimal, tokens: Sequence[_FormatToken]) -> str:
    """A number in a format such as `$#,##0.00` or `000-0000`."""
    pattern = _simplified_pattern(tokens)  # It has 0 for each digit placeholder: `$#,##0` gives `x0,000`.
    for commas in re.findall(r"(?<=0),+(?![0,])", pattern):  # Commas after the digits each divide by a thousand.
        number /= 1000 ** len(commas)
    without_commas = [token for token in tokens if token.code != ","]
    whole_tokens, decimal_tokens = _split_at_code(without_commas, ".")
    rounded = _round_half_up(number, _count_digit_codes(decimal_tokens))
    whole, _, decimals = f"{rounded:f}".partition(".")
    has_separators = "0,0" in pattern  # A comma between two placeholders asks for thousands separators.
    shown = _format_whole_part(int(whole), whole_tokens, has_separators)
    digits = iter(decimals.rstrip("0"))
    for code, text in decimal_tokens:
        if code in _DIGIT_CODES:
            padding = "0" if code == "0" else ""  # The placeholders # and ? show no trailing zeros.
            text = next(digits, padding)
        shown += text
    return shown


def _simplified_pattern(tokens: Sequence[_FormatToken]) -> str:
    """The format with 0 for each digit placeholder and x for each literal text, such as `x0,000` for `$#,##0`."""
    pattern = ""
    for token in tokens:
        if token.code in _DIGIT_CODES:
            pattern += "0"
        else:
            pattern += token.code or "x"
    return pattern


def _format_whole_part(number: int, tokens: Sequence[_FormatToken], has_separators: bool = False) -> str:
    """A whole number in the part of a format before the decimal point, perhaps with thousands separators.

    The digit placeholders are filled from the right. The leftmost takes all the digits that remain.
    """
    # From the first placeholder 0 on, each must show a digit, so the number is padded with zeros to that width.
    _, from_first_zero = _split_at_code(tokens, "0")
    digits = str(number).lstrip("0").zfill(_count_digit_codes(from_first_zero))
    if has_separators:
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    placeholders_left = _count_digit_codes(tokens)
    shown = "" if placeholders_left else digits  # Even `.00`, with no placeholder here, shows the digits.
    for code, text in reversed(tokens):
        if code in _DIGIT_CODES:
            placeholders_left -= 1
            if placeholders_left:
                text = digits[-1:]
                digits = digits[:-1]
            else:
                text = digits
        shown = text + shown
    return shown


def _format_scientific(number: Decimal, tokens: Sequence[_FormatToken]) -> str:
    """A number in a format such as `0.00E+00`. In `##0.0E+0` the exponent is a multiple of three."""
    mantissa_tokens, (marker, *exponent_tokens) = _split_at_code(tokens, "e+", "e-")
    whole_tokens, decimal_tokens = _split_at_code(mantissa_tokens, ".")
    step = max(1, _count_digit_codes(whole_tokens))
    exponent = number.adjusted() // step * step  # The leading digit's power of ten, rounded down to a multiple.
    rounded_mantissa = _round_half_up(number.scaleb(-exponent), _count_digit_codes(decimal_tokens))
    if rounded_mantissa >= 10**step:  # Rounding carried over, as from 9.996 to 10.00.
        exponent += step
    sign = "+" if marker.code == "e+" else ""
    if exponent < 0:
        sign = "-"
    mantissa = _format_decimal(number.scaleb(-exponent), mantissa_tokens)
    return mantissa + marker.text[0] + sign + _format_whole_part(abs(exponent), exponent_tokens)


def _format_fraction(number: Decimal, tokens: Sequence[_FormatToken]) -> str:
    """A number in a format such as `# ?/?`, `??/??` or `# ?/8`."""
    written = "".join(token.text for token in tokens)
    match = re.search(r"(?P<whole>[0#?,]+ +)?[0#?]+ */ *(?P<denominator>[\d#?]+)", written)
    if match is None:
        return _format_decimal(number, tokens)
    if match["denominator"].isdigit() and int(match["denominator"]):
        denominator = int(match["denominator"])
    else:  # The format gives only the most digits that the denominator may have.
        max_denominator = 10 ** len(match["denominator"]) - 1
        denominator = Fraction(number).limit_denominator(max_denominator).denominator
    numerator = int(_round_half_up(number * denominator, 0))
    shown = f"{numerator}/{denominator}"
    if match["whole"]:
        whole, numerator = divmod(numerator, denominator)
        if not numerator:
            shown = str(whole)
        elif whole:
            shown = f"{whole} {numerator}/{denominator}"
    return written[: match.start()] + shown + written[match.end() :]


def _since_day_zero(value: date | time | timedelta) -> timedelta:
    """The time from the day that Excel counts from. A time of day is taken to be on that day."""
    if isinstance(value, timedelta):
        return value
    if isinstance(value, time):
        value = datetime.combine(_DAY_ZERO, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value - _DAY_ZERO


def _means_minutes(codes: Sequence[str], index: int) -> bool:
    """Whether the code `m` at `index` means minutes, as it does after hours or before seconds, and not the month."""
    letters = [code.strip("[]")[:1] for code in codes]
    before = [letter for letter in letters[:index] if letter.isalpha()]
    after = [letter for letter in letters[index + 1 :] if letter.isalpha()]
    return before[-1:] == ["h"] or after[:1] == ["s"]


def _format_date_part(moment: datetime, code: str, has_am_pm: bool) -> str:
    """The year, month, day, hour or second as a code such as `yy`, `mmmm`, `dd` or `h` shows it."""
    letter = code[0]
    length = len(code)
    if letter == "y":
        return str(moment.year) if length > 2 else f"{moment.year % 100:02}"
    if letter in "md" and length > 2:
        month_name = _MONTHS.split()[moment.month - 1]
        weekday_name = _WEEKDAYS.split()[moment.weekday()]
        name = month_name if letter == "m" else weekday_name
        if code == "mmmmm":
            return name[0]
        return name[:3] if length == 3 else name
    hour = moment.hour
    if has_am_pm:
        hour = hour % 12 or 12
    number = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}[letter]
    return str(number).zfill(min(length, 2))
