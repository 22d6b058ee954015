"""Loading versions to score with."""

import hashlib
import threading
from collections import OrderedDict
from contextlib import AbstractContextManager, suppress
from io import BytesIO
from typing import NamedTuple
from zipfile import ZipFile

from sqlalchemy import select

from service.core.errors import Unavailable
from service.core.input_rules import InputRule
from service.data.reading.summary import Summary
from service.models.artefacts import Artefact
from service.models.manifest import unpack
from service.models.serving import Serving, find_serving
from service.models.upgrade import with_input_rules
from service.models.versions import IS_RETIRED, TRAINED_ON, retired_error
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.tables import imports, versions
from service.platform.processes.background import in_background

CACHED_BYTES = 500 * 2**20
# With the arrays for scoring and explaining, a version takes about this many times its files.
IN_MEMORY = 5
POLL_SECONDS = 1


class _Loaded(NamedTuple):
    artefact: Artefact
    # An estimate of the bytes that it takes in memory.
    size: int


class Registry:
    """Artefacts never change, so they are cached. Which one is live is not."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._loading = threading.Lock()
        # An LRU cache, by model and version. The one that was used longest ago is first.
        self._cached = OrderedDict[tuple[str, int], _Loaded]()

    def get(self, name: str, number: int | None) -> tuple[int, Artefact]:
        """The version asked for, or else the live one."""
        with self._database.read() as connection:
            number = find_serving(connection, name, number, dry_run=True).version
        return number, self.load(name, number)

    def load(self, name: str, number: int) -> Artefact:
        """The caller must have checked that the version exists."""
        key = name, number
        with suppress(KeyError):
            return self._from_cache(key)
        # After an activation many requests miss the cache together; they share one load.
        with self._loading:
            loaded = self._cached.get(key) or self._load(name, number)
            self._cached[key] = loaded
            while len(self._cached) > 1 and self._cached_bytes() > CACHED_BYTES:
                self._cached.popitem(last=False)
            return loaded.artefact

    def load_all(self, serving: Serving) -> dict[int, Artefact]:
        return {number: self.load(serving.model, number) for number in serving.versions}

    def all_if_loaded(self, serving: Serving) -> dict[int, Artefact] | None:
        """It never waits, so the event loop may call it."""
        with suppress(KeyError):
            return {
                number: self._from_cache((serving.model, number)) for number in serving.versions
            }
        return None

    def _from_cache(self, key: tuple[str, int]) -> Artefact:
        self._cached.move_to_end(key)
        return self._cached[key].artefact

    def _cached_bytes(self) -> int:
        # A copy, since other threads reorder the cache without the lock.
        return sum(loaded.size for loaded in list(self._cached.values()))

    def evicting_retired(self) -> AbstractContextManager[None]:
        """Poll in the background, and drop the versions that another process has retired."""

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

    def _load(self, name: str, number: int) -> _Loaded:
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
        artefact = with_input_rules(unpack(data), lambda: self.training_rules(name, number))
        unzipped_size = sum(file.file_size for file in ZipFile(BytesIO(data)).infolist())
        return _Loaded(artefact, IN_MEMORY * unzipped_size)

    def training_rules(self, name: str, number: int) -> dict[str, InputRule]:
        """The input rules of the snapshot that the version was trained on. They outlive it."""
        query = select(imports.c.summary).join_from(versions, imports, TRAINED_ON)
        with self._database.read() as connection:
            its_own = query.where(versions.c.model == name, versions.c.version == number)
            return Summary.from_stored(connection.execute(its_own).scalar_one()).rules
