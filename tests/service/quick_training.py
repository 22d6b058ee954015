"""Training as most tests need it: real in every part, but without the fitted baselines.

A test that reads those asks for them with the marker `baselines`.
"""

import gc
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from cssvm import CostSensitiveSVC, ScorecardSVC
from service.training import build, measuring
from service.training.evaluation import comparison
from service.training.job import TRAINING

QUICK_TRAINING = replace(TRAINING, run=f"{__name__}:build_version")

# The fork server imports this module. Loading the compiled solver here saves each job that time.
CostSensitiveSVC(norm=2).fit([[0], [1]], [0, 1]).predict([[2]])
ScorecardSVC(C=1, pairs=0).fit([[0], [1]] * 5, [0, 1] * 5)
gc.freeze()  # or each job's collector would copy all the memory that it shares


@contextmanager
def without_fitted_baselines():
    with (
        patch.object(measuring, "other_kinds", lambda *_: {}),
        patch.object(measuring, "cost_blind", lambda *_: {}),
        patch.object(comparison, "RESAMPLES", 200),
    ):
        yield


def build_version(*arguments):
    with without_fitted_baselines():
        return build.build_version(*arguments)
