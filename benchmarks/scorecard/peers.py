"""Other readable or monotone models. Each gives the test rows' probabilities of being good."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from numpy.typing import NDArray
from optbinning import BinningProcess
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks.peers import FOLDS, boosted
from cssvm.scoring import Encoder, Number
from service.core.training_data import TrainingData


def optbinning(train: TrainingData, test: TrainingData) -> NDArray:
    """Weights of evidence from optimal bins, and a tuned logistic regression on them."""
    codes = {name: {str(code): [code] for code in values} for name, values in train.special.items()}
    binning = BinningProcess(
        list(train.types),
        categorical_variables=[name for name, kind in train.types.items() if kind == "category"],
        binning_fit_params={
            name: {"special_codes": named_codes} for name, named_codes in codes.items()
        },
    ).fit(pd.DataFrame(train.columns), train.good.astype(int))
    X, new = (
        binning.transform(
            pd.DataFrame(data.columns), metric_special="empirical", metric_missing="empirical"
        )
        for data in (train, test)
    )
    penalties = {"C": np.logspace(-2, 1, 4)}
    search = GridSearchCV(
        LogisticRegression(max_iter=1000), penalties, scoring="neg_log_loss", cv=FOLDS
    )
    return search.fit(X, train.good).predict_proba(new)[:, 1]


def ebm(train: TrainingData, test: TrainingData) -> NDArray:
    kinds = ["continuous" if kind == "number" else "nominal" for kind in train.types.values()]
    model = ExplainableBoostingClassifier(
        feature_types=kinds, outer_bags=3, interactions=20, n_jobs=2
    )
    X, new = (pd.DataFrame(data.columns)[list(train.types)] for data in (train, test))
    return model.fit(X, train.good).predict_proba(new)[:, 1]


def monotone_lightgbm(
    train: TrainingData, test: TrainingData, directions: Mapping[str, str]
) -> NDArray:
    """Its numbers are held to the scorecard's own directions."""
    encoder = Encoder.fit(train.types, train.columns, train.special)
    signs = [0] * encoder.starts[-1]
    for feature, start in zip(encoder.features, encoder.starts, strict=False):
        if isinstance(feature, Number):
            signs[start] = {"increasing": -1, "decreasing": 1, "free": 0}[directions[feature.name]]
    model = boosted(encoder.encode(train.columns), train.good, monotone_constraints=signs)
    return model.predict(encoder.encode(test.columns))
