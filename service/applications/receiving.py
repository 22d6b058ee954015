"""Taking an upload from its bytes to a data set, or to a preview."""

import multiprocessing
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from service.applications.datasets import contents
from service.applications.files import read_file
from service.applications.imports import checked_batch, import_upload
from service.applications.replacements import replaced_by, reply_to
from service.applications.replies import ColumnReading, Preview, Stored
from service.applications.schemas import UploadOptions
from service.applications.snapshots import find_snapshot
from service.applications.uploads import Upload, read_json
from service.background import become_child
from service.database import Database
from service.errors import TooLarge
from service.idempotency import Once
from service.progress import Progress, quiet

# A larger upload is read in a process of its own. In the server's, decisions would queue behind it
# for the interpreter, and its memory would not be given back.
MAX_BYTES_IN_PROCESS = 2 * 2**20
_children = threading.Semaphore(2)


@dataclass(frozen=True)
class Sent:
    dataset: str
    data: bytes
    options: UploadOptions
    caller: str
    is_json: bool = False


def receive(database: Database, sent: Sent, once: Once | None = None) -> Stored:
    """For a server, which must go on answering."""
    if len(sent.data) <= MAX_BYTES_IN_PROCESS:
        return take(database, sent, once)
    url = database.url.render_as_string(hide_password=False)
    spawn = multiprocessing.get_context("spawn")
    with _children, ProcessPoolExecutor(1, spawn, become_child) as pool:
        try:
            return pool.submit(_take_at, url, sent, once).result()
        except BrokenExecutor:
            raise TooLarge(
                "The process that read the upload was killed, most likely for lack of memory; "
                "send it in parts."
            ) from None


def take(
    database: Database, sent: Sent, once: Once | None = None, progress: Progress = quiet
) -> Stored:
    """A dry run gives a Preview."""
    if sent.is_json:
        upload = read_json(sent.data, sent.options)
    else:
        with database.read() as connection:
            before = find_snapshot(connection, sent.dataset)
        known = before.summary if before else None
        upload = read_file(sent.data, sent.options, known=known, progress=progress)
    if sent.options.dry_run:
        return _preview(database, sent.dataset, upload, progress)
    return import_upload(database, sent.dataset, upload, sent.caller, once, progress)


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


def _take_at(url: str, sent: Sent, once: Once | None) -> Stored:
    with closing(Database(url)) as database:
        return take(database, sent, once)
