"""Applications held by column, which is how their features get types."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from service.domain.application import MAX_FEATURES, Application, ApplicationFields, Record
from service.domain.errors import InvalidInput
from service.ingest.packed import Packed, chunks

# In a column, for an application that does not name the feature.
ABSENT = ...


@dataclass
class Book(Sequence[Application]):
    # All of each application but its features, already checked.
    fields: Packed[Record] = field(default_factory=Packed)
    features: dict[str, Packed[Any]] = field(default_factory=dict)

    @staticmethod
    def of(applications: Iterable[Application]) -> "Book":
        if isinstance(applications, Book):
            return applications
        book = Book()
        for chunk in chunks(applications):
            names = dict.fromkeys(name for each in chunk for name in each.features)
            check_width({*names, *book.features})
            for name in names:
                if name not in book.features:
                    book.features[name] = Packed(repeat(ABSENT, len(book)))
            for name, column in book.features.items():
                column.extend(each.features.get(name, ABSENT) for each in chunk)
            book.fields.extend(map(fields_of, chunk))
        return book

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Application]:
        return map(Application.model_validate, self.records())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int):
            return self[index : index + 1 or None][0]
        features = {name: Packed(column[index]) for name, column in self.features.items()}
        return list(Book(Packed(self.fields[index]), features))

    def records(self) -> Iterator[Record]:
        names = list(self.features)
        for record, *values in zip(self.fields, *self.features.values(), strict=True):
            pairs = zip(names, values, strict=True)
            yield record | {"features": {n: value for n, value in pairs if value is not ABSENT}}


def fields_of(checked: ApplicationFields) -> Record:
    return {
        "application_id": checked.application_id,
        "outcome": checked.outcome,
        "costs": checked.costs and checked.costs.given(),
        "applied_at": checked.applied_at,
        "realised_profit": checked.realised_profit,
    }


def check_width(features: set[str]) -> None:
    if len(features) > MAX_FEATURES:
        raise InvalidInput(f"A data set can have at most {MAX_FEATURES:,} features; ignore some.")
