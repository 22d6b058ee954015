"""What any service needs: a database, an audit log, HTTP, jobs, child processes and metrics."""
