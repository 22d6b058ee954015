"""What a kind of job has to provide for a worker to run it."""

from dataclasses import dataclass

from service.jobs.queue import StoreResult


@dataclass(frozen=True)
class JobKind:
    # Stored with each job. The queue logs NAME.queued, NAME.cancelled and NAME.failed.
    name: str
    # "module:function". A child process calls function(database, claim, progress, settings).
    # It is given as text so that the API process never imports what the work needs.
    run: str
    # Stores what `run` returned, in the transaction that ends the job.
    # It logs NAME.succeeded, and returns any values to set in the job's row.
    store: StoreResult
