"""The reference applicant, with whom a version compares a declined one in order to give reasons."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import only_just_positive
from cssvm.scoring import safe_reference
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.evaluation.actions import assess_rows, decide_rows

REFERENCE_ROWS = 4000


def kernel_reference(version: Artefact, loans: TrainingData) -> NDArray | None:
    """An encoded safe applicant. None for a scorecard, which holds its reference itself."""
    scorer = version.scorer
    if not scorer.kind.holds_training_rows:
        return None
    encoded = scorer.encoder.encode(_sample(loans).columns)
    return safe_reference(scorer, encoded, version.rule.by_sign)


def with_marginal_reference(version: Artefact, loans: TrainingData) -> Artefact:
    """A scorecard, compared with those whom this version's policy only just approves.

    A stricter policy would decline the former reference, and so hide what an applicant lacks most.
    """
    if not version.scorecard:
        return version
    rows = _sample(loans)
    decisions = decide_rows(version, rows, assess_rows(version, rows))
    # A rule gives reasons of its own, so it does not move the margin.
    cases = replace(decisions.cases, ceiling=None)
    marginal = rows.take(only_just_positive(version.rule, cases, rows.counts))
    card = version.scorecard.compared_with(version.respelled(marginal.columns), marginal.counts)
    return replace(version, scorer=replace(version.scorer, svm=card))


def _sample(loans: TrainingData) -> TrainingData:
    return loans.take(np.random.default_rng(0).permutation(len(loans)) < REFERENCE_ROWS)
