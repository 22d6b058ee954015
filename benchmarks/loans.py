"""Loan files, read as the service reads them."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from service.applications.batches import typed_batch
from service.applications.files import read_file
from service.applications.schemas import Columns
from service.applications.summary import Record, Summary
from service.training.history import History, read_history
from service.training.schemas import TrainingOptions

FOLDS = 3


def fold_masks(records: list[Record]) -> list[NDArray]:
    """Each fold's rows among those with an outcome, by a hash of their ids."""
    ids = (each["application_id"].encode() for each in records if each["outcome"])
    folds = np.array([int(hashlib.sha256(each).hexdigest()[:8], 16) % FOLDS for each in ids])
    return [folds == fold for fold in range(FOLDS)]


def loan_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.csv")) if path.is_dir() else [path]


def read_loans(file: Path) -> tuple[list[Record], History]:
    batch = typed_batch(read_file(file.read_bytes(), Columns()), Summary())
    history, _ = read_history(batch.records, batch.summary.types, TrainingOptions())
    return list(batch.records), history
