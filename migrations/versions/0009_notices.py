"""Notices, end dates, feature names, erased counts, padded ids, people, events and skips."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

PADDING = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
# A role that serves without owning the tables needs the new one at once.
GRANT_AS_ON_IMPORTS = """
    DO $$ DECLARE reader text; BEGIN
        FOR reader IN SELECT grantee::regrole FROM pg_class, aclexplode(relacl)
            WHERE oid = 'imports'::regclass AND privilege_type = 'SELECT' AND grantee <> 0
        LOOP EXECUTE 'GRANT SELECT ON erased_counts TO ' || reader; END LOOP;
    END $$
"""
GRANT_AS_ON = """
    DO $$ DECLARE held record; BEGIN
        FOR held IN SELECT grantee::regrole AS who, privilege_type AS what
            FROM pg_class, aclexplode(relacl) WHERE oid = '{existing}'::regclass AND grantee <> 0
        LOOP EXECUTE 'GRANT ' || held.what || ' ON {new} TO ' || held.who; END LOOP;
    END $$
"""


def upgrade() -> None:
    op.add_column("jobs", sa.Column("notices", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("jobs", sa.Column("blockers", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("versions", sa.Column("erased_ids", sa.JSON(none_as_null=True)))
    op.add_column("applications", sa.Column("outcome_at", sa.Text))
    op.add_column("imports", sa.Column("feature_names", sa.JSON(none_as_null=True)))
    op.add_column("outcomes", sa.Column("outcome_at", sa.Text))
    _create_erased_counts()
    _create_event_tables()
    _index_padded_ids("applications")
    _index_padded_ids("decisions")
    _add_people()
    _create_referral_skips()


def _grant_as_on(existing: str, new: str) -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(GRANT_AS_ON.format(existing=existing, new=new))


def _add_people() -> None:
    op.add_column("api_keys", sa.Column("owner", sa.Text))
    op.add_column("decisions", sa.Column("key_name", sa.Text))
    with op.batch_alter_table("sessions") as sessions:
        sessions.alter_column("key_name", nullable=True)
        sessions.add_column(sa.Column("person", sa.Text))
        sessions.add_column(sa.Column("scopes", sa.JSON(none_as_null=True)))
    op.create_table(
        "signing_keys",
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("key_set", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("issuer", name="pk_signing_keys"),
    )
    _grant_as_on("sessions", new="signing_keys")


def _create_referral_skips() -> None:
    op.create_table(
        "referral_skips",
        sa.Column("skipped_by", sa.Text, nullable=False),
        sa.Column("decision_id", sa.Text, nullable=False),
        sa.Column("ends_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("skipped_by", "decision_id", name="pk_referral_skips"),
    )
    _grant_as_on("referral_claims", new="referral_skips")


def _create_erased_counts() -> None:
    op.create_table(
        "erased_counts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("dataset_id", sa.Integer, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("good", sa.Integer, nullable=False),
        sa.Column("bad", sa.Integer, nullable=False),
        sa.Column("unknown", sa.Integer, nullable=False),
        sa.Column("not_taken_up", sa.Integer, nullable=False),
        sa.Column("with_outcome_at", sa.Integer, nullable=False),
        sa.Column("present", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_erased_counts"),
    )
    op.create_index("ix_erased_counts_dataset_id", "erased_counts", ["dataset_id"])
    if op.get_bind().dialect.name == "postgresql":
        op.execute(GRANT_AS_ON_IMPORTS)


def _create_event_tables() -> None:
    op.create_table(
        "webhook_cursor",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("sent_through", sa.BigInteger, nullable=False),
        sa.Column("leased_by", sa.Text),
        sa.Column("lease_ends_at", sa.DateTime(timezone=True)),
        sa.Column("failures", sa.BigInteger, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("last_failure", sa.Text),
        sa.Column("retry_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_webhook_cursor"),
    )
    op.create_table(
        "raised_alerts",
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("absent_since", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("model", "sha256", name="pk_raised_alerts"),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="fk_raised_alerts_model"),
    )
    _grant_as_on("monitoring", new="webhook_cursor, raised_alerts")


def _index_padded_ids(table: str) -> None:
    name = f"ix_{table}_padded_id"
    trimmed = f"trim(application_id, '{PADDING}')"
    op.execute(f"CREATE INDEX {name} ON {table} ({trimmed}) WHERE application_id != {trimmed}")
    if op.get_bind().dialect.name == "postgresql":
        # Or pg_stats would hold samples of these ids, which no erasure could remove.
        op.execute(f"ALTER INDEX {name} ALTER COLUMN 1 SET STATISTICS 0")
