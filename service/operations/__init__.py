"""Running the service: logs, metrics, upkeep and backups."""
