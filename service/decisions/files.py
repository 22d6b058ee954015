"""Deciding all the applications of a file."""

from collections.abc import Collection, Iterator

from service.db.engine import Database
from service.decisions.inputs import UNKNOWN_FEATURE, read_inputs
from service.decisions.predict import PredictRequest, predict
from service.decisions.schemas import Prediction
from service.domain.application import Application
from service.domain.errors import LISTED_FAULTS, Fault, InvalidInput, invalid
from service.domain.progress import Progress
from service.ingest.batches import Batch, read_file
from service.ingest.frames import as_record, to_stored
from service.ingest.options import UploadOptions
from service.ingest.summary import Summary
from service.models.artefacts import Artefact
from service.models.registry import Registry

DECISIONS_PER_COMMIT = 1000


class FileDecider:
    """Decides a file with one version, which is fixed before the file is read."""

    def __init__(self, database: Database, model: str, version: int | None) -> None:
        self.database, self.model, self.registry = database, model, Registry(database)
        self.version, self.artefact = self.registry.get(model, version)

    def read(self, data: bytes, options: UploadOptions, progress: Progress) -> Batch:
        """Read by the version's input rules. Raises unless every row can be decided."""
        artefact = self.artefact
        ignored = [name for name in artefact.unused if name not in artefact.rules]
        known = Summary(rules=artefact.rules, ignored=ignored, mapped=artefact.mapped)
        unused = {*artefact.unused} - artefact.formula_inputs.keys()
        batch = read_file(data, options, known, progress, unused)
        if batch.form:
            _check_header(artefact, batch.summary.types, batch.form.header_row)
        faults: list[Fault] = []
        for applications, rows in _parts(batch, "Checking features", progress):
            try:
                read_inputs(artefact, applications, rows)
            except InvalidInput as error:
                faults += error.faults
                if len(faults) >= LISTED_FAULTS:
                    break
        if faults:
            raise invalid(faults)
        return batch

    def decide(self, batch: Batch, caller: str, progress: Progress) -> Iterator[Prediction]:
        """Each part is stored before it is yielded."""
        for applications, rows in _parts(batch, "Deciding", progress):
            request = PredictRequest(self.model, self.version, applications, caller, rows=rows)
            yield predict(self.database, self.registry, request)


def _parts(
    batch: Batch, stage: str, progress: Progress
) -> Iterator[tuple[list[Application], list[int]]]:
    """The applications of each commit, and their rows in the file."""
    for low in range(0, len(batch.frame), DECISIONS_PER_COMMIT):
        part = batch.frame.slice(low, DECISIONS_PER_COMMIT)
        records = map(as_record, to_stored(part).iter_rows())
        yield list(map(Application.from_stored, records)), part["row"].to_list()
        progress(stage, low + len(part), len(batch.frame))


def _check_header(artefact: Artefact, columns: Collection[str], row: int | None) -> None:
    """Name an absent or unknown column once, and not for every row."""
    needed = artefact.scorer.encoder.types
    absent = [name for name in artefact.required if name not in columns]
    unknown = [name for name in columns if name not in needed and name not in artefact.unused]
    faults = [Fault(row, name, "is required; add the column, empty if need be") for name in absent]
    faults += [
        Fault(row, name, f"{UNKNOWN_FEATURE}, or name it with the option ignore")
        for name in unknown
    ]
    if faults:
        raise invalid(faults)
