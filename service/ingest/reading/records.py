"""Parquet and JSON Lines, whose rows carry their columns' names."""

import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from service.domain.application import MAX_FEATURES, check_length
from service.domain.errors import Fault, InvalidInput, invalid
from service.domain.formatting import quote
from service.ingest.books import check_width
from service.ingest.descriptions import FileForm
from service.ingest.names import matching
from service.ingest.reading.sources import Cell, Row, Source, as_cell


def parquet(data: bytes, ignored: Collection[str]) -> Source:
    import polars  # only here, since it would slow the start of every command

    with _damage_refused(polars.exceptions.PolarsError, polars.exceptions.PanicException):
        table = polars.scan_parquet(io.BytesIO(data))
        check_length(table.select(polars.len()).collect().item())
        names = table.collect_schema().names()
        table = table.with_columns(polars.lit(None).alias(n) for n in _among(names, ignored))
        # By way of text, a single-precision 0.1 stays 0.1.
        short = polars.col(polars.Float32).cast(polars.String).cast(polars.Float64)
        frame = table.with_columns(short).collect()

    def values() -> Iterator[tuple[int, Sequence[object]]]:
        with _damage_refused(polars.exceptions.PanicException):
            yield from enumerate(frame.iter_rows(), 1)

    return Source(FileForm(format="parquet"), _rows(values(), names), names)


@contextmanager
def _damage_refused(*kinds: type[BaseException]) -> Iterator[None]:
    caught: tuple[type[BaseException], ...] = (*kinds, OSError, ValueError, OverflowError)
    try:
        yield
    except caught as error:
        raise InvalidInput(
            f"The file is not sound Parquet ({quote(str(error))}); export it again."
        ) from None


def _among(names: Collection[str], ignored: Collection[str]) -> set[str]:
    """These may hold anything."""
    return {matching(name, names) for name in ignored} & {*names}


def json_objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for row, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            content = json.loads(line)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or isinstance(content.get("applications"), list):
            message = (
                "is not one application as a JSON object; JSON Lines has one on each line, and "
                "a JSON document goes to the API as application/json"
            )
            raise invalid([Fault(row, None, message)])
        yield row, content


def flat_json(
    objects: Sequence[tuple[int, dict[str, Any]]], encoding: str, ignored: Collection[str]
) -> Source:
    """A key that a line leaves out is an empty cell."""
    names: dict[str, None] = {}
    for _, content in objects:
        names |= dict.fromkeys(content)
        if len(names) > 2 * MAX_FEATURES:
            check_width({*names} - {*ignored})
    blank = dict.fromkeys(_among(names, ignored))
    values = ((row, list(map((content | blank).get, names))) for row, content in objects)
    form = FileForm(format="jsonl", encoding=encoding)
    return Source(form, _rows(values, list(names)), list(names))


def _rows(values: Iterable[tuple[int, Sequence[object]]], names: list[str]) -> Iterator[Row]:
    def cell(row: int, name: str, value: object) -> Cell:
        try:
            return as_cell(value)
        except ValueError as error:
            raise invalid([Fault(row, name, str(error))]) from None

    for row, own in values:
        yield row, [cell(row, name, value) for name, value in zip(names, own, strict=True)]
