"""Keys, data sets, jobs, model versions and decisions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

MOMENT = sa.DateTime(timezone=True)


def required(name: str, kind: type | sa.types.TypeEngine) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def stamp() -> list[sa.Column]:
    return [required("created_at", MOMENT), required("created_by", sa.Text)]


def upgrade() -> None:
    op.create_table(
        "api_keys",
        required("id", sa.Integer),
        required("name", sa.Text),
        required("sha256", sa.Text),
        required("scopes", sa.JSON),
        required("created_at", MOMENT),
        sa.Column("revoked_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("name", name="uq_api_keys_name"),
        sa.UniqueConstraint("sha256", name="uq_api_keys_sha256"),
    )
    create_data_tables()
    create_model_tables()
    op.create_table(
        "decisions",
        required("id", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        required("decision_id", sa.Text),
        required("model", sa.Text),
        required("version", sa.Integer),
        required("application_id", sa.Text),
        required("decision", sa.Text),
        required("probability_bad", sa.Double),
        required("score", sa.Double),
        required("expected_cost", sa.Double),
        *stamp(),
        required("application", sa.JSON),
        required("reply", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_decisions"),
        sa.UniqueConstraint("decision_id", name="uq_decisions_decision_id"),
        sa.Index("ix_decisions_application_id", "application_id"),
        sa.Index("ix_decisions_created_at", "created_at"),
        sa.Index("ix_decisions_model_id", "model", "id"),
    )


def create_data_tables() -> None:
    op.create_table(
        "datasets",
        required("id", sa.Integer),
        required("name", sa.Text),
        required("head", sa.Integer),
        *stamp(),
        sa.PrimaryKeyConstraint("id", name="pk_datasets"),
        sa.UniqueConstraint("name", name="uq_datasets_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "imports",
        required("id", sa.Integer),
        required("status", sa.Text),
        required("rows", sa.Integer),
        required("touched_at", MOMENT),
        *stamp(),
        sa.Column("dataset_id", sa.Integer),
        sa.Column("sequence", sa.Integer),
        sa.Column("replaced", sa.Integer),
        sa.Column("summary", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_imports"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_imports_dataset_id"),
        sa.UniqueConstraint("dataset_id", "sequence", name="uq_imports_dataset_id_sequence"),
        sa.Index("ix_imports_status", "status"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "applications",
        required("import_id", sa.Integer),
        required("position", sa.Integer),
        required("application_id", sa.Text),
        required("features", sa.JSON),
        sa.Column("outcome", sa.Text),
        sa.Column("costs", sa.JSON),
        sa.Column("applied_at", sa.Text),
        sa.Column("realised_profit", sa.Double),
        sa.PrimaryKeyConstraint("import_id", "position", name="pk_applications"),
        sa.ForeignKeyConstraint(["import_id"], ["imports.id"], name="fk_applications_import_id"),
        sa.Index("ix_applications_application_id", "application_id"),
    )


def create_model_tables() -> None:
    op.create_table(
        "jobs",
        required("id", sa.Integer),
        required("job_id", sa.Text),
        required("status", sa.Text),
        required("progress", sa.Double),
        required("model", sa.Text),
        required("dataset", sa.Text),
        required("snapshot", sa.Integer),
        required("request", sa.JSON),
        required("attempts", sa.Integer),
        required("takeovers", sa.Integer),
        sa.Column("lease_ends_at", MOMENT),
        sa.Column("version", sa.Integer),
        sa.Column("error", sa.Text),
        *stamp(),
        sa.Column("ended_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("job_id", name="uq_jobs_job_id"),
        sa.Index("ix_jobs_status", "status"),
    )
    op.create_table(
        "models",
        required("id", sa.Integer),
        required("name", sa.Text),
        required("last_version", sa.Integer),
        sa.Column("active_version", sa.Integer),
        sa.PrimaryKeyConstraint("id", name="pk_models"),
        sa.UniqueConstraint("name", name="uq_models_name"),
    )
    op.create_table(
        "versions",
        required("id", sa.Integer),
        required("model", sa.Text),
        required("version", sa.Integer),
        required("dataset_id", sa.Integer),
        *stamp(),
        required("metrics", sa.JSON),
        required("record", sa.JSON),
        required("artefact_sha256", sa.Text),
        required("artefact", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_versions"),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="fk_versions_model"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_versions_dataset_id"),
        sa.UniqueConstraint("model", "version", name="uq_versions_model_version"),
        sa.Index("ix_versions_dataset_id", "dataset_id"),
    )
    op.create_table(
        "activations",
        required("id", sa.Integer),
        required("model", sa.Text),
        required("version", sa.Integer),
        sa.Column("previous_version", sa.Integer),
        sa.Column("reason", sa.Text),
        required("activated_at", MOMENT),
        required("activated_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_activations"),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="fk_activations_model"),
        sa.Index("ix_activations_model", "model"),
    )
