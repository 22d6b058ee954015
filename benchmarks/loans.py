"""Loan files, read as the service reads them."""

import hashlib
from pathlib import Path

from service.applications.batches import typed_batch
from service.applications.files import read_file
from service.applications.schemas import Columns
from service.applications.summary import Record, Summary
from service.training.history import History, read_history
from service.training.schemas import TrainingOptions

FOLDS = 3


def fold_of(application_id: str) -> int:
    return int(hashlib.sha256(application_id.encode()).hexdigest()[:8], 16) % FOLDS


def loan_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.csv")) if path.is_dir() else [path]


def read_loans(file: Path) -> tuple[list[Record], History]:
    batch = typed_batch(read_file(file.read_bytes(), Columns()), Summary())
    return batch.records, read_history(batch.records, batch.summary.types, TrainingOptions())[0]
