"""Taking an upload from its bytes to a data set, or to a preview."""

import multiprocessing
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from service.datasets.catalog import contents
from service.datasets.imports import checked_batch, import_upload
from service.datasets.replacements import replaced_by, reply_to
from service.datasets.schemas import Preview, Stored
from service.datasets.snapshots import find_snapshot
from service.db.engine import Database
from service.db.idempotency import IdempotencyKey
from service.domain.errors import TooLarge
from service.domain.progress import Progress, no_progress
from service.ingest.descriptions import ColumnReading
from service.ingest.files import read_file
from service.ingest.options import UploadOptions
from service.ingest.uploads import Upload, read_json
from service.operations.background import init_child_process

# A larger upload is read in a child process. In the server's process it would hold the GIL against
# decisions, and its memory would not be given back.
MAX_BYTES_IN_PROCESS = 2 * 2**20
_children = threading.Semaphore(2)


@dataclass(frozen=True)
class UploadRequest:
    dataset: str
    data: bytes
    options: UploadOptions
    caller: str
    is_json: bool = False


def process_upload_in_server(
    database: Database, request: UploadRequest, idempotency_key: IdempotencyKey | None = None
) -> Stored:
    """`process_upload`, in a child process if the upload is large."""
    if len(request.data) <= MAX_BYTES_IN_PROCESS:
        return process_upload(database, request, idempotency_key)
    url = database.url.render_as_string(hide_password=False)
    spawn = multiprocessing.get_context("spawn")
    with _children, ProcessPoolExecutor(1, spawn, init_child_process) as pool:
        try:
            return pool.submit(_process_in_child, url, request, idempotency_key).result()
        except BrokenExecutor:
            raise TooLarge(
                "The process that read the upload was killed, most likely for lack of memory; "
                "send it in parts."
            ) from None


def process_upload(
    database: Database,
    request: UploadRequest,
    idempotency_key: IdempotencyKey | None = None,
    progress: Progress = no_progress,
) -> Stored:
    """The import flow: read the bytes, then type, stage and publish the rows.

    A dry run stops before staging, and returns a `Preview`.
    """
    if request.is_json:
        upload = read_json(request.data, request.options)
    else:
        with database.read() as connection:
            before = find_snapshot(connection, request.dataset)
        known = before.summary if before else None
        upload = read_file(request.data, request.options, known=known, progress=progress)
    if request.options.dry_run:
        return _preview(database, request.dataset, upload, progress)
    return import_upload(
        database, request.dataset, upload, request.caller, idempotency_key, progress
    )


def _preview(database: Database, name: str, upload: Upload, progress: Progress) -> Preview:
    """All that `import_upload` does, short of storing."""
    batch = checked_batch(database, name, upload, progress)
    with database.read() as connection:
        replaced = replaced_by(connection, find_snapshot(connection, name), batch.outcomes)
    reply, held = reply_to(batch, replaced), contents(batch.summary)
    return Preview(
        stored=0,
        replaced=reply.replaced,
        warnings=reply.warnings,
        **held,
        file=upload.form,
        columns=upload.readings
        or [ColumnReading(role="feature", **dict(each)) for each in held["features"]],
    )


def _process_in_child(
    url: str, request: UploadRequest, idempotency_key: IdempotencyKey | None
) -> Stored:
    with closing(Database(url)) as database:
        return process_upload(database, request, idempotency_key)
