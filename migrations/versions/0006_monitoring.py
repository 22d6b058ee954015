"""Monitoring keeps its running totals beside its alerts. Both can be worked out again."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.drop_table("alerts")
    op.create_table(
        "monitoring",
        sa.Column("model", sa.Text, sa.ForeignKey("models.name"), primary_key=True),
        sa.Column("checked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("alerts", sa.JSON, nullable=False),
        sa.Column("figures", sa.JSON, nullable=False),
    )
