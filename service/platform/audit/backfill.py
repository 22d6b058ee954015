"""Starting the audit log of a database that was written without one."""

from sqlalchemy import Connection, select

from service.core.callers import BACKGROUND
from service.platform.audit.chain import append_event
from service.platform.audit.row_digests import (
    cover_rows,
    digest_rows,
    parts_of_import,
    store_digests,
)
from service.platform.audit.views import VIEWS
from service.platform.db.tables import imports


def backfill_audit_log(connection: Connection) -> None:
    """Append one event with digests of all existing rows. Decisions are sealed later, as usual."""
    covers = [
        cover_rows(connection, view, key)
        for view in ("keys", "revocations", "imports", "versions", "activations")
        for key in connection.scalars(select(VIEWS[view].id).where(VIEWS[view].where)).all()
    ]
    published = select(imports.c.id, imports.c.rows).where(VIEWS["imports"].where)
    covers += [
        store_digests(connection, digest_rows(connection, span))
        for import_id, rows in connection.execute(published).all()
        for span in parts_of_import(import_id, rows)
    ]
    append_event(connection, "history.adopted", BACKGROUND, covers=covers)
