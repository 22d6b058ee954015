"""Claims on referrals, and a review's reasons for the applicant."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("reviews", sa.Column("reasons", sa.JSON))
    op.create_table(
        "referral_claims",
        sa.Column("claimed_by", sa.Text, primary_key=True),
        sa.Column("decision_id", sa.Text, nullable=False),
        sa.Column("ends_at", sa.DateTime(timezone=True), nullable=False),
    )
    referred = sa.text("decision = 'refer'")
    op.create_index(
        "ix_decisions_referred",
        "decisions",
        ["id"],
        sqlite_where=referred,
        postgresql_where=referred,
    )
