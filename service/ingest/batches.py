"""An upload checked as a whole and given types: what an import stores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from service.domain.application import Record
from service.domain.errors import Fault, invalid
from service.domain.fields import new_id
from service.domain.formatting import quote
from service.domain.progress import Progress, no_progress, with_progress
from service.domain.values import FeatureType, as_type
from service.ingest.books import ABSENT, Book, check_width
from service.ingest.feature_types import advice_on_words, feature_warning, infer_type
from service.ingest.packed import Packed
from service.ingest.summary import Summary
from service.ingest.uploads import Upload


@dataclass
class Batch:
    records: Sequence[Record]
    summary: Summary
    warnings: list[str]
    # The outcome of each id, so that finding what is replaced needs no record unpacked.
    outcomes: dict[str, str | None]


def typed_batch(upload: Upload, before: Summary, progress: Progress = no_progress) -> Batch:
    """Read the features by the types that the data set already has, or else by their look."""
    book = Book.of(upload.applications)
    check_width({*book.features, *before.types})
    declared = upload.declared
    faults = _row_faults(upload.rows, book) + _declaration_faults(declared, book, before)
    typed, warnings = Book(book.fields), [*upload.warnings]
    types, feature_warnings, present = dict(upload.types), {}, {}
    for name in with_progress(progress, "Checking columns", book.features, 1):
        values, settled = list(book.features[name]), before.types.get(name) or declared.get(name)
        if name not in types:
            types[name] = settled or infer_type([each for each in values if each is not ABSENT])
            faults += _convert(name, types[name], upload.rows, values, bool(before.types.get(name)))
        typed.features[name] = book.features[name] if name in upload.types else Packed(values)
        given = [each for each in values if each is not ABSENT]
        present[name] = len(given) - given.count(None)
        if not settled and (warning := feature_warning(name, types[name], given)):
            feature_warnings[name] = warning
        if lacking := len(values) - len(given):
            warnings.append(f"{name!r} is absent from {lacking:,} rows, and counts as missing.")
    if faults:
        raise invalid(sorted(faults, key=lambda fault: fault.row or 0))
    tally = _Tally()
    records = Packed(tally.named(with_progress(progress, "Comparing rows", upload.rows), typed))
    warnings += [
        *feature_warnings.values(),
        *_changes(list(types), tally.nameless, before),
        *tally.warnings(),
    ]
    summary = Summary(
        dict(Counter(outcome or "unknown" for outcome in tally.outcomes.values())),
        types,
        {name: count for name, count in present.items() if count},
        upload.ignored,
        upload.mapped,
        feature_warnings,
        upload.notations,
    )
    return Batch(records, summary, warnings, tally.outcomes)


class _Tally:
    """What one pass over the records finds."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str | None] = {}
        self.nameless, self._repeats = 0, list[tuple[int, int]]()

    def named(self, rows: Iterator[int], book: Book) -> Iterator[Record]:
        """The records, each with an id."""
        first_rows: dict[int, int] = {}
        for row, record in zip(rows, book.records(), strict=True):
            key = record.pop("application_id")
            # Hashed as text, because as numbers -1 and -2 share a hash.
            content = record["features"], record["outcome"], record["costs"], record["applied_at"]
            if (first := first_rows.setdefault(hash(to_json(content)), row)) != row:
                self._repeats.append((row, first))
            self.nameless += key is None
            record["application_id"] = key = key or new_id()
            self.outcomes[key] = record["outcome"]
            yield record

    def warnings(self) -> list[str]:
        return [
            f"Duplicate rows: {len(self._repeats):,} equal an earlier one but for the id "
            f"(row {row} repeats row {first})."
            for row, first in self._repeats[:1]
        ]


def _convert(
    name: str, kind: FeatureType | None, rows: list[int], values: list[Any], is_known: bool
) -> list[Fault]:
    """Give one feature its type, in place."""
    faults = []
    for place, value in enumerate(values):
        try:
            # A boolean is a category, but is given back as it was sent.
            if value is not ABSENT and not (kind == "category" and isinstance(value, bool)):
                values[place] = as_type(value, kind or "number")
        except ValueError as error:
            faults.append(Fault(rows[place], name, f"{error}; {advice_on_words(is_known)}"))
    return faults


def _row_faults(rows: list[int], book: Book) -> list[Fault]:
    faults, first_rows = [], dict[str, int]()
    for row, each in zip(rows, book.fields, strict=True):
        key = each["application_id"]
        if key and (first := first_rows.setdefault(key, row)) != row:
            faults.append(
                Fault(row, "application_id", f"{quote(key)} is also the id of row {first}")
            )
        if "misclassification" in (each["costs"] or ()) and each["outcome"] is None:
            faults.append(Fault(row, "outcome", "is required with a misclassification cost"))
    return faults


def _declaration_faults(
    declared: dict[str, FeatureType], book: Book, before: Summary
) -> list[Fault]:
    faults = []
    for name, kind in declared.items():
        if name not in book.features:
            faults.append(Fault(None, kind, f"{quote(name)} is not a feature of this upload"))
        elif (known := before.types.get(name)) and known != kind:
            message = f"{quote(name)} is a {known} in this data set; import into a new one"
            faults.append(Fault(None, kind, message))
    return faults


def _changes(names: list[str], nameless: int, before: Summary) -> list[str]:
    """Warnings for an upload into a data set that already has rows."""
    if not before.rows:
        return []
    new = [name for name in names if name not in before.types]
    absent = [name for name in before.types if name not in names]
    warnings = [f"{name!r} is new, and counts as missing in earlier rows." for name in new]
    warnings += [
        f"{name!r} is no feature of this upload, and counts as missing." for name in absent
    ]
    if nameless:
        warnings.append(
            f"{nameless:,} rows have no id, so they were added to the {before.rows:,} already "
            "there. Any that were sent before are now stored twice."
        )
    return warnings
