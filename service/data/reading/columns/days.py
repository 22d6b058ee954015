"""One day as people write it."""

import re
from contextlib import suppress
from datetime import date

from service.data.reading.options import DateOrder

# In English, German, French, Spanish and Portuguese. Three letters or more of a name will do.
MONTHS = (
    "january januar janvier enero janeiro",
    "february februar février febrero fevereiro",
    "march märz mrz mars marzo março",
    "april avril abril",
    "may mai mayo maio",
    "june juni juin junio junho",
    "july juli juillet julio julho",
    "august août agosto",
    "september septembre septiembre setembro",
    "october oktober octobre octubre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro",
)
FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")


def read_day(text: str, order: DateOrder) -> date | None:
    """The order counts only where the text itself leaves it open."""
    tokens = re.findall(r"[0-9]+|[^-/., 0-9]+", FILLER.sub("", text.lower()))
    numbers = [token for token in tokens if token.isascii() and token.isdecimal()]
    if len(numbers) == len(tokens):
        fields = _numeric(numbers, order)
    else:
        fields = _with_month_name(text, tokens, numbers, order)
    with suppress(ValueError, OverflowError):
        if fields and len(fields["y"]) in (2, 4):
            return date(_year(fields["y"]), int(fields["m"]), int(fields.get("d", 1)))
    return None


def _numeric(numbers: list[str], order: str) -> dict[str, str] | None:
    match [len(number) for number in numbers]:
        case [8]:
            return {"y": numbers[0][:4], "m": numbers[0][4:6], "d": numbers[0][6:]}
        case [6] if numbers[0].startswith(("19", "20")):
            return {"y": numbers[0][:4], "m": numbers[0][4:]}
        case [4, _] | [4, _, _]:
            order = "ymd"
        case [_, 4]:
            order = "my"
        case [_, _, 4] if order == "ymd":
            return None
        case lengths if len(lengths) != 3:
            return None
    return dict(zip(order, numbers, strict=False))


def _with_month_name(
    text: str, tokens: list[str], numbers: list[str], order: str
) -> dict[str, str] | None:
    word, *others = [token for token in tokens if token not in numbers]
    months = [str(place) for place, names in enumerate(MONTHS, 1) if f" {word}" in f" {names}"]
    if others or len(word) < 3 or len(months) != 1:
        return None
    # Dec-11 is a month, as spreadsheets write one. 11-Dec and Dec 11 have no year.
    if len(numbers) == 1 and (text.lower().startswith(f"{word}-") or len(numbers[0]) == 4):
        return {"y": numbers[0], "m": months[0]}
    if len(numbers) != 2:
        return None
    year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[1]) < 4)
    return {"m": months[0], **dict(zip("yd" if year_first else "dy", numbers, strict=True))}


def _year(digits: str) -> int:
    """Two digits mean the latest such year that is not beyond the next."""
    if len(digits) == 4:
        return int(digits)
    latest = date.today().year + 1
    return latest - (latest - int(digits)) % 100
