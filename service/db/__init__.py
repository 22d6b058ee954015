"""The database: connections, tables and migrations, and what every change writes beside itself."""
