"""The tables as they are today. Every change here needs a migration."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    cast,
    func,
    literal_column,
    text,
)

from service.core.fields import PADDING


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """A time that goes in and comes out in UTC, although SQLite keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and _in_utc(value)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and _in_utc(value)


def as_bound(connection: Connection, moment: datetime) -> object:
    """A time as the driver takes it."""
    convert = _bind_processor(connection.dialect)
    return convert(moment) if convert else moment


@lru_cache(16)
def _bind_processor(dialect: Dialect) -> Callable[[datetime], object] | None:
    return Moment().dialect_impl(dialect).bind_processor(dialect)


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _created_columns() -> list[Column]:
    return [
        Column("created_at", Moment, nullable=False, default=now),
        Column("created_by", Text, nullable=False),
    ]


_REFERRED = text("decision = 'refer'")
LargeId = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("sha256", Text, nullable=False, unique=True),
    Column("scopes", JSON, nullable=False),
    Column("created_at", Moment, nullable=False, default=now),
    Column("revoked_at", Moment),
    # Null where the owner is the key's name.
    Column("owner", Text),
)

sessions = Table(
    "sessions",
    metadata,
    # The hash of the browser's token.
    Column("sha256", Text, primary_key=True),
    Column("key_name", ForeignKey("api_keys.name")),
    Column("ends_at", Moment, nullable=False),
    # In place of a key, for somebody who signed in through the identity provider.
    Column("person", Text),
    Column("scopes", JSON(none_as_null=True)),
)

# The public keys that an identity provider last published, for a start while it is down.
signing_keys = Table(
    "signing_keys",
    metadata,
    Column("issuer", Text, primary_key=True),
    Column("key_set", JSON, nullable=False),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # The sequence number of the last published import.
    Column("head", Integer, nullable=False),
    *_created_columns(),
    sqlite_autoincrement=True,
)

imports = Table(
    "imports",
    metadata,
    Column("id", Integer, primary_key=True),
    # staging, then published or discarded. Publishing sets `dataset_id` to `summary`.
    Column("status", Text, nullable=False, index=True),
    Column("rows", Integer, nullable=False),
    Column("touched_at", Moment, nullable=False, default=now),
    *_created_columns(),
    Column("dataset_id", ForeignKey("datasets.id")),
    Column("sequence", Integer),
    Column("replaced", Integer),
    Column("summary", JSON),
    # Of the values in its applications' `features`. Null in the imports of earlier releases.
    Column("feature_names", JSON(none_as_null=True)),
    UniqueConstraint("dataset_id", "sequence"),
    sqlite_autoincrement=True,
)

# An erased application or decision keeps its row, under a random id that starts with this.
ERASED = "erased-"

# What erasures took from the counts in a data set's summaries. See `erased_counts`.
erased_counts = Table(
    "erased_counts",
    metadata,
    Column("id", Integer, primary_key=True),
    # No foreign key: the audit log covers these rows, so they outlive the data set.
    Column("dataset_id", Integer, nullable=False, index=True),
    Column("sequence", Integer, nullable=False),
    Column("good", Integer, nullable=False),
    Column("bad", Integer, nullable=False),
    Column("unknown", Integer, nullable=False),
    Column("not_taken_up", Integer, nullable=False),
    Column("with_outcome_at", Integer, nullable=False),
    Column("present", JSON, nullable=False),
)

