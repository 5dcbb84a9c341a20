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

_TOKEN = re.compile(
    r"""
      "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^-\]]*)[^\]]*\] | (?P<blank>_.)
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
_DIGITS = ("0", "#", "?")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
# Not the `calendar` module's names, which follow this machine's locale.
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAY_ZERO = datetime(1899, 12, 30)
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)  # Enough digits for the largest float.


class _Token(NamedTuple):
    code: str
    """In lower case. Empty for literal text."""
    text: str
    """What it shows if nothing replaces it."""


def format_number(value: float, number_format: str) -> str:
    """The number as Excel shows it, such as `15%` for 0.15 in the format `0%`."""
    tokens, shows_sign = _section_for(value, _sections(number_format))
    codes = [token.code for token in tokens]
    number = Decimal(_general(abs(value))) * 100 ** codes.count("%")
    if not any(code in _DIGITS for code in codes):
        text = "".join(_general(abs(value)) if code in ("general", "@") else text for code, text in tokens)
    elif "e+" in codes or "e-" in codes:
        text = _scientific(number, tokens)
    elif "/" in codes and "?" in codes:
        text = _fraction(number, tokens)
    else:
        text = _decimal(number, tokens)
    if value < 0 and shows_sign and re.search("[1-9]", text):
        return f"-{text.lstrip()}"
    return text


def _general(value: float) -> str:
    """A number with no format. Excel cuts it to the column's width, which would turn a long id into 1.23457E+11."""
    if isinstance(value, int):
        return str(value)
    return f"{value:.15g}"


def format_date(value: date | time | timedelta, number_format: str) -> str:
    """The date, time or duration as Excel shows it, with English names for months and weekdays."""
    tokens = _sections(number_format)[0]
    codes = [token.code for token in tokens]
    second_decimals = codes.count("0")
    seconds = _rounded(Decimal(str(_since_day_zero(value).total_seconds())), second_decimals)
    moment = _DAY_ZERO + timedelta(seconds=float(seconds))
    decimals = iter(f"{moment.microsecond:06}")
    parts = []
    for place, (code, text) in enumerate(tokens):
        if code == "0":
            text = next(decimals, "0")
        elif code in ("am/pm", "a/p"):
            text = text.split("/")[moment.hour >= 12]
        elif code.startswith("[") and code[1] in _SECONDS_IN:
            text = str(int(seconds // _SECONDS_IN[code[1]])).zfill(len(code) - 2)
        elif code in ("m", "mm") and _means_minutes(codes, place):
            text = str(moment.minute).zfill(len(code))
        elif code.startswith(("y", "m", "d", "h", "s")):
            text = _date_part(moment, code, has_am_pm="am/pm" in codes or "a/p" in codes)
        parts.append(text)
    return "".join(parts)


def _sections(number_format: str) -> list[list[_Token]]:
    """The tokens of each part between semicolons."""
    sections: list[list[_Token]] = [[]]
    for match in _TOKEN.finditer(number_format):
        kind = str(match.lastgroup)
        text = match[kind]
        if kind == "code" and text == ";":
            sections.append([])
        elif kind == "code":
            sections[-1].append(_Token(text.lower(), "" if text.startswith("[") else text))
        elif kind != "ignored":
            sections[-1].append(_Token("", " " if kind == "blank" else text))
    return sections


def _section_for(value: float, sections: Sequence[list[_Token]]) -> tuple[list[_Token], bool]:
    """The section that applies to a number, and whether a negative one still needs its minus sign there."""
    sections = [section for section in sections if all(token.code != "@" for token in section)] or sections
    conditions = [_CONDITION.search("".join(token.code for token in section)) for section in sections]
    if any(conditions):
        for section, condition in zip(sections, conditions, strict=True):
            if condition is None or _COMPARISONS[condition[1]](value, float(condition[2])):
                is_for_negatives = condition is not None and condition[1] == "<" and float(condition[2]) <= 0
                return section, not is_for_negatives
    if value < 0 and len(sections) > 1:
        return sections[1], False
    if value == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], True


def _rounded(number: Decimal, decimals: int) -> Decimal:
    return number.quantize(Decimal(10) ** -decimals, context=_ROUNDING)


def _split(tokens: Sequence[_Token], *codes: str) -> tuple[Sequence[_Token], Sequence[_Token]]:
    """The tokens before the first of these codes, and those from it on."""
    place = next((place for place, token in enumerate(tokens) if token.code in codes), len(tokens))
    return tokens[:place], tokens[place:]


def _count_digits(tokens: Sequence[_Token]) -> int:
    return sum(token.code in _DIGITS for token in tokens)


def _decimal(number: Decimal, tokens: Sequence[_Token]) -> str:
    """A number in a format such as `$#,##0.00` or `000-0000`."""
    pattern = "".join("0" if token.code in _DIGITS else token.code or "x" for token in tokens)
    for commas in re.findall(r"(?<=0),+(?![0,])", pattern):  # Commas after the digits each divide by a thousand.
        number /= 1000 ** len(commas)
    without_commas = [token for token in tokens if token.code != ","]
    whole_tokens, decimal_tokens = _split(without_commas, ".")
    whole, _, decimals = f"{_rounded(number, _count_digits(decimal_tokens)):f}".partition(".")
    shown = _whole_part(int(whole), whole_tokens, has_separators="0,0" in pattern)
    digits = iter(decimals.rstrip("0"))
    for code, text in decimal_tokens:
        if code in _DIGITS:
            text = next(digits, "0" if code == "0" else "")
        shown += text
    return shown


def _whole_part(number: int, tokens: Sequence[_Token], has_separators: bool = False) -> str:
    """Fill the placeholders from the right. The leftmost takes all the digits that remain."""
    _, from_first_zero = _split(tokens, "0")
    digits = str(number).lstrip("0").zfill(_count_digits(from_first_zero))
    if has_separators:
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    placeholders_left = _count_digits(tokens)
    shown = "" if placeholders_left else digits
    for code, text in reversed(tokens):
        if code in _DIGITS:
            placeholders_left -= 1
            taken = 1 if placeholders_left else len(digits)
            text = digits[len(digits) - taken :]
            digits = digits[: len(digits) - taken]
        shown = text + shown
    return shown


def _scientific(number: Decimal, tokens: Sequence[_Token]) -> str:
    """A number in a format such as `0.00E+00`. In `##0.0E+0` the exponent is a multiple of three."""
    mantissa_tokens, (marker, *exponent_tokens) = _split(tokens, "e+", "e-")
    whole_tokens, decimal_tokens = _split(mantissa_tokens, ".")
    step = max(1, _count_digits(whole_tokens))
    exponent = number.adjusted() // step * step
    if _rounded(number.scaleb(-exponent), _count_digits(decimal_tokens)) >= 10**step:
        exponent += step
    sign = "+" if marker.code == "e+" else ""
    if exponent < 0:
        sign = "-"
    mantissa = _decimal(number.scaleb(-exponent), mantissa_tokens)
    return mantissa + marker.text[0] + sign + _whole_part(abs(exponent), exponent_tokens)


def _fraction(number: Decimal, tokens: Sequence[_Token]) -> str:
    """A number in a format such as `# ?/?`, `??/??` or `# ?/8`."""
    written = "".join(token.text for token in tokens)
    match = re.search(r"(?P<whole>[0#?,]+ +)?[0#?]+ */ *(?P<denominator>[\d#?]+)", written)
    if match is None:
        return _decimal(number, tokens)
    if match["denominator"].isdigit() and int(match["denominator"]):
        denominator = int(match["denominator"])
    else:
        denominator = Fraction(number).limit_denominator(10 ** len(match["denominator"]) - 1).denominator
    numerator = int(_rounded(number * denominator, 0))
    shown = f"{numerator}/{denominator}"
    if match["whole"]:
        whole, numerator = divmod(numerator, denominator)
        if not numerator:
            shown = str(whole)
        elif whole:
            shown = f"{whole} {numerator}/{denominator}"
    return written[: match.start()] + shown + written[match.end() :]


def _since_day_zero(value: date | time | timedelta) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, time):
        value = datetime.combine(_DAY_ZERO, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value - _DAY_ZERO


def _means_minutes(codes: Sequence[str], place: int) -> bool:
    """`m` is the month, unless it follows hours or comes before seconds."""
    letters = [code.strip("[]")[:1] for code in codes]
    before = [letter for letter in letters[:place] if letter.isalpha()]
    after = [letter for letter in letters[place + 1 :] if letter.isalpha()]
    return before[-1:] == ["h"] or after[:1] == ["s"]


def _date_part(moment: datetime, code: str, has_am_pm: bool) -> str:
    letter, length = code[0], len(code)
    if letter == "y":
        return str(moment.year) if length > 2 else f"{moment.year % 100:02}"
    if letter in "md" and length > 2:
        name = _MONTHS.split()[moment.month - 1] if letter == "m" else _WEEKDAYS.split()[moment.weekday()]
        if code == "mmmmm":
            return name[0]
        return name[:3] if length == 3 else name
    hour = moment.hour
    if has_am_pm:
        hour = hour % 12 or 12
    number = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}[letter]
    return str(number).zfill(min(length, 2))
