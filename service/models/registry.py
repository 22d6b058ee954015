"""Loading versions to score with."""

import hashlib
import threading
from collections import OrderedDict
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

from sqlalchemy import select

from service.core.errors import Unavailable
from service.core.input_rules import InputRule
from service.data.reading.summary import Summary
from service.models.artefacts import Artefact
from service.models.manifest import unpack
from service.models.serving import find_serving
from service.models.versions import IS_RETIRED, TRAINED_ON, retired_error
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.tables import imports, versions
from service.platform.processes.background import in_background

CACHED_BYTES = 500 * 2**20
# With the arrays for scoring and explaining, a version takes about this many times its files.
IN_MEMORY = 5
POLL_SECONDS = 1


class Registry:
    """Artefacts never change, so they are cached. Which one is live is read every time."""

    def __init__(self, database: Database) -> None:
        self._database, self._loading = database, threading.Lock()
        # Each with its size. The one that was used longest ago is first.
        self._cached = OrderedDict[tuple[str, int], tuple[Artefact, int]]()

    def get(self, name: str, number: int | None) -> tuple[int, Artefact]:
        """The version asked for, or else the live one."""
        with self._database.read() as connection:
            number = find_serving(connection, name, number, dry_run=True).version
        return number, self.load(name, number)

    def load(self, name: str, number: int) -> Artefact:
        """The caller must have checked that the version exists."""
        with suppress(KeyError):
            self._cached.move_to_end((name, number))
            return self._cached[name, number][0]
        # After an activation many requests miss the cache together; they share one load.
        with self._loading:
            found = self._cached.get((name, number)) or self._load(name, number)
            self._cached[name, number] = found
            while (
                len(self._cached) > 1
                and sum(size for _, size in list(self._cached.values())) > CACHED_BYTES
            ):
                self._cached.popitem(last=False)
            return found[0]

    def evicting_retired(self) -> AbstractContextManager[None]:
        """For a process that lives long. Another one may retire a version that this one holds."""

        def repeat(stop: threading.Event) -> None:
            while not stop.wait(POLL_SECONDS):
                with suppress(*OUTAGE_ERRORS):
                    self._evict_retired()

        return in_background("retired versions", repeat)

    def _evict_retired(self) -> None:
        if not self._cached:
            return
        with self._database.read() as connection:
            retired = connection.execute(select(*versions.c["model", "version"]).where(IS_RETIRED))
            for name, number in retired.all():
                self._cached.pop((name, number), None)

    def _load(self, name: str, number: int) -> tuple[Artefact, int]:
        query = select(versions.c.artefact, versions.c.artefact_sha256)
        with self._database.read() as connection:
            data, sha256 = connection.execute(
                query.where(versions.c.model == name, versions.c.version == number)
            ).one()
        if not data:
            raise retired_error(name, number)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise Unavailable(
                f"Version {number} of {name!r} does not match its hash; restore a backup."
            )
        artefact = unpack(data)
        rules = artefact.input_rules or self.training_rules(name, number)
        size = sum(each.file_size for each in ZipFile(BytesIO(data)).infolist())
        return replace(artefact, input_rules=rules), IN_MEMORY * size

    def training_rules(self, name: str, number: int) -> dict[str, InputRule]:
        """For a retired version, and for an artefact from before they held their rules."""
        query = select(imports.c.summary).join_from(versions, imports, TRAINED_ON)
        with self._database.read() as connection:
            its_own = query.where(versions.c.model == name, versions.c.version == number)
            return Summary.from_stored(connection.execute(its_own).scalar_one()).rules
