"""JSON: flat objects that are read like rows, and applications in the API's form."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from pydantic import Field, ValidationError
from pydantic_core import from_json

from service.core.application import Application, Applications
from service.core.errors import MAX_FAULTS, Fault, invalid, validation_faults
from service.core.json_parsing import parse_json
from service.data.reading.descriptions import FileForm
from service.data.reading.formats.parquet import NESTED
from service.data.reading.table import Row, TextTable, frame_of_rows, matching

Numbered = Iterable[tuple[int, dict[str, Any]]]


class JsonApplications(NamedTuple):
    """Applications in the API's form, each with its line or place."""

    numbered: Iterable[tuple[int, Application]]


class _Unchecked(Applications):
    applications: list[Any] = Field(min_length=1)


def read_json_lines(
    lines: Iterable[str], encoding: str, ignored: Collection[str]
) -> TextTable | JsonApplications:
    """The first line tells whether they are applications in the API's form, or flat rows."""
    objects = _objects(lines)
    first = next(objects)
    _, first_content = first
    all_objects = chain([first], objects)
    if isinstance(first_content.get("features"), dict):
        return JsonApplications(_validated(all_objects))
    form = FileForm(format="jsonl", encoding=encoding)
    return table_of_objects(form, _flat(all_objects, ignored))


def applications_in(body: bytes) -> Iterator[tuple[int, Application]]:
    """They are checked one by one, which takes far less memory than all at once."""
    return _validated(enumerate(parse_json(body, _Unchecked).applications, 1))


def table_of_objects(form: FileForm | None, objects: Numbered) -> TextTable:
    """A null becomes empty text, and a key that an object leaves out becomes null."""
    names: dict[str, None] = {}

    def rows() -> Iterator[Row]:
        for row, content in objects:
            names.update(dict.fromkeys(content))
            filled = {name: "" if value is None else value for name, value in content.items()}
            yield row, list(map(filled.get, names))

    cells = frame_of_rows(rows())  # this also collects the names
    return TextTable(form, cells, list(names))


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for row, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            content = from_json(line)
        except ValueError as error:
            raise invalid([Fault(row, None, _not_an_object(f" ({error})"))]) from None
        if not isinstance(content, dict) or isinstance(content.get("applications"), list):
            raise invalid([Fault(row, None, _not_an_object(""))])
        yield row, content


def _not_an_object(cause: str) -> str:
    return (
        f"is not one application as a JSON object{cause}; JSON Lines has one on each line, and "
        "a JSON document goes to the API as application/json"
    )


def _flat(objects: Numbered, ignored: Collection[str]) -> Numbered:
    """Refuse a list or an object as a value. An ignored column may hold anything."""
    for row, content in objects:
        for ignored_name in ignored:
            name = matching(ignored_name, content)
            if name in content:
                content[name] = None
        if nested := [name for name, value in content.items() if isinstance(value, list | dict)]:
            raise invalid([Fault(row, nested[0], NESTED)])
        yield row, content


def _validated(objects: Numbered) -> Iterator[tuple[int, Application]]:
    faults: list[Fault] = []
    for row, content in objects:
        try:
            yield row, Application.model_validate(content)
        except ValidationError as error:
            faults += [fault._replace(row=row) for fault in validation_faults(error.errors())]
            if len(faults) >= MAX_FAULTS:
                break
    if faults:
        raise invalid(faults)
