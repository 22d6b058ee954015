"""Alembic migrations, installed as cssvm_migrations."""
