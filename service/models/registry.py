"""Loading versions to score with."""

import hashlib
import threading
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import select

from service.db.engine import Database
from service.db.tables import imports, versions
from service.domain.errors import Unavailable
from service.domain.input_rules import InputRule
from service.ingest.summary import Summary
from service.models.artefacts import Artefact
from service.models.manifest import unpack
from service.models.serving import find_serving

CACHED_VERSIONS = 16


class Registry:
    """Versions never change, so they are cached. Which one is live is read every time."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._loading = threading.Lock()
        self._recent_versions = lru_cache(CACHED_VERSIONS)(self._load_in_turn)
        self._last_loaded = lru_cache(1)(self._load)

    def get(self, name: str, number: int | None) -> tuple[int, Artefact]:
        """The version asked for, or else the live one."""
        with self._database.read() as connection:
            number = find_serving(connection, name, number).version
        return number, self.load(name, number)

    def load(self, name: str, number: int) -> Artefact:
        """The caller must have checked that the version exists."""
        return self._recent_versions(name, number)

    def _load_in_turn(self, name: str, number: int) -> Artefact:
        # After an activation many requests miss the cache together; they share one load.
        with self._loading:
            return self._last_loaded(name, number)

    def _load(self, name: str, number: int) -> Artefact:
        query = select(versions.c.artefact, versions.c.artefact_sha256)
        with self._database.read() as connection:
            data, sha256 = connection.execute(
                query.where(versions.c.model == name, versions.c.version == number)
            ).one()
        if hashlib.sha256(data).hexdigest() != sha256:
            raise Unavailable(
                f"Version {number} of {name!r} does not match its hash; restore a backup."
            )
        artefact = unpack(data)
        return replace(
            artefact, input_rules=artefact.input_rules or self._training_rules(name, number)
        )

    def _training_rules(self, name: str, number: int) -> dict[str, InputRule]:
        """For an artefact from before they held their rules."""
        trained_on = (imports.c.dataset_id == versions.c.dataset_id) & (
            imports.c.sequence == versions.c.record["data", "snapshot"].as_integer()
        )
        query = select(imports.c.summary).join_from(versions, imports, trained_on)
        with self._database.read() as connection:
            its_own = query.where(versions.c.model == name, versions.c.version == number)
            return Summary.from_stored(connection.execute(its_own).scalar_one()).rules
