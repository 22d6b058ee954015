"""A column of dates, whose cells together show the order of day and month."""

import re
from collections.abc import Collection

from service.domain.formatting import quote
from service.ingest.options import DateOrder
from service.ingest.reading.columns import NO_NUMBER, Column, Counts, spelling
from service.ingest.reading.dates import ORDERS, SERIAL, read_date
from service.ingest.reading.sources import as_text

NO_DATE = re.compile(r"0+([-./]0+)*")
EARLIEST_LIKELY = "1970"


def read_dates(counts: Counts, order: DateOrder | None, missing: Collection[str]) -> Column:
    blank = {*NO_NUMBER, *missing}
    texts = {cell: as_text(cell) for cell in counts if spelling(cell) not in blank}
    texts = {cell: text for cell, text in texts.items() if not NO_DATE.fullmatch(text)}
    readings = {
        each: {cell: read_date(text, each) for cell, text in texts.items()}
        for each in ([order] if order else _possible_orders(texts.values()))
    }
    unread = {each: list(found.values()).count(None) for each, found in readings.items()}
    best, *rivals = [each for each in readings if unread[each] == min(unread.values())]
    found = readings[best]
    # What has no spelling of ours is left to the check for ISO dates, which names the fault.
    column = Column(dict.fromkeys(counts) | {cell: found[cell] or texts[cell] for cell in texts})
    for cell in texts:
        if len(meanings := sorted({readings[each][cell] or "" for each in (best, *rivals)})) > 1:
            column.faults[cell] = (
                f"{quote(cell)} could be {' or '.join(filter(None, meanings))}, and no other date "
                "settles it; set the option date_order to dmy, mdy or ymd"
            )
            return column
    if order or (not rivals and len(readings) > 1):
        column.notation.append(f"date order {best}")
        column.faults = {
            cell: f"{quote(cell)} is not a date in the column's order, {best}"
            for cell, text in texts.items()
            if not found[cell] and any(read_date(text, each) for each in ORDERS)
        }
    if serial := next((cell for cell, text in texts.items() if SERIAL.fullmatch(text)), None):
        column.notation.append("spreadsheet days")
        column.warnings.append(f"counts days as a spreadsheet does: {serial} is {found[serial]}.")
    return column


def _possible_orders(texts: Collection[str]) -> list[DateOrder]:
    """Dots go with the day first. A two-digit year seldom comes first, except with hyphens."""
    marks = {match[1] for text in texts if (match := re.match(r"\d\d?([-/. ])\d", text))}
    day_first = [read_date(text, "dmy") for text in texts] if marks else []
    if marks == {"-"} or any(day and day < EARLIEST_LIKELY for day in day_first):
        return [*ORDERS]
    return ["dmy"] if marks <= {"."} and all(day_first) else ["dmy", "mdy"]
