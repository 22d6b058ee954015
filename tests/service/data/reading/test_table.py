"""Rows of any lengths become columns."""

import random

from service.data.reading.table import ROWS_AT_ONCE, frame_of_rows


def test_every_cell_keeps_its_row_and_its_place_and_a_short_row_ends_in_nulls():
    rng = random.Random(0)
    records = [
        [f"{row}.{place}" for place in range(rng.randrange(4))] for row in range(ROWS_AT_ONCE + 300)
    ]
    records.append(["", None, "c", "d", 1.5])
    frame = frame_of_rows(enumerate(records))
    assert frame.columns == ["row", "0", "1", "2", "3", "4", "native 4"]
    assert frame["row"].to_list() == list(range(len(records)))
    *earlier, last = frame.select("0", "1", "2", "3", "4").rows()
    assert earlier == [(*record, *[None] * (5 - len(record))) for record in records[:-1]]
    assert last == ("", None, "c", "d", "1.5")
    assert frame["native 4"].arg_true().to_list() == [len(records) - 1]
