"""The simpler ways to decide that a version has to beat."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import ThreadpoolController

from cssvm import TunedCostSVC, bayes_decision
from cssvm.tuned import Report
from service.domain.training_data import TrainingData

PENALTIES = (0.01, 0.1, 1.0)
LEAVES = (6, 24)
MAX_TREES = 500
# Only the score's sign is used.
BLIND_TOL = 0.05
BLIND_FACTORS = (1, 5, 25)
BLIND_TUNING_ROWS = 4000


class Baseline(NamedTuple):
    label: str
    approved: NDArray
    probability_bad: NDArray | None = None


def constant_baselines(test: TrainingData) -> dict[str, Baseline]:
    return {
        "approve_all": Baseline("approving everybody", np.ones(len(test), bool)),
        "decline_all": Baseline("declining everybody", np.zeros(len(test), bool)),
    }


def baselines(
    model: TunedCostSVC, data: TrainingData, test: TrainingData, costs: NDArray, progress: Report
) -> dict[str, Baseline]:
    """Fit each to `data`, and decide `test` with the same four `costs` as the model."""
    X, new = (model.encoder_.encode(each.columns) for each in (data, test))
    validation = _validation_rows(data, model)

    def under_bayes_rule(label: str, classifier: BaseEstimator) -> Baseline:
        bad, good = classifier.fit(X, data.good).predict_proba(new).T
        return Baseline(label, bayes_decision(good, costs), bad)

    def boost() -> Baseline:
        # More OpenMP threads would spin on the core that the other baselines use.
        with ThreadpoolController().select(user_api="openmp").limit(limits=1):
            tuned = _tuned_boosting(X, data.good, validation, model.random_state)
            return under_bayes_rule("gradient boosting", tuned)

    with ThreadPoolExecutor(1) as pool:
        boosting = pool.submit(boost)
        blind = _tuned_blind(model, data).fit(X * model.scales_, data.good)
        progress(0.5)
        logistic = under_bayes_rule(
            "logistic regression", _tuned_logistic(X, data.good, validation)
        )
    return constant_baselines(test) | {
        "cost_blind_svm": Baseline("a cost-blind SVM", blind.predict(new * model.scales_)),
        "logistic_regression": logistic,
        "gradient_boosting": boosting.result(),
    }


def _tuned_blind(model: TunedCostSVC, data: TrainingData) -> BaseEstimator:
    """Larger values of C are tried too. The model's own may be too low for a useful sign."""
    sample = data.sample(BLIND_TUNING_ROWS, model.random_state)
    X, validation = (
        model.encoder_.encode(sample.columns) * model.scales_,
        _validation_rows(sample, model),
    )

    def accuracy(candidate: BaseEstimator) -> float:
        fitted = clone(candidate).fit(X[~validation], sample.good[~validation])
        return fitted.score(X[validation], sample.good[validation])

    svm = model.svm_
    candidates = (clone(svm).set_params(C=svm.C * more, tol=BLIND_TOL) for more in BLIND_FACTORS)
    return max(candidates, key=accuracy)


def _validation_rows(data: TrainingData, model: TunedCostSVC) -> NDArray:
    return data.stratified_folds(4, model.random_state) == 0


def _tuned_logistic(X: NDArray, good: NDArray, validation: NDArray) -> LogisticRegression:
    def loss(candidate: LogisticRegression) -> float:
        fitted = clone(candidate).fit(X[~validation], good[~validation])
        return log_loss(good[validation], fitted.predict_proba(X[validation]), labels=[False, True])

    return min((LogisticRegression(C=C, max_iter=1000) for C in PENALTIES), key=loss)


def _tuned_boosting(
    X: NDArray, good: NDArray, validation: NDArray, seed: int
) -> HistGradientBoostingClassifier:
    """The size of tree, and the number of them, that do best on the `validation` rows."""
    untuned = HistGradientBoostingClassifier(
        learning_rate=0.07, max_features=0.5, max_bins=127, early_stopping=False, random_state=seed
    )
    stopping = {"early_stopping": True, "n_iter_no_change": 20, "max_iter": MAX_TREES}
    trials = [
        clone(untuned)
        .set_params(max_leaf_nodes=leaves, **stopping)
        .fit(X[~validation], good[~validation], X_val=X[validation], y_val=good[validation])
        for leaves in LEAVES
    ]
    best = max(trials, key=lambda trial: trial.validation_score_.max())
    trees = max(1, int(best.validation_score_.argmax()))
    return untuned.set_params(max_leaf_nodes=best.max_leaf_nodes, max_iter=trees)
