"""One number as people write it: with separators, a currency, a percent sign or a unit."""

import re
from typing import Literal, NamedTuple

from service.core.values import NUMBER

DecimalMark = Literal["point", "comma"]

PERCENT = "%"
CURRENCY_CODES = (
    "USD EUR GBP JPY CHF CAD AUD NZD CNY HKD SGD INR BRL MXN ZAR SEK NOK DKK PLN CZK HUF RON TRY"
)
CURRENCY_SIGNS = {
    "US$": "$",
    "USD": "$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "INR": "₹",
    "BRL": "R$",
}
CURRENCY = rf"[A-Z]{{0,2}}\$|[€£¥₹₩₽₺₦₱₪฿]|zł|(?:kr|Fr)\.?|Kč|{CURRENCY_CODES.replace(' ', '|')}"
DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][-+]?[0-9]{1,3})?"
# A unit of one or two letters must stand apart from the digits, or 4B would be a number.
FIGURE = re.compile(
    rf"(?P<before>[-+( ]*(?P<currency>{CURRENCY})?[-+( ]*)(?P<digits>{DIGITS})(?P<between>[-)]?)"
    rf"(?P<unit> *(?:%|{CURRENCY})| +[^\W\d_]+\.?|[^\W\d_]{{3,}})?(?P<after>[-) ]*)"
)
# The accounting formats of spreadsheets show zero so.
ACCOUNTING_ZERO = re.compile(rf"({CURRENCY}) *-|- *({CURRENCY})")
# As in 25,- for 25,00.
NO_CENTS = re.compile(r"(?<=[0-9][.,])--?")
# The one plain number that is another with a decimal comma, such as 1.000.
ONE_GROUP = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
# Typographic spaces, minus signs and apostrophes, and their ASCII forms.
LOOKALIKES = dict(zip("\u00a0\u202f\u2009\u2212\u2013\u2019", "   --'", strict=True))
MAX_FIGURE_LENGTH = 60


class Notation:
    """How digits are written with one decimal mark and its thousands separator."""

    def __init__(self, mark: str, separator: str) -> None:
        grouped = rf"[1-9]\d{{0,2}}([{separator}' ])\d{{3}}(\2\d{{3}})*"
        indian = rf"[1-9]\d?([{separator}]\d\d)+[{separator}]\d{{3}}"
        self._pattern = re.compile(rf"(\d*|{grouped}|{indian})([{mark}]\d+)?([eE][-+]?\d+)?")
        self._to_plain = str.maketrans(mark, ".", f"{separator}' ")

    def read(self, sign: str, digits: str, exponent: str) -> float | None:
        if not self._pattern.fullmatch(digits):
            return None
        return float(sign + digits.translate(self._to_plain) + exponent)


DECIMAL_POINT = Notation(".", ",")
DECIMAL_COMMA = Notation(",", ".")


class Figure(NamedTuple):
    """The value if the decimal mark is a point, and if it is a comma; None where it cannot be."""

    point: float | None
    comma: float | None
    unit: str = ""

    @property
    def is_ambiguous(self) -> bool:
        """Whether the value depends on the decimal mark, as that of 1,234 does."""
        return self.point is not None and self.comma is not None and self.point != self.comma

    def value(self, mark: DecimalMark | None) -> float:
        """The value under this mark if the text allows it, and else under the other."""
        if self.comma is not None and (mark == "comma" or self.point is None):
            return self.comma
        assert self.point is not None
        return self.point


def read_figure(text: str) -> Figure | None:
    """None if the text is no number under either decimal mark."""
    if NUMBER.fullmatch(text):
        return _plain_figure(text)
    if len(text) > MAX_FIGURE_LENGTH:
        return None
    text = text.translate(str.maketrans(LOOKALIKES))
    if zero := ACCOUNTING_ZERO.fullmatch(text):
        return Figure(0.0, 0.0, _unit(zero[1] or zero[2]))
    parts = FIGURE.fullmatch(NO_CENTS.sub("00", text))
    if not parts or (parts["currency"] and parts["unit"]):
        return None
    return _decorated_figure(parts)


def _plain_figure(text: str) -> Figure:
    number = float(text)
    if "." not in text:
        return Figure(number, number)
    as_thousands = float(text.replace(".", "")) if ONE_GROUP.fullmatch(text) else None
    return Figure(number, as_thousands)


def _decorated_figure(parts: re.Match[str]) -> Figure | None:
    """From a match of FIGURE."""
    signs = re.sub("[^-+()]", "", parts["before"] + parts["between"] + parts["after"])
    unit = _unit(parts["currency"] or parts["unit"] or "")
    digits = parts["digits"]
    if signs not in ("", "+", "-", "()") or (unit == PERCENT and "e" in digits.lower()):
        return None
    sign = "-" if signs in ("-", "()") else ""
    # With an exponent instead of a division, 83.70% is exactly what 0.837 would have been.
    exponent = "e-2" if unit == PERCENT else ""
    point = DECIMAL_POINT.read(sign, digits, exponent)
    comma = DECIMAL_COMMA.read(sign, digits, exponent)
    if point is None and comma is None:
        return None
    if point is not None and "," in digits and parts["currency"] in ("$", "£"):
        comma = None  # nobody means a little over one dollar by $1,234
    return Figure(point, comma, unit)


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit) is not None


def _unit(text: str) -> str:
    """One spelling for € and EUR, and for month and Months."""
    text = text.strip()
    if is_currency(text):
        return CURRENCY_SIGNS.get(text, text)
    word = text.lower().removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 else word
