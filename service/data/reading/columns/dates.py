"""A column of dates, whose cells together show the order of day and month."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import get_args

import polars as pl

from service.core.application import ENDED, iso_moment
from service.core.errors import Fault
from service.core.formatting import quote
from service.core.input_rules import NO_NUMBER
from service.core.notices import notice
from service.data.reading.columns.column import LOWER, TEXT, VALUE, Column, map_distinct
from service.data.reading.options import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
NO_DATE = r"^0+([-./]0+)*$"
# A spreadsheet's count of days, from 1982 on: lower numbers may be another program's count.
SERIAL = TEXT.str.contains(r"^[3-6][0-9]{4}([.,][0-9]+)?$")
# Since 1970, as pandas writes JSON; from 2001 on.
MILLISECONDS = TEXT.str.contains(r"^1[0-9]{12}(\.0)?$")
# As Oracle writes it, after a whole day. A day such as 03.04.25 alone is no time.
DOTTED_TIME = r"^([0-9]\S{6,}[0-9]) ([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})\b"
TIME = (
    r"(?i-u)[T ,:]+(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))? ?"
    r"(?<half>[ap]m)? ?(?<zone>Z|UTC|GMT|(?<hours>[-+]\d\d):?(?<minutes>\d\d)?)?$"
)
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
# Weekdays, and the ending of 3rd.
FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
EARLIEST_LIKELY = date(1970, 1, 1)
FIRST_SEPARATOR = re.compile(r"\d\d?([-/. ])\d")
# A cell with its date written out, and the same without its time.
WRITTEN = pl.col("written")
DAY = pl.col("day")


def read_dates(
    column: Column,
    order: DateOrder | None,
    missing: Collection[str],
    day_zero: datetime,
    if_ambiguous: DateOrder | None = None,
) -> DateOrder | None:
    """Give the column its values: ISO text, in UTC if they have a zone.

    Returns the order, if the cells show it. That can be `if_ambiguous` for the file's next column.
    """
    is_given = ~LOWER.is_in([*NO_NUMBER, *missing]) & ~TEXT.str.contains(NO_DATE)
    column.set(written=pl.when(is_given).then(_as_written_date(day_zero)))
    column.set(day=WRITTEN.str.replace(TIME, ""))
    order, is_shown = _settle_order(column, order, if_ambiguous)
    column.set(date=map_distinct(column.frame["day"], partial(read_day, order=order), pl.Date))
    _add_times(column)
    _read_other_iso_forms(column)
    column.refuse(VALUE.is_null() & WRITTEN.is_not_null(), partial(_not_a_date, order))
    if serial := column.first(SERIAL & is_given):
        column.notation.append("spreadsheet days")
        column.warn(notice("spreadsheet_days", cell=serial["text"], day=serial["value"]))
    return order if is_shown else None


def _as_written_date(day_zero: datetime) -> pl.Expr:
    """The text, with counts of days or milliseconds written out, and colons in a time."""
    count = TEXT.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = pl.when(SERIAL).then((86_400 * count).round().cast(pl.Int64, strict=False))
    milliseconds = pl.when(MILLISECONDS).then(count.cast(pl.Int64, strict=False))
    counted = pl.coalesce(
        day_zero + pl.duration(seconds=seconds), pl.from_epoch(milliseconds, "ms")
    )
    with_colons = TEXT.str.replace(DOTTED_TIME, "${1} ${2}:${3}:${4}")
    return pl.coalesce(counted.cast(pl.String), with_colons)


def _add_times(column: Column) -> None:
    """Set the `value` from each `date` and the time that is written after it."""
    values = []
    # In slices, since the pieces of a time take ten times the memory of its text.
    for part in column.frame.iter_slices(50_000):
        timed = part.with_columns(time=WRITTEN.str.extract_groups(TIME))
        values.append(timed.select(_iso()).to_series())
    column.set(value=pl.concat(values))


def _read_other_iso_forms(column: Column) -> None:
    """Such as 20250403T1305, in the cells that have no value yet."""
    unread = column.frame.select(pl.when(VALUE.is_null()).then(WRITTEN)).to_series()
    column.set(value=VALUE.fill_null(map_distinct(unread, _iso_or_none, pl.String)))


def _not_a_date(order: DateOrder, cell: str) -> str:
    day = re.split(r" \d+:", cell)[0]
    if any(read_day(day, other_order) for other_order in ORDERS):
        return f"{quote(cell)} is not a date in the column's order, {order}"
    return f"{quote(cell)} is not a date written as 2026-01-31"


def _settle_order(
    column: Column, given: DateOrder | None, if_ambiguous: DateOrder | None
) -> tuple[DateOrder, bool]:
    """The order that reads most days, and whether it alone does.

    If a rival reads as many but otherwise, that is a fault.
    """
    days = column.frame["day"].drop_nulls().unique(maintain_order=True).to_list()
    orders = [given] if given else _possible_orders(days)
    readings = {order: [read_day(day, order) for day in days] for order in orders}
    fewest_unread = min(dates.count(None) for dates in readings.values())
    tied = [order for order in orders if readings[order].count(None) == fewest_unread]
    if if_ambiguous in tied and len({tuple(readings[order]) for order in tied}) > 1:
        tied = [order for order in tied if order == if_ambiguous]
    _refuse_ambiguous_day(column, days, [readings[order] for order in tied])
    is_shown_by_cells = len(orders) > 1 and len(tied) == 1
    if given or is_shown_by_cells:
        column.notation.append(f"date order {tied[0]}")
    return tied[0], is_shown_by_cells


def _refuse_ambiguous_day(
    column: Column, days: list[str], readings: list[list[date | None]]
) -> None:
    """Add a fault for the first of the days on which the readings differ."""
    for day, *dates in zip(days, *readings, strict=True):
        if len(set(dates)) > 1:
            meanings = " or ".join(sorted({str(meaning) for meaning in dates if meaning}))
            first = column.first(day == DAY)
            assert first
            problem = notice("ambiguous_date", value=first["cell"], meanings=meanings)
            column.faults.append(Fault(first["row"], column.name, problem))
            return


def _possible_orders(days: list[str]) -> list[DateOrder]:
    """Dots go with the day first. A two-digit year seldom comes first, except with hyphens."""
    matches = filter(None, map(FIRST_SEPARATOR.match, days))
    separators = {match[1] for match in matches}
    day_first = [read_day(day, "dmy") for day in days] if separators else []
    if separators == {"-"} or any(day and day < EARLIEST_LIKELY for day in day_first):
        return list(ORDERS)
    if separators <= {"."} and all(day_first):
        return ["dmy"]
    return ["dmy", "mdy"]


def _iso() -> pl.Expr:
    """Each `date` with its `time`, as `iso_moment` would write them."""
    part = pl.col("time").struct.field

    def number(name: str) -> pl.Expr:
        return part(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour = number("hour")
    half = part("half").str.to_lowercase()
    hour = (
        pl.when(half.is_not_null(), hour <= 12)
        .then(hour % 12 + 12 * (half == "pm"))
        .otherwise(hour)
    )
    zone_sign = 1 - 2 * part("hours").str.starts_with("-").fill_null(False).cast(pl.Int64)
    offset = 60 * number("hours") + zone_sign * number("minutes")
    seconds = 60 * (60 * hour + number("minute") - offset) + number("second")
    time = pl.duration(microseconds=(1e6 * seconds).round().cast(pl.Int64))
    is_valid_time = (hour < 24) & (offset.abs() < 24 * 60)
    moment = pl.when(is_valid_time).then(pl.col("date").cast(pl.Datetime) + time)
    moment = pl.when(moment.dt.year().is_between(1, 9999)).then(moment)
    text = moment.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f").str.strip_suffix(".000000")
    return (
        pl.when(part("zone").is_null())
        .then(text.str.strip_suffix("T00:00:00"))
        .otherwise(text + "+00:00")
    )


def _iso_or_none(text: str) -> str | None:
    with suppress(ValueError):
        return iso_moment(text)
    return None


def read_day(text: str, order: DateOrder) -> date | None:
    """One day as people write it. The order counts only where the text leaves it open."""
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
    """The digits of the year, month and day, under the keys y, m and d."""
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
    """Like `_numeric`, for a day such as 3 April 2025."""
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
    if year_first:
        return {"y": numbers[0], "m": months[0], "d": numbers[1]}
    return {"d": numbers[0], "m": months[0], "y": numbers[1]}


def _year(digits: str) -> int:
    """Two digits mean the latest such year that is not beyond the next."""
    if len(digits) == 4:
        return int(digits)
    latest = date.today().year + 1
    return latest - (latest - int(digits)) % 100


def blank_unless_ended(column: Column, outcomes: pl.Series) -> None:
    """Before `read_dates`. Beside an open loan, files hold a status date, a maturity or a word."""
    has_ended = pl.lit(outcomes.is_in(ENDED).fill_null(False))
    has_date = TEXT.str.contains("[0-9]") & ~TEXT.str.contains(NO_DATE)
    if count := len(column.frame.filter(has_date, ~has_ended)):
        column.warn(notice("date_without_ending", count=count))
    column.set(text=pl.when(has_ended).then(TEXT).otherwise(pl.lit("")))
