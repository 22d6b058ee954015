"""One number as people write it: with separators, a currency, a percent sign or a unit."""

import re
from typing import Literal, NamedTuple

from service.core.values import NUMBER

DecimalMark = Literal["point", "comma"]

PERCENT = "%"
CODES = (
    "USD EUR GBP JPY CHF CAD AUD NZD CNY HKD SGD INR BRL MXN ZAR SEK NOK DKK PLN CZK HUF RON TRY"
)
SIGNS = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "BRL": "R$"}
CURRENCY = rf"[A-Z]{{0,2}}\$|[€£¥₹₩₽₺₦₱₪฿]|zł|(?:kr|Fr)\.?|Kč|{CODES.replace(' ', '|')}"
DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][-+]?[0-9]{1,3})?"
# A unit of one or two letters must stand apart from the digits, or 4B would be a number.
FIGURE = re.compile(
    rf"(?P<before>[-+( ]*(?P<currency>{CURRENCY})?[-+( ]*)(?P<digits>{DIGITS})(?P<between>[-)]?)"
    rf"(?P<unit> *(?:%|{CURRENCY})| +[^\W\d_]+\.?|[^\W\d_]{{3,}})?(?P<after>[-) ]*)"
)
# The accounting formats of spreadsheets show zero so.
ACCOUNTING_ZERO = re.compile(rf"({CURRENCY}) *-|- *({CURRENCY})")
NO_CENTS = re.compile(r"(?<=[0-9][.,])--?")
# The one plain number that is another with a decimal comma, such as 1.000.
ONE_GROUP = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
LOOKALIKES = dict(zip("\u00a0\u202f\u2009\u2212\u2013\u2019", "   --'", strict=True))
LONGEST = 60


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group}' ])\d{{3}}(\2\d{{3}})*"
    indian = rf"[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"(\d*|{grouped}|{indian})([{mark}]\d+)?([eE][-+]?\d+)?")


GRAMMARS = (
    (_grammar(".", ","), str.maketrans("", "", ",' ")),
    (_grammar(",", "."), str.maketrans(",", ".", ".' ")),
)


class Figure(NamedTuple):
    """The value if the decimal mark is a point, and if it is a comma; None where it cannot be."""

    point: float | None
    comma: float | None
    unit: str = ""


def read_figure(text: str) -> Figure | None:
    if NUMBER.fullmatch(text):
        thousands = float(text.replace(".", "")) if ONE_GROUP.fullmatch(text) else None
        return Figure(float(text), thousands if "." in text else float(text))
    if len(text) > LONGEST:
        return None
    text = text.translate(str.maketrans(LOOKALIKES))
    if zero := ACCOUNTING_ZERO.fullmatch(text):
        return Figure(0.0, 0.0, _unit(zero[1] or zero[2]))
    parts = FIGURE.fullmatch(NO_CENTS.sub("00", text))
    if not parts or (parts["currency"] and parts["unit"]):
        return None
    signs = re.sub("[^-+()]", "", parts["before"] + parts["between"] + parts["after"])
    unit, digits = _unit(parts["currency"] or parts["unit"] or ""), parts["digits"]
    if signs not in ("", "+", "-", "()") or (unit == PERCENT and "e" in digits.lower()):
        return None
    # With an exponent instead of a division, 83.70% is exactly what 0.837 would have been.
    sign, scale = "-" if signs in ("-", "()") else "", "e-2" if unit == PERCENT else ""
    point, comma = (
        float(sign + digits.translate(plain) + scale) if grammar.fullmatch(digits) else None
        for grammar, plain in GRAMMARS
    )
    if point is not None and "," in digits and parts["currency"] in ("$", "£"):
        comma = None  # nobody means a little over one dollar by $1,234
    return None if point is None and comma is None else Figure(point, comma, unit)


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit) is not None


def _unit(text: str) -> str:
    """One spelling for € and EUR, and for month and Months."""
    text = text.strip()
    if is_currency(text):
        return SIGNS.get(text, text)
    word = text.lower().removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 else word
