"""Retiring a version: its artefact goes, and its record stays."""

from sqlalchemy import Connection, delete, select

from cssvm.scoring import kind_of
from service.core.errors import Conflict
from service.data.application_ids import naming_nobody
from service.models.versions import SUMMARIES, check_version, find_model, is_retired
from service.platform.audit.chain import lock_chain
from service.platform.audit.edits import RETIRED, Edit, Renewer, apply_edits
from service.platform.context import Context
from service.platform.db.tables import monitoring, versions
from service.platform.db.vacuum import vacuum
from service.privacy.erasure import needing_privileges
from service.privacy.schemas import Retirement, VersionName


def retire(context: Context, name: str, number: int, reason: str | None) -> Retirement:
    """Retiring it again changes nothing."""
    database = context.database
    caller = context.caller
    with needing_privileges():
        with database.read() as connection:
            _check_is_idle(connection, name, number)
            row = connection.scalars(select(versions.c.id).filter_by(model=name, version=number))
            edits = [Edit("versions", row.one(), {"artefact": b"", "erased_ids": None})]
        Renewer(database, caller).renew(edits)
        with database.write() as connection:
            _check_is_idle(connection, name, number, lock=True)
            lock_chain(connection)
            if not is_retired(connection, name, number):
                reason = naming_nobody(connection, reason)
                details = {"model": name, "version": number, "reason": reason}
                apply_edits(connection, edits, RETIRED, caller, details)
                # Its drift was worked out from the artefact.
                connection.execute(delete(monitoring).filter_by(model=name))
    vacuum(database)
    return Retirement(model=name, version=number)


def versions_to_retire(connection: Connection) -> list[VersionName]:
    """The kernel SVMs that were trained on loans which have since been erased."""
    kernel = versions.c.record["parameters", "chosen", "kernel"].as_string()
    rows = connection.execute(SUMMARIES.add_columns(versions.c.model, kernel.label("kernel")))
    return sorted(
        VersionName(model=version.model, version=version.version)
        for version in rows
        if version.erased_rows and not version.retired
        if kind_of(version.kernel).holds_training_rows
    )


def _check_is_idle(connection: Connection, name: str, number: int, lock: bool = False) -> None:
    model = find_model(connection, name, lock)
    check_version(model, number)
    if number == model.active_version:
        raise Conflict(f"Version {number} is live. Train and activate another, then retire it.")
    if number == model.challenger_version:
        raise Conflict(f"Version {number} is the challenger. End the challenge, then retire it.")
