"""The job queue, its workers and their child processes. It knows no particular kind of job."""
