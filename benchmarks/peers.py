"""Other ways to decide loans, each tuned on its training rows alone."""

from itertools import product
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from cssvm import TunedCostSVC, bayes_decision
from cssvm.scoring import Encoder
from service.domain.training_data import TrainingData

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def approvals(train: TrainingData, test: TrainingData) -> dict[str, NDArray]:
    encoder = Encoder.fit(train.types, train.columns)
    X, new = encoder.encode(train.columns), encoder.encode(test.columns)
    logistic = GridSearchCV(
        LogisticRegression(max_iter=1000),
        {"C": np.logspace(-3, 1, 5)},
        scoring="neg_log_loss",
        cv=FOLDS,
    ).fit(X, train.good)
    textbook = TunedCostSVC(kernel="rbf", norm=2, rule="svm_sign")
    textbook.fit(train.columns, train.good, train.own_costs)
    return {
        "LightGBM": bayes_decision(boosted(X, train.good).predict(new), test.costs),
        "logistic": bayes_decision(logistic.predict_proba(new)[:, 1], test.costs),
        "textbook SVM": textbook.predict(test.columns),
    }


def boosted(X: NDArray, good: NDArray, **more: Any) -> Any:
    """The size of tree and leaf, and the number of trees, with the lowest held-out log loss."""
    trials, folds = [], list(FOLDS.split(X, good))
    for leaves, leaf_rows in product((4, 12, 40), (10, 50)):
        settings = {
            "objective": "binary",
            "learning_rate": 0.03,
            "num_leaves": leaves,
            "min_data_in_leaf": leaf_rows,
            "feature_fraction": 0.5,
            "bagging_fraction": 0.8,
            "bagging_freq": 1,
            "verbose": -1,
            **more,
        }
        stopping = lightgbm.early_stopping(50, verbose=False)
        result: Any = lightgbm.cv(
            settings, lightgbm.Dataset(X, good), 2000, folds=folds, callbacks=[stopping]
        )
        losses = result["valid binary_logloss-mean"]
        trials.append((losses[-1], settings, len(losses)))
    _, settings, trees = min(trials, key=lambda trial: trial[0])
    return lightgbm.train(settings, lightgbm.Dataset(X, good), trees)