# Revisions: of the rows with one application_id, the latest import's counts.
applications = Table(
    "applications",
    metadata,
    Column("import_id", ForeignKey("imports.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("application_id", Text, nullable=False, index=True),
    # An object, or only its values. See `compact_features`.
    Column("features", JSON, nullable=False),
    Column("outcome", Text),
    Column("costs", JSON(none_as_null=True)),
    Column("applied_at", Text),
    Column("realised_profit", Double),
    Column("outcome_at", Text),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False, default=0.0),
    Column("model", Text, nullable=False),
    # Null for a job that reads no data set.
    Column("dataset", Text),
    Column("snapshot", Integer),
    Column("request", JSON, nullable=False),
    # Each claim raises `attempts`, so its value identifies the lease's holder.
    Column("attempts", Integer, nullable=False, default=0),
    Column("takeovers", Integer, nullable=False, default=0),
    Column("lease_ends_at", Moment),
    Column("version", Integer),
    Column("error", Text),
    *_created_columns(),
    Column("ended_at", Moment),
    Column("kind", Text, nullable=False, server_default="training"),
    Column("result", JSON(none_as_null=True)),
    # Those of the `error`, or of the new version's going live.
    Column("notices", JSON, nullable=False, server_default="[]"),
    Column("blockers", JSON, nullable=False, server_default="[]"),
)

# What a job made that is too large for its row: a training's test scores, or a back-test's swaps.
job_files = Table(
    "job_files",
    metadata,
    Column("job_id", ForeignKey("jobs.job_id"), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("last_version", Integer, nullable=False),
    Column("active_version", Integer),
    # As in the model's latest row of `challenges`, so that /predict reads one row.
    Column("challenger_version", Integer),
    Column("challenger_share", Double),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", ForeignKey("models.name"), nullable=False),
    Column("version", Integer, nullable=False),
    Column("dataset_id", ForeignKey("datasets.id"), nullable=False, index=True),
    *_created_columns(),
    Column("metrics", JSON, nullable=False),
    Column("record", JSON, nullable=False),
    Column("artefact_sha256", Text, nullable=False),
    # Empty once the version is retired.
    Column("artefact", LargeBinary, nullable=False),
    # Hashes of the ids that were erased from its training rows, until it is retired.
    Column("erased_ids", JSON(none_as_null=True)),
    UniqueConstraint("model", "version"),
)

activations = Table(
    "activations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", ForeignKey("models.name"), nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("previous_version", Integer),
    Column("reason", Text),
    Column("activated_at", Moment, nullable=False, default=now),
    Column("activated_by", Text, nullable=False),
)

# Append-only. A model's latest row is in force, and a share of 0 ends a challenge.
challenges = Table(
    "challenges",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", ForeignKey("models.name"), nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("share", Double, nullable=False),
    Column("reason", Text),
    *_created_columns(),
)

# What monitoring last worked out for each model. A row may be deleted at any time.
monitoring = Table(
    "monitoring",
    metadata,
    Column("model", ForeignKey("models.name"), primary_key=True),
    Column("checked_at", Moment, nullable=False),
    Column("alerts", JSON, nullable=False),
    Column("figures", JSON, nullable=False),
)

# The alerts that the audit log already has. Unlike `monitoring`, this outlasts an erasure.
raised_alerts = Table(
    "raised_alerts",
    metadata,
    Column("model", ForeignKey("models.name"), primary_key=True),
    # Of the alert's kind and subject.
    Column("sha256", Text, primary_key=True),
    Column("absent_since", Moment),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", LargeId, primary_key=True),
    Column("decision_id", Text, nullable=False, unique=True),
    # No foreign key: on PostgreSQL every decision would then lock the same version's row.
    Column("model", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("application_id", Text, nullable=False, index=True),
    Column("decision", Text, nullable=False),
    Column("probability_bad", Double, nullable=False),
    Column("score", Double, nullable=False),
    Column("expected_cost", Double, nullable=False),
    *_created_columns(),
    Column("application", JSON, nullable=False),
    # The decision as it was answered. Early rows lack the fields that have columns.
    Column("reply", JSON, nullable=False),
    # Null where no key asked, or its name is `created_by`.
    Column("key_name", Text),
    Index(None, "model", "id"),
    Index(None, "created_at"),
    Index("ix_decisions_referred", "id", sqlite_where=_REFERRED, postgresql_where=_REFERRED),
)

# No application that was decided can be without features.
ERASED_APPLICATION: dict[str, Any] = {"features": {}}
IS_ERASED_DECISION = cast(decisions.c.application, Text) == json.dumps(ERASED_APPLICATION)


def trimmed_id(table: Table) -> ColumnElement[str]:
    # A literal, since a query with a parameter would not match the index.
    return func.trim(table.c.application_id, literal_column(f"'{PADDING}'"))


def has_padded_id(table: Table) -> ColumnElement[bool]:
    """Earlier releases stored an id from JSON with its padding. An index holds only these rows."""
    return table.c.application_id != trimmed_id(table)


def _index_padded_ids(table: Table) -> None:
    is_padded = has_padded_id(table)
    name = f"ix_{table.name}_padded_id"
    Index(name, trimmed_id(table), sqlite_where=is_padded, postgresql_where=is_padded)


_index_padded_ids(applications)
_index_padded_ids(decisions)

# Of the reviews of a decision, and of the outcomes of a loan, the latest row counts.
reviews = Table(
    "reviews",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("decision_id", ForeignKey("decisions.decision_id"), nullable=False, index=True),
    *_created_columns(),
    Column("decision", Text, nullable=False),
    Column("note", Text),
    Column("reasons", JSON(none_as_null=True)),
)

# The referral that each reviewer has taken. Others are not offered it until the claim ends.
referral_claims = Table(
    "referral_claims",
    metadata,
    Column("claimed_by", Text, primary_key=True),
    Column("decision_id", Text, nullable=False),
    Column("ends_at", Moment, nullable=False),
)

# The referrals that each reviewer has passed over. Until a skip ends, they are offered those last.
referral_skips = Table(
    "referral_skips",
    metadata,
    Column("skipped_by", Text, primary_key=True),
    Column("decision_id", Text, primary_key=True),
    Column("ends_at", Moment, nullable=False),
)

# The `outcome` of a row that takes a report back.
WITHDRAWN = "withdrawn"
outcomes = Table(
    "outcomes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("decision_id", ForeignKey("decisions.decision_id"), nullable=False, index=True),
    *_created_columns(),
    Column("model", Text, nullable=False),
    Column("application_id", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("realised_profit", Double),
    Column("outcome_at", Text),
    Index(None, "model", "application_id"),
)

audit_events = Table(
    "audit_events",
    metadata,
    Column("id", LargeId, primary_key=True, autoincrement=False),
    # Text, so that it is hashed exactly as it is shown.
    Column("created_at", Text, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("details", JSON, nullable=False),
    Column("hash", Text, nullable=False),
    Index(None, "action", "id"),
)

# How far the audit log was posted to the webhook. It has one row, once a URL has been set.
webhook_cursor = Table(
    "webhook_cursor",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("sent_through", BigInteger, nullable=False),
    Column("leased_by", Text),
    Column("lease_ends_at", Moment),
    # The failed posts of all events, and those of the next one.
    Column("failures", BigInteger, nullable=False, default=0),
    Column("attempts", Integer, nullable=False, default=0),
    Column("last_failure", Text),
    Column("retry_at", Moment),
)

# What an event's `covers` point to. See `row_digests`.
digest_lists = Table(
    "digest_lists",
    metadata,
    Column("id", LargeId, primary_key=True),
    Column("view_name", Text, nullable=False),
    Column("first_id", BigInteger, nullable=False),
    Column("last_id", BigInteger, nullable=False),
    Column("part", Integer, nullable=False),
    Column("digests", LargeBinary, nullable=False),
    Column("salts", LargeBinary, nullable=False),
    Index(None, "view_name", "first_id", "part"),
    sqlite_autoincrement=True,
)

# First replies to requests with an Idempotency-Key. An erasure empties the reply and its request.
replies = Table(
    "replies",
    metadata,
    Column("id", LargeId, primary_key=True),
    # The hash of the caller, the route and the key.
    Column("key_sha256", Text, nullable=False, unique=True),
    Column("request_sha256", Text, nullable=False),
    Column("reply", Text, nullable=False),
    Column("created_at", Moment, nullable=False, default=now, index=True),
)
