"""Settling the decimal mark of a column that has only numbers such as 1.000."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from service.ingest.descriptions import FileForm
from service.ingest.options import DecimalMark
from service.ingest.summary import Notation

ROUND = re.compile(r"\.\d\d0")


class Verdict(NamedTuple):
    mark: DecimalMark
    certainty: Literal["sure", "likely", "open"]


def settle_mark(
    cells: list[str], form: FileForm, elsewhere: Collection[DecimalMark], known: Notation | None
) -> Verdict:
    """`elsewhere` has the marks that the file's other columns show. `known` is None if new.

    Another column can mislead, since codes such as 47.11 or 1,2 look like numbers.
    """
    remembered = known.get("mark") if known else None
    hints = {*elsewhere} or ({remembered} if remembered else set())
    # Thousands are often round throughout, and decimals seldom.
    is_round = all(map(ROUND.search, cells))
    # Here the comma is taken, or a program wrote the numbers.
    if form.separator == "comma" or form.format in ("parquet", "jsonl"):
        if "point" in hints:
            return Verdict("point", "sure")
        may_be_thousands = known is None or known.get("largest", 0) >= 1000
        return Verdict("point", "open" if hints or (is_round and may_be_thousands) else "likely")
    if len(hints) != 1:
        return Verdict("point", "open")
    [mark] = hints
    usual = form.separator == "semicolon" and mark == "comma"
    if (elsewhere and remembered == mark) or usual:
        return Verdict(mark, "sure")
    is_odd = form.separator == "semicolon" and is_round
    return Verdict(mark, "open" if is_odd else "likely")
