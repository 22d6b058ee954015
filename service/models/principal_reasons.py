"""Which of an applicant's harms are strong enough to be given as reasons.

A decision chooses them here. `exports/pmml/reasons.py` spells the same steps for an evaluator.
"""

import numpy as np
from numpy.typing import NDArray

from service.models.artefacts import Artefact

MAX_REASONS = 4
# A feature with less than this share of the strongest one's effect is no principal reason.
MIN_SHARE = 0.1
# Below this, an effect is rounding.
MIN_EFFECT = 1e-9


def principal(artefact: Artefact, harms: NDArray) -> NDArray:
    """For each row, the harms of the few strongest reason codes. All others become 0.

    A code's total harm stands in the column of its most harmful feature.
    """
    totals = _harms_by_code(artefact.features_sharing_codes, harms)
    strongest = totals.max(axis=1, keepdims=True, initial=0.0)
    is_strong = totals >= np.maximum(MIN_SHARE * strongest, MIN_EFFECT)
    ranks = (-totals).argsort(kind="stable").argsort(kind="stable")
    return np.where(is_strong & (ranks < MAX_REASONS), totals, 0.0)


def _harms_by_code(groups: list[list[int]], harms: NDArray) -> NDArray:
    totals = harms.copy()
    for columns in groups:
        own = harms[:, columns]
        is_worst = own.argmax(axis=1, keepdims=True) == np.arange(len(columns))
        totals[:, columns] = is_worst * own.sum(axis=1, keepdims=True)
    return totals
