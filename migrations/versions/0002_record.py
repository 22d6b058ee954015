"""The audit log, reviews, outcomes, and replies kept for retries."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)
LARGE_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def required(name: str, kind: type | sa.types.TypeEngine) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def of_a_decision(table: str) -> list[sa.schema.SchemaItem]:
    return [
        required("id", sa.Integer),
        required("decision_id", sa.Text),
        required("created_at", MOMENT),
        required("created_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.ForeignKeyConstraint(
            ["decision_id"], ["decisions.decision_id"], name=f"fk_{table}_decision_id"
        ),
        sa.Index(f"ix_{table}_decision_id", "decision_id"),
    ]


def upgrade() -> None:
    op.create_table(
        "audit_events",
        sa.Column("id", LARGE_ID, nullable=False, autoincrement=False),
        required("created_at", sa.Text),
        required("created_by", sa.Text),
        required("action", sa.Text),
        required("details", sa.JSON),
        required("hash", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_audit_events"),
        sa.Index("ix_audit_events_action_id", "action", "id"),
    )
    op.create_table(
        "reviews",
        *of_a_decision("reviews"),
        required("decision", sa.Text),
        sa.Column("note", sa.Text),
    )
    op.create_table(
        "outcomes",
        *of_a_decision("outcomes"),
        required("model", sa.Text),
        required("application_id", sa.Text),
        required("outcome", sa.Text),
        sa.Column("realised_profit", sa.Double),
        sa.Index("ix_outcomes_model_application_id", "model", "application_id"),
    )
    op.create_table(
        "replies",
        required("id", LARGE_ID),
        required("key_sha256", sa.Text),
        required("request_sha256", sa.Text),
        required("reply", sa.Text),
        required("created_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_replies"),
        sa.UniqueConstraint("key_sha256", name="uq_replies_key_sha256"),
        sa.Index("ix_replies_created_at", "created_at"),
    )
