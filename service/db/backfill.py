"""Starting the audit log of a database that was written without one."""

from sqlalchemy import Connection

from service.db.audit_chain import SERVICE, append_event
from service.db.row_digests import VIEWS, digest_rows


def backfill_audit_log(connection: Connection) -> None:
    """Append one event with digests of all existing rows. Decisions are sealed later, as usual."""
    covers = [
        digest_rows(connection, view, key)
        for view in ("keys", "revocations", "imports", "versions", "activations")
        for key in connection.scalars(VIEWS[view]).all()
    ]
    imports = [each["first"] for each in covers if each["view"] == "imports"]
    covers += [digest_rows(connection, "applications", key) for key in imports]
    append_event(connection, "history.adopted", SERVICE, covers=covers)
