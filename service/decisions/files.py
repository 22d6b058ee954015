"""Deciding all the applications of a file."""

from collections.abc import Collection, Iterator
from typing import Any

from service.core.application import Application
from service.core.errors import LISTED_FAULTS, Fault, invalid
from service.core.iteration import Progress
from service.core.notices import notice
from service.data.reading.batches import Batch, read_file
from service.data.reading.frames import as_record, to_stored
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.decisions.engine import decide
from service.decisions.inputs import read_inputs
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.decisions.schemas import Prediction
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.models.serving import find_serving
from service.platform.context import Context

DECISIONS_PER_COMMIT = 1000


class FileDecider:
    """Decides a file with one version and its challenger, which are fixed before it is read."""

    def __init__(
        self, context: Context, model: str, version: int | None, dry_run: bool = False
    ) -> None:
        self.context = context
        self.registry = Registry(context.database)
        self.dry_run = dry_run
        governed = context.settings.governed
        with context.database.read() as connection:
            self.serving = find_serving(connection, model, version, dry_run, governed)
        # The live version is last, so that its rules prevail in reading the file.
        self.artefacts = list(reversed(self.registry.load_all(self.serving).values()))

    def read(self, data: bytes, options: UploadOptions, progress: Progress) -> Batch:
        """Read by the version's input rules. Raises unless every row can be decided."""
        artefacts = self.artefacts
        rules = {name: rule for artefact in artefacts for name, rule in artefact.rules.items()}
        read = {name for artefact in artefacts for name in artefact.read_names}
        unused = {name for artefact in artefacts for name in artefact.unused} - read
        known = Summary(
            rules=rules, ignored=sorted(unused - rules.keys()), mapped=artefacts[-1].mapped
        )
        batch = read_file(data, options, known, progress, unused)
        if batch.form:
            _check_header(artefacts, batch.summary.types, batch.form.header_row)
        faults: list[Fault] = []
        for applications, rows in _parts(batch, "Checking features", progress):
            faults += self._faults(applications, rows)
            if len(faults) >= LISTED_FAULTS:
                break
        if faults:
            raise invalid(faults)
        return batch

    def decide(self, batch: Batch, progress: Progress) -> Iterator[Prediction]:
        """Each part is stored before it is yielded."""
        caller = self.context.caller
        for applications, rows in _parts(batch, "Deciding", progress):
            request = PredictRequest(
                self.serving.model,
                None,
                applications,
                caller,
                rows=rows,
                dry_run=self.dry_run,
                serving=self.serving,
            )
            yield predict(self.context, self.registry, request)

    def _faults(self, sent: list[dict[str, Any]], rows: list[int]) -> list[Fault]:
        """A row without an id may fall to either version, so both check every row."""
        known = {name for artefact in self.artefacts for name in artefact.known_names}
        found: list[Fault] = []
        for artefact in self.artefacts:
            read = read_inputs(artefact, sent, also_known=known)
            faults = read.faults
            if artefact.overlay.adjust:  # which may need the estimated costs
                faults = read.faults_with(decide(artefact, read.inputs))
            found += [fault._replace(row=rows[fault.row or 0]) for fault in faults]
        return sorted(dict.fromkeys(found), key=lambda fault: fault.row or 0)


def _parts(
    batch: Batch, stage: str, progress: Progress
) -> Iterator[tuple[list[dict[str, Any]], list[int]]]:
    """The applications of each commit, and their rows in the file."""
    for low in range(0, len(batch.frame), DECISIONS_PER_COMMIT):
        part = batch.frame.slice(low, DECISIONS_PER_COMMIT)
        records = map(as_record, to_stored(part).iter_rows())
        applications = [Application.from_stored(record).to_stored() for record in records]
        yield applications, part["row"].to_list()
        progress(stage, low + len(part), len(batch.frame))


def _check_header(artefacts: list[Artefact], columns: Collection[str], row: int | None) -> None:
    """Name an absent or unknown column once, and not for every row."""
    needed = (name for artefact in artefacts for name in artefact.always_needed)
    absent = [name for name in dict.fromkeys(needed) if name not in columns]
    known = {name for artefact in artefacts for name in artefact.known_names}
    unknown = [name for name in columns if name not in known]
    faults = [Fault(row, name, notice("required.column")) for name in absent]
    faults += [Fault(row, name, notice("unknown_feature.column")) for name in unknown]
    if faults:
        raise invalid(faults)
