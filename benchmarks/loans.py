"""Loan files, read as the service reads them."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from service.domain.application import Record
from service.domain.training_data import TrainingData
from service.ingest.batches import typed_batch
from service.ingest.files import read_file
from service.ingest.options import Columns
from service.ingest.summary import Summary
from service.training.data import read_training_data
from service.training.schemas import TrainingOptions

FOLDS = 3


def fold_masks(records: list[Record]) -> list[NDArray]:
    """Each fold's rows among those with an outcome, by a hash of their ids."""
    ids = (each["application_id"].encode() for each in records if each["outcome"])
    folds = np.array([int(hashlib.sha256(each).hexdigest()[:8], 16) % FOLDS for each in ids])
    return [folds == fold for fold in range(FOLDS)]


def loan_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.csv")) if path.is_dir() else [path]


def read_loans(file: Path) -> tuple[list[Record], TrainingData]:
    batch = typed_batch(read_file(file.read_bytes(), Columns()), Summary())
    data, _ = read_training_data(batch.records, batch.summary.types, TrainingOptions())
    return list(batch.records), data
