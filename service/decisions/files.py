"""Deciding all the applications of a file."""

from collections.abc import Iterator

from service.datasets.snapshots import get_snapshot
from service.db.engine import Database
from service.decisions.inputs import UNKNOWN_FEATURE, read_inputs
from service.decisions.predict import PredictRequest, predict
from service.decisions.schemas import Prediction
from service.domain.errors import LISTED_FAULTS, Fault, InvalidInput, invalid
from service.domain.progress import Progress
from service.ingest.files import read_file
from service.ingest.options import Columns
from service.ingest.uploads import Upload
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.models.versions import get_version

DECISIONS_PER_COMMIT = 1000


class FileDecider:
    """Decides a file with one version, which is fixed before the file is read."""

    def __init__(self, database: Database, model: str, version: int | None) -> None:
        self.database, self.model, self.registry = database, model, Registry(database)
        self.version, self.artefact = self.registry.get(model, version)

    def read(self, data: bytes, columns: Columns, progress: Progress) -> Upload:
        """Read by the training data's types and units. Raises unless every row can be decided."""
        with self.database.read() as connection:
            origin = get_version(connection, self.model, self.version).data
            known = get_snapshot(connection, origin["dataset"], origin["snapshot"]).summary
        artefact = self.artefact
        used = artefact.scorer.encoder.types.keys() | artefact.formula_inputs.keys()
        unused = {each for each in (*known.types, *known.ignored) if each not in used}
        upload = read_file(data, columns, artefact.mapped, known, unused, progress)
        if upload.form:
            _check_header(artefact, upload, upload.form.header_row)
        faults: list[Fault] = []
        for number, part in enumerate(upload.parts(DECISIONS_PER_COMMIT)):
            progress("Checking features", number * DECISIONS_PER_COMMIT, len(upload.rows))
            try:
                read_inputs(artefact, part)
            except InvalidInput as error:
                faults += error.faults
                if len(faults) >= LISTED_FAULTS:
                    break
        if faults:
            raise invalid(faults)
        return upload

    def decide(self, upload: Upload, caller: str, progress: Progress) -> Iterator[Prediction]:
        """Each part is stored before it is yielded."""
        done = 0
        for part in upload.parts(DECISIONS_PER_COMMIT):
            request = PredictRequest(self.model, self.version, part, caller)
            yield predict(self.database, self.registry, request)
            done += len(part.rows)
            progress("Deciding", done, len(upload.rows))


def _check_header(artefact: Artefact, upload: Upload, row: int | None) -> None:
    """Name an absent or unknown column once, and not for every row."""
    needed = artefact.scorer.encoder.types
    absent = [name for name in needed if name not in upload.types]
    unknown = [name for name in upload.types if name not in needed and name not in artefact.unused]
    faults = [Fault(row, name, "is required; add the column, empty if need be") for name in absent]
    faults += [
        Fault(row, name, f"{UNKNOWN_FEATURE}, or name it with the option ignore")
        for name in unknown
    ]
    if faults:
        raise invalid(faults)
