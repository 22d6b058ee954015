"""Sealing and verifying in a child process. In the server's own, they would slow decisions."""

from service.platform.audit.schemas import Verification
from service.platform.audit.sealing import seal
from service.platform.audit.verification import verify
from service.platform.db.engine import Database


def seal_in_child(database: Database, _: bytes) -> None:
    seal(database)


def verify_in_child(kept_head: str | None, database: Database, _: bytes) -> Verification:
    return verify(database, kept_head)
