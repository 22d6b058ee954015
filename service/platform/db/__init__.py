"""The database: its tables, connections and transactions, on SQLite and PostgreSQL."""
