"""Running the service: logs, metrics, background maintenance and backups."""
