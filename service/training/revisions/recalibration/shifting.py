"""Applying a shift to a model, to its held-out scores, and to the rows that those are of.

A shift is added to the log odds of default. The library's log odds are those of good, so they fall.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import POINT_DECIMALS, POINTS_PER_LOG_ODDS, Assessment, Scorecard, Scorer
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.revisions.recalibration.levels import root_of

MAX_STRATA = 20
MIN_STRATUM_ROWS = 100


def nearest_possible(shift: float, version: Artefact) -> float:
    """A scorecard's points keep their decimals, so that the printed table stays the model."""
    if not version.scorecard:
        return shift
    return round(shift * POINTS_PER_LOG_ODDS, POINT_DECIMALS) / POINTS_PER_LOG_ODDS


def shifted_version(version: Artefact, shift: float) -> Artefact:
    return replace(version, scorer=shifted_scorer(version.scorer, shift))


def shifted_scorer(scorer: Scorer, shift: float) -> Scorer:
    """The score stays as it was, and so do the reasons' order and the baseline for drift."""
    calibration = replace(scorer.calibration, intercept=scorer.calibration.intercept - shift)
    model = scorer.svm
    if isinstance(model, Scorecard):
        points = shift * POINTS_PER_LOG_ODDS
        base_points = round(model.base_points - points, 9)
        model = replace(model, base_points=base_points, origin=model.origin - points)
    return replace(scorer, svm=model, calibration=calibration)


def shifted_assessment(assessment: Assessment, shift: float) -> Assessment:
    return replace(assessment, log_odds=assessment.log_odds - shift)


def reweighted(rows: TrainingData, risks: NDArray) -> TrainingData:
    """The same applicants, weighted so that they default as often as these probabilities say.

    The odds of a bad row are multiplied by a factor. That is solved for, and is not exp(shift),
    since the latest rows may already show a part of the change.
    """
    if rows.good.all() or not rows.good.any():
        return rows
    strata = _strata(risks)
    applicants = np.bincount(strata, rows.counts)

    def counts_at(log_factor: float) -> NDArray:
        factor = np.exp(log_factor)
        # An outcome's probability, over what it was before the odds were multiplied.
        ratios = np.where(rows.good, 1 - risks + risks / factor, risks + (1 - risks) * factor)
        counts = rows.counts * ratios
        # Risky applicants must not become more common, or approval rates would be too low.
        return counts * (applicants / np.bincount(strata, counts))[strata]

    log_factor = root_of(lambda log_factor: counts_at(log_factor) @ (~rows.good - risks))
    return replace(rows, counts=counts_at(log_factor))


def _strata(risks: NDArray) -> NDArray:
    """Numbers from 0 for equal parts of the rows, by risk. Equal risks stay together."""
    parts = np.clip(len(risks) // MIN_STRATUM_ROWS, 1, MAX_STRATA)
    edges = np.quantile(risks, np.arange(1, parts) / parts)
    return np.unique(np.searchsorted(edges, risks), return_inverse=True)[1]
