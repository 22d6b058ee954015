import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from service.training.evaluation.leaks import auc_of


@pytest.mark.parametrize("distinct_values", [1, 3, 1000])
def test_the_auc_is_scikit_learns_also_among_ties(distinct_values):
    rng = np.random.default_rng(0)
    values = rng.integers(distinct_values, size=300).astype(float)
    good = rng.random(300) < 0.3 + 0.5 * values / distinct_values
    assert auc_of(values, good) == pytest.approx(roc_auc_score(good, values))
