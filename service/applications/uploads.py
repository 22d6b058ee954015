"""Applications as they arrive, before their features have types."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from service import bodies
from service.applications.schemas import Application, Applications, Columns
from service.applications.values import shown
from service.errors import Fault, invalid


@dataclass
class Upload:
    applications: list[Application]
    # Where each application stood: a line of the file, or a place in the list.
    rows: list[int]
    # Columns that are not features, and that may therefore be sent again when predicting.
    ignored: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    # The column that was named for each field.
    mapped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def parts(self, size: int) -> Iterator["Upload"]:
        for low in range(0, len(self.rows), size):
            yield Upload(self.applications[low : low + size], self.rows[low : low + size])


def listed(applications: list[Application]) -> Upload:
    return Upload(applications, list(range(1, len(applications) + 1)))


def read_json(data: bytes, columns: Columns) -> Upload:
    for option, value in columns:
        if value and option not in ("ignore", "category"):
            raise invalid([Fault(None, option, "maps a file's columns and does not apply to JSON")])
    upload = listed(bodies.parse(data, Applications).applications)
    for name in dict.fromkeys(columns.ignore):
        holders = [each for each in upload.applications if name in each.features]
        if not holders:
            raise invalid([Fault(None, "ignore", f"no application has the feature {shown(name)}")])
        for application in holders:
            del application.features[name]
    emptied = [row for row, each in enumerate(upload.applications, 1) if not each.features]
    if emptied:
        raise invalid([Fault(row, "features", "are all ignored") for row in emptied])
    upload.ignored, upload.categories = columns.ignore, columns.category
    return upload
