"""Starting the audit log of a database that was written without one."""

from sqlalchemy import Connection

from service.audit.chain import SERVICE, record
from service.audit.covers import VIEWS, cover


def adopt_history(connection: Connection) -> None:
    """Vouch for the rows as they are now. Decisions are left to be sealed as usual."""
    covers = [
        cover(connection, view, key)
        for view in ("keys", "revocations", "imports", "versions", "activations")
        for key in connection.scalars(VIEWS[view]).all()
    ]
    imports = [each["first"] for each in covers if each["view"] == "imports"]
    covers += [cover(connection, "applications", key) for key in imports]
    record(connection, "history.adopted", SERVICE, covers=covers)
