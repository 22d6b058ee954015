"""Revising as a kind of job."""

from service.jobs.kinds import JobKind
from service.training.job import store_version

REVISION = JobKind("revision", run="service.revisions.build:build_revision", store=store_version)
