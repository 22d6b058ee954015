"""Sealing and verifying in a child process. In the server's own, they would slow decisions."""

from service.audit.schemas import Verification
from service.audit.sealing import seal
from service.audit.verification import verify
from service.db.engine import Database


def seal_in_child(database: Database, _: bytes) -> None:
    seal(database)


def verify_in_child(kept_head: str | None, database: Database, _: bytes) -> Verification:
    return verify(database, kept_head)
