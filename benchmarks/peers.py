"""Other ways to decide loans, each tuned on its training rows alone."""

from itertools import product
from typing import Any
from warnings import catch_warnings

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold

from cssvm import TunedCostSVC
from cssvm.scoring import Encoder
from service.core.training_data import TrainingData

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def probabilities(train: TrainingData, test: TrainingData) -> dict[str, NDArray]:
    """Of a good outcome."""
    encoder = Encoder.fit(train.types, train.columns)
    X = encoder.encode(train.columns)
    new = encoder.encode(test.columns)
    logistic = LogisticRegressionCV(
        Cs=np.logspace(-3, 1, 5), cv=FOLDS, scoring="neg_log_loss", max_iter=1000
    )
    with catch_warnings(action="ignore", category=FutureWarning):
        logistic.fit(X, train.good)
    return {
        "LightGBM": boosted(X, train.good).predict(new),
        "CatBoost": catboosted(train, test),
        "logistic": logistic.predict_proba(new)[:, 1],
    }


def textbook_approvals(train: TrainingData, test: TrainingData) -> NDArray:
    textbook = TunedCostSVC(kernel="rbf", norm=2, rule="svm_sign")
    return textbook.fit(train.columns, train.good, train.own_costs).predict(test.columns)


def catboosted(train: TrainingData, test: TrainingData) -> NDArray:
    """The mean of three models on the raw features, each stopped early on a third of the rows."""
    try:
        from catboost import CatBoostClassifier, Pool
    except ImportError:
        raise SystemExit("This benchmark needs `pip install catboost`.") from None

    def pool(data: TrainingData) -> Any:
        is_text = [kind == "category" for kind in data.types.values()]
        columns = (data.columns[name] for name in data.types)
        cells = [c.astype(str) if text else c for c, text in zip(columns, is_text, strict=True)]
        rows = np.column_stack([column.astype(object) for column in cells])
        return Pool(rows, data.good.astype(int), cat_features=np.flatnonzero(is_text))

    settings = {"learning_rate": 0.05, "verbose": False, "allow_writing_files": False}
    models = (
        CatBoostClassifier(2000, early_stopping_rounds=50, **settings).fit(
            pool(train.take(fitting)), eval_set=pool(train.take(stopping))
        )
        for fitting, stopping in FOLDS.split(train.good, train.good)
    )
    return np.mean([model.predict_proba(pool(test))[:, 1] for model in models], axis=0)


def boosted(X: NDArray, good: NDArray, **more: Any) -> Any:
    """The size of tree and leaf, and the number of trees, with the lowest held-out log loss."""
    trials = []
    folds = list(FOLDS.split(X, good))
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
