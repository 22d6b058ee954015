"""A column of dates, whose cells together show the order of day and month."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import get_args

import polars as pl

from service.core.application import iso_moment
from service.core.errors import Fault
from service.core.formatting import quote
from service.core.input_rules import NO_NUMBER
from service.core.notices import notice
from service.data.reading.columns.column import LOWER, TEXT, VALUE, Column, map_distinct
from service.data.reading.columns.days import read_day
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
EARLIEST_LIKELY = date(1970, 1, 1)
DAY = pl.col("day")


def read_dates(
    column: Column, order: DateOrder | None, missing: Collection[str], day_zero: datetime
) -> None:
    """The values are ISO text, in UTC if they have a zone."""
    is_given = ~LOWER.is_in([*NO_NUMBER, *missing]) & ~TEXT.str.contains(NO_DATE)
    count = TEXT.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = pl.when(SERIAL).then((86_400 * count).round().cast(pl.Int64, strict=False))
    milliseconds = pl.when(MILLISECONDS).then(count.cast(pl.Int64, strict=False))
    counted = pl.coalesce(
        day_zero + pl.duration(seconds=seconds), pl.from_epoch(milliseconds, "ms")
    )
    written = TEXT.str.replace(DOTTED_TIME, "${1} ${2}:${3}:${4}")
    column.set(written=pl.when(is_given).then(pl.coalesce(counted.cast(pl.String), written)))
    written = pl.col("written")
    column.set(day=written.str.replace(TIME, ""))
    order = _settle_order(column, order)
    column.set(date=map_distinct(column.frame["day"], partial(read_day, order=order), pl.Date))
    # In parts, since the pieces of a time take ten times the room of its text.
    parts = column.frame.iter_slices(50_000)
    timed = (part.with_columns(time=written.str.extract_groups(TIME)) for part in parts)
    column.set(value=pl.concat(part.select(_iso()).to_series() for part in timed))
    # ISO has further forms, such as 20250403T1305.
    unread = column.frame.select(pl.when(VALUE.is_null()).then(written)).to_series()
    column.set(value=VALUE.fill_null(map_distinct(unread, _other_iso, pl.String)))

    def fault(cell: str) -> str:
        in_another_order = any(read_day(re.split(r" \d+:", cell)[0], each) for each in ORDERS)
        how = f"in the column's order, {order}" if in_another_order else "written as 2026-01-31"
        return f"{quote(cell)} is not a date {how}"

    column.refuse(VALUE.is_null() & written.is_not_null(), fault)
    if serial := column.first(SERIAL & is_given):
        column.notation.append("spreadsheet days")
        column.warn(notice("spreadsheet_days", cell=serial["text"], day=serial["value"]))


def _settle_order(column: Column, given: DateOrder | None) -> DateOrder:
    """The order that reads most days. If a rival reads as many but otherwise, that is a fault."""
    days = column.frame["day"].drop_nulls().unique(maintain_order=True).to_list()
    orders = [given] if given else _possible_orders(days)
    readings = {order: [read_day(day, order) for day in days] for order in orders}
    fewest = min(each.count(None) for each in readings.values())
    best, *rivals = [order for order in orders if readings[order].count(None) == fewest]
    for day, *dates in zip(days, *(readings[each] for each in (best, *rivals)), strict=True):
        if len({*dates}) > 1:
            meanings = " or ".join(sorted({str(each) for each in dates if each}))
            first = column.first(day == DAY)
            assert first
            problem = notice("ambiguous_date", value=first["cell"], meanings=meanings)
            column.faults.append(Fault(first["row"], column.name, problem))
            break
    column.notation += [f"date order {best}"] if given or (len(orders) > 1 and not rivals) else []
    return best


def _possible_orders(days: list[str]) -> list[DateOrder]:
    """Dots go with the day first. A two-digit year seldom comes first, except with hyphens."""
    marks = {match[1] for day in days if (match := re.match(r"\d\d?([-/. ])\d", day))}
    day_first = [read_day(day, "dmy") for day in days] if marks else []
    if marks == {"-"} or any(day and day < EARLIEST_LIKELY for day in day_first):
        return [*ORDERS]
    return ["dmy"] if marks <= {"."} and all(day_first) else ["dmy", "mdy"]


def _iso() -> pl.Expr:
    """Each `date` with its `time`, as `iso_moment` would write them."""
    part = pl.col("time").struct.field

    def number(name: str) -> pl.Expr:
        return part(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour, half = number("hour"), part("half").str.to_lowercase()
    hour = (
        pl.when(half.is_not_null(), hour <= 12)
        .then(hour % 12 + 12 * (half == "pm"))
        .otherwise(hour)
    )
    zone_sign = 1 - 2 * part("hours").str.starts_with("-").fill_null(False).cast(pl.Int64)
    offset = 60 * number("hours") + zone_sign * number("minutes")
    seconds = 60 * (60 * hour + number("minute") - offset) + number("second")
    time = pl.duration(microseconds=(1e6 * seconds).round().cast(pl.Int64))
    moment = pl.when(hour < 24, offset.abs() < 24 * 60).then(
        pl.col("date").cast(pl.Datetime) + time
    )
    moment = pl.when(moment.dt.year().is_between(1, 9999)).then(moment)
    text = moment.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f").str.strip_suffix(".000000")
    return (
        pl.when(part("zone").is_null())
        .then(text.str.strip_suffix("T00:00:00"))
        .otherwise(text + "+00:00")
    )


def _other_iso(text: str) -> str | None:
    with suppress(ValueError):
        return iso_moment(text)
    return None
