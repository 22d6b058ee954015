"""A scorecard for readers and for other systems: as a table, CSV, SQL and PMML."""
