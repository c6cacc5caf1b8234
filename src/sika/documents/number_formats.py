"""Writes a worksheet's number with what its format says about it: a date, a percentage, a code, money.

Nothing is rounded and thousands are not grouped, so a model can calculate with what it reads.
"""

import re
from collections.abc import Callable
from datetime import time
from functools import cache, partial

from xlrd.formatting import std_format_strings
from xlrd.xldate import xldate_as_datetime

# What is quoted or escaped is only a label: 0"%" shows 15 as 15%.
_LABEL = re.compile(r'"[^"]*"|\\.')
# Brackets hold a colour, a condition or a region, and `_` and `*` take the next character as padding.
_DECORATION = re.compile(r"\[[^\]]*\]|[_*].|General|Standard", re.IGNORECASE)
_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$€£¥￥₹₩₽₺₪₦₵])")
# Chinese, Japanese and Korean Excel refer to their date formats by number alone.
_EAST_ASIAN_DATES = (*range(27, 37), *range(50, 59))


def builtin(number: int) -> str:
    """Return the format that a number stands for, without a currency: that depends on the reader's region."""
    return (
        "yyyy-mm-dd"
        if number in _EAST_ASIAN_DATES
        else str(std_format_strings.get(number, "")).replace("$", "")
    )


@cache
def formatter(number_format: str, counts_from_1904: bool) -> Callable[[str], str]:
    """Return the function that writes a number, given as the text that the file stores."""
    section = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', number_format)[0]  # the one for positive numbers
    unlabelled = _LABEL.sub("", section).lower()
    codes = _DECORATION.sub("", unlabelled)
    if re.search(r"\[(h+|m+|s+)\]", unlabelled):
        return _duration
    if re.search("[dmyhs]", codes) and not re.search(r"#|(?<![.0])0", codes):
        as_date = cache(partial(_date, counts_from_1904=counts_from_1904))
        if re.search("[dy]", codes) or not re.search("[hs]", codes):
            return as_date
        # Hours that add up to more than a day are no date in 1900.
        return lambda stored: _duration(stored) if 1 <= float(stored) < 366 else as_date(stored)
    if "%" in codes:
        return lambda stored: f"{float(stored) * 100:.13g}%"
    if "00" in codes and re.fullmatch(r"[-0 ()/]+", codes):
        return partial(_code, pattern=re.findall(r'"[^"]*"|\\?.', _DECORATION.sub("", section)))
    # A trailing comma shows thousands, and then a label such as "k" is not the stored number's unit.
    labels = [] if re.search(r"[0#],+(?![0#,])", codes) else _LABEL.findall(section)
    currency = _CURRENCY.search(section)
    unit = "".join(label.strip('"\\') for label in labels).strip(" ()-+")
    if currency and (currency[1] or currency[2]) not in unit:
        unit = f"{currency[1] or currency[2]} {unit}".strip()
    suffix = unit if unit in ("", "%") else f" {unit}"
    return (lambda stored: plain(stored) + suffix) if suffix else plain


def _code(stored: str, pattern: list[str]) -> str:
    """Write a whole number into a pattern such as 00000-0000, as for a postcode or an invoice."""
    if not (digits := plain(stored)).isdigit():
        return digits
    count = pattern.count("0")
    digits = digits.zfill(count)
    places = iter([digits[: len(digits) - count + 1], *digits[len(digits) - count + 1 :]])
    return "".join(next(places) if piece == "0" else piece.strip('"\\') for piece in pattern)


def plain(stored: str) -> str:
    """Write a number without the noise of binary fractions: Excel stores 1.1 as 1.1000000000000001."""
    if stored.isdigit():
        return stored
    value = float(stored)
    return f"{value:.0f}" if 1e15 <= abs(value) < 1e21 else f"{value:.15g}"


def _duration(stored: str) -> str:
    days = float(stored)
    minutes, seconds = divmod(round(abs(days) * 86400), 60)
    return f"{'-' if days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _date(stored: str, counts_from_1904: bool) -> str:
    value = float(stored)
    try:
        moment = xldate_as_datetime(value, counts_from_1904)
    except (OverflowError, ValueError):
        return plain(stored)
    if 0 <= value < 1:
        return str(moment.time())
    return str(moment.date() if moment.time() == time() else moment)
