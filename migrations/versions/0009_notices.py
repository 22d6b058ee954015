"""A job's notices, and the blockers of the version that it made."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("notices", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("jobs", sa.Column("blockers", sa.JSON, nullable=False, server_default="[]"))
