"""The simpler ways to decide that a version has to beat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import ThreadpoolController

from cssvm import ScorecardSVC, TunedCostSVC, bayes_decision
from service.core.training_data import TrainingData

PENALTIES = (0.01, 0.1, 1.0)
LEAVES = (6, 24)
LEARNING_RATE = 0.07
MAX_TREES = 500
# The trials learn so many times as fast as the final fit, which then takes as many times the trees.
TRIAL_SPEED = 2
TRIAL_PATIENCE = 10
# Only the score's sign is used.
BLIND_TOL = 0.05
BLIND_FACTORS = (1, 5, 25)
BLIND_TUNING_ROWS = 4000
LABELS = {
    "approve_all": "approving everybody",
    "decline_all": "declining everybody",
    "cost_blind_svm": "a cost-blind SVM",
    "logistic_regression": "logistic regression",
    "scorecard": "a monotone scorecard",
    "gradient_boosting": "gradient boosting",
}


Estimator = TunedCostSVC | ScorecardSVC


class _Rows(NamedTuple):
    """The arguments of a scikit-learn `fit`."""

    X: NDArray
    good: NDArray
    counts: NDArray

    def split(self, second: NDArray) -> tuple["_Rows", "_Rows"]:
        return self.take(~second), self.take(second)

    def take(self, mask: NDArray) -> "_Rows":
        return _Rows(self.X[mask], self.good[mask], self.counts[mask])

    def for_boosting(self) -> tuple[NDArray, NDArray, NDArray | None]:
        """Equal weights are left out, since weights make finding the bins very slow."""
        return self.X, self.good, self.counts if np.ptp(self.counts) else None


class Baseline(NamedTuple):
    # For each test row: the probability of bad, or as a boolean whether it is approved.
    answers: NDArray

    @property
    def probability_bad(self) -> NDArray | None:
        return None if self.answers.dtype == bool else self.answers

    def approved(self, costs: NDArray) -> NDArray:
        """`costs` are the same four that the model decides with."""
        is_decided = self.probability_bad is None
        return self.answers if is_decided else bayes_decision(1 - self.answers, costs)


def constant_baselines(test: TrainingData) -> dict[str, Baseline]:
    everybody = np.ones(len(test), bool)
    return {"approve_all": Baseline(everybody), "decline_all": Baseline(~everybody)}


def other_kinds(
    model: Estimator, data: TrainingData, test: TrainingData
) -> dict[str, Callable[[], Baseline]]:
    """By name, a task that fits a baseline to `data` and lets it answer for `test`.

    The tasks may run side by side, and the model need not be fitted yet.
    """
    seed = model.random_state
    encoder = data.fit_encoder()
    rows = _Rows(encoder.encode(data.columns), data.good, data.counts / data.counts.mean())
    fitting, validation = rows.split(_validation_rows(data, seed))
    encoded_test = encoder.encode(test.columns)

    def logistic_regression() -> Baseline:
        fitted = _logistic(rows, _best_penalty(fitting, validation))
        return Baseline(fitted.predict_proba(encoded_test)[:, 0])

    def scorecard() -> Baseline:
        card = ScorecardSVC(special_values=data.special, random_state=seed)
        card.fit(data.columns, data.good, data.own_costs, data.costs, **data.sampling)
        return Baseline(_probability_bad(card, test))

    def gradient_boosting() -> Baseline:
        # More OpenMP threads would spin on the core that the other baselines use.
        with ThreadpoolController().select(user_api="openmp").limit(limits=1):
            fitted = _tuned_boosting(fitting, validation, seed).fit(*rows.for_boosting())
            return Baseline(fitted.predict_proba(encoded_test)[:, 0])

    tasks = {
        "logistic_regression": logistic_regression,
        "scorecard": scorecard,
        "gradient_boosting": gradient_boosting,
    }
    if isinstance(model, ScorecardSVC):
        del tasks["scorecard"]
    return tasks


def cost_blind(model: Estimator, data: TrainingData, test: TrainingData) -> dict[str, Baseline]:
    """The same kind of model as the fitted one, but fitted without costs."""
    return {"cost_blind_svm": Baseline(_blind_approvals(model, data, test))}


def _probability_bad(card: ScorecardSVC, test: TrainingData) -> NDArray:
    """`predict_proba` would warn of every level that is new in the test rows."""
    return card.scorer_.assess_columns(test.columns).probability_negative


def _blind_approvals(model: Estimator, data: TrainingData, test: TrainingData) -> NDArray:
    if isinstance(model, ScorecardSVC):
        blind = clone(model).set_params(**model.best_params_, limits=None, tilt=None)
        blind.fit(data.columns, data.good, **data.sampling)
        return _probability_bad(blind, test) <= 0.5

    def scaled(part: TrainingData) -> _Rows:
        X = model.encoder_.encode(part.columns) * model.scales_
        return _Rows(X, part.good, part.counts / part.counts.mean())

    sample = data.sample(BLIND_TUNING_ROWS, model.random_state)
    svm = clone(model.svm_)
    if model.scorer_.kind.has_parts:
        svm.set_params(shares={"smooth": 1.0}, compressed=())  # its most general part
    fitting, validation = scaled(sample).split(_validation_rows(sample, model.random_state))
    # The model's own C may be too low for a useful sign.
    candidates = (clone(svm).set_params(C=svm.C * more, tol=BLIND_TOL) for more in BLIND_FACTORS)
    best = max(candidates, key=lambda candidate: clone(candidate).fit(*fitting).score(*validation))
    return best.fit(*scaled(data)).predict(scaled(test).X)


def _validation_rows(data: TrainingData, seed: int) -> NDArray:
    return data.stratified_folds(4, seed) == 0


def _logistic(rows: _Rows, C: float) -> LogisticRegression:
    # C multiplies the loss, as weights do. scikit-learn 1.10 deprecates the parameter, and
    # earlier releases lack its successor.
    return LogisticRegression(max_iter=1000).fit(rows.X, rows.good, C * rows.counts)


def _best_penalty(fitting: _Rows, validation: _Rows) -> float:
    def loss(C: float) -> float:
        chances = _logistic(fitting, C).predict_proba(validation.X)
        return log_loss(
            validation.good, chances, sample_weight=validation.counts, labels=[False, True]
        )

    return min(PENALTIES, key=loss)


def _tuned_boosting(fitting: _Rows, validation: _Rows, seed: int) -> HistGradientBoostingClassifier:
    """The size of tree, and the number of them, that do best on the `validation` rows."""
    untuned = HistGradientBoostingClassifier(
        learning_rate=LEARNING_RATE,
        max_features=0.5,
        max_bins=127,
        early_stopping=False,
        random_state=seed,
    )
    stopping = {
        "learning_rate": TRIAL_SPEED * LEARNING_RATE,
        "early_stopping": True,
        "n_iter_no_change": TRIAL_PATIENCE,
        "max_iter": MAX_TREES // TRIAL_SPEED,
    }
    trials = [
        clone(untuned)
        .set_params(max_leaf_nodes=leaves, **stopping)
        .fit(
            *fitting.for_boosting(),
            X_val=validation.X,
            y_val=validation.good,
            sample_weight_val=validation.counts,
        )
        for leaves in LEAVES
    ]
    best = max(trials, key=lambda trial: trial.validation_score_.max())
    trees = max(1, TRIAL_SPEED * int(best.validation_score_.argmax()))
    return untuned.set_params(max_leaf_nodes=best.max_leaf_nodes, max_iter=trees)
