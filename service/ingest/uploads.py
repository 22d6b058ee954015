"""Applications as they arrive, before they are checked as a whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from service.domain.application import Application, Applications, check_length
from service.domain.errors import MAX_FAULTS, Fault, invalid, validation_faults
from service.domain.formatting import quote
from service.domain.json_parsing import parse_json
from service.domain.values import FeatureType
from service.ingest.books import Book
from service.ingest.descriptions import ColumnReading, FileForm
from service.ingest.options import Columns
from service.ingest.summary import Notation

JSON_OPTIONS = ("ignore", "category", "number")


@dataclass
class Upload:
    applications: Sequence[Application]
    # Where each application stood: a line of the file, or a place in the list.
    rows: list[int]
    # Columns that are not features, and that may therefore be sent again when predicting.
    ignored: list[str] = field(default_factory=list)
    declared: dict[str, FeatureType] = field(default_factory=dict)
    # The column that was named for each field.
    mapped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Of a file: how it was read. Its features have their types already.
    form: FileForm | None = None
    readings: list[ColumnReading] = field(default_factory=list)
    types: dict[str, FeatureType | None] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)

    def parts(self, size: int) -> Iterator["Upload"]:
        for low in range(0, len(self.rows), size):
            yield Upload(self.applications[low : low + size], self.rows[low : low + size])


def listed(applications: list[Application]) -> Upload:
    return Upload(applications, list(range(1, len(applications) + 1)))


def declared_types(categories: list[str], numbers: list[str]) -> dict[str, FeatureType]:
    if both := [name for name in numbers if name in categories]:
        raise invalid([Fault(None, "number", f"{quote(both[0])} is also named as a category")])
    return {**dict.fromkeys(categories, "category"), **dict.fromkeys(numbers, "number")}


def read_json(data: bytes, columns: Columns) -> Upload:
    _check_options(columns, JSON_OPTIONS)
    return _upload(enumerate(parse_json(data, Applications).applications, 1), columns)


def read_json_lines(objects: Iterable[tuple[int, dict[str, Any]]], columns: Columns) -> Upload:
    _check_options(columns, (*JSON_OPTIONS, "encoding"))
    return _upload(_validated(objects), columns)


def _check_options(columns: Columns, allowed: Sequence[str]) -> None:
    for option in Columns.model_fields:
        if getattr(columns, option) and option not in allowed:
            raise invalid([Fault(None, option, "maps a file's columns and does not apply to JSON")])


def _validated(objects: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[tuple[int, Application]]:
    faults: list[Fault] = []
    for count, (row, content) in enumerate(objects, 1):
        check_length(count)
        try:
            yield row, Application.model_validate(content)
        except ValidationError as error:
            faults += [fault._replace(row=row) for fault in validation_faults(error.errors())]
            if len(faults) >= MAX_FAULTS:
                break
    if faults:
        raise invalid(faults)


def _upload(numbered: Iterable[tuple[int, Application]], columns: Columns) -> Upload:
    rows, emptied, unseen = [], [], {*columns.ignore}

    def kept() -> Iterator[Application]:
        for row, application in numbered:
            for name in application.features.keys() & columns.ignore:
                del application.features[name]
                unseen.discard(name)
            rows.append(row)
            if not application.features:
                emptied.append(Fault(row, "features", "are all ignored"))
            yield application

    book = Book.of(kept())
    if unseen:
        raise invalid(
            [Fault(None, "ignore", f"no application has the feature {quote(min(unseen))}")]
        )
    if emptied:
        raise invalid(emptied)
    return Upload(book, rows, columns.ignore, declared_types(columns.category, columns.number))
