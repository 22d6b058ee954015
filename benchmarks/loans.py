"""Loan files, read as the service reads them."""

import hashlib
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from service.core.training_data import TrainingData
from service.data.reading.batches import read_file
from service.data.reading.frames import as_record, to_stored
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.training.data import read_training_data
from service.training.protection import looks_protected
from service.training.schemas import TrainingOptions

FOLDS = 3


def fold_masks(frame: pl.DataFrame) -> list[NDArray]:
    """Each fold's rows among those with an outcome, by a hash of their ids."""
    ids = (key.encode() for key in frame.drop_nulls("outcome")["application_id"])
    folds = np.array([int(hashlib.sha256(key).hexdigest()[:8], 16) % FOLDS for key in ids])
    return [folds == fold for fold in range(FOLDS)]


def applications_of(frame: pl.DataFrame) -> list[dict]:
    return list(map(as_record, to_stored(frame).iter_rows()))


def loan_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.csv")) if path.is_dir() else [path]


def as_peers_see(data: TrainingData) -> dict[str, list[str]]:
    """Training options that let the model see the protected columns, as the peers do."""
    return {"allow": [name for name in data.types if looks_protected(name)]}


def read_loans(file: Path) -> tuple[pl.DataFrame, TrainingData]:
    batch = read_file(file.read_bytes(), UploadOptions(), Summary())
    return batch.frame, read_training_data(batch.frame, batch.summary.types, TrainingOptions())[0]
