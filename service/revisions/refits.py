"""Scores of rows that a model never saw, which a revision needs and an artefact does not hold.

Where they were not stored, the fit is repeated with the parameters that the training chose.
"""

from dataclasses import dataclass
from functools import cached_property

from sklearn.metrics import roc_auc_score

from cssvm.scoring import Scorer
from cssvm.tuned import FittedRule
from service.domain.policy import Policy
from service.domain.training_data import TrainingData
from service.evaluation.baselines import Estimator
from service.evaluation.held_out import HeldOutScores
from service.evaluation.splits import Split, hold_out
from service.models.schemas import Version
from service.training.fitting import estimator, fit
from service.training.limits import OutOfFold, place_limits
from service.training.schemas import TrainingOptions


@dataclass
class Refits:
    root: Version
    # Those of its training.
    options: TrainingOptions
    served: Scorer
    # The same rows: with the costs that the fit had, and under the revision's policy and formula.
    as_fitted: TrainingData
    as_revised: TrainingData

    @cached_property
    def split(self) -> Split:
        return hold_out(self.as_fitted, self.options.seed)

    @property
    def was_refitted(self) -> bool:
        """Whether the served model saw the test rows."""
        return self.root.metrics["measured_on"] != "served_fit"

    def test_scores(self) -> HeldOutScores:
        """For a version that stored none. It then has no fitted baselines."""
        test = self.as_fitted.take(self.split.test)
        found = self.served.assess_columns(test.columns)
        # The same AUC shows that these are the rows which the served model was kept from.
        auc = self.root.metrics["auc"]
        if self.was_refitted or not auc or abs(_auc(test, found.probability_negative) - auc) > 1e-6:
            found = self._before_refit.scorer_.assess_columns(test.columns)
        return HeldOutScores(test.places, found, {})

    def rules(self, policy: Policy, later: TrainingData | None) -> tuple[FittedRule, FittedRule]:
        """The rule to measure on the test rows, and the rule to serve."""
        if not policy.limits:
            return (plain := FittedRule(policy.for_library().unconstrained_rule)), plain
        model = self._before_refit
        unseen = OutOfFold.of(model, self.as_revised.take(~self.split.test))
        scorer = model.scorer_ if self.was_refitted else self.served
        measured = place_limits(policy, scorer, unseen, later)
        if not self.was_refitted:
            return measured, measured
        # With later loans, out-of-fold scores only plan the test, so those at hand will do.
        if not later:
            unseen = OutOfFold.of(self._fit(self.as_fitted), self.as_revised)
        return measured, place_limits(policy, self.served, unseen, later)

    @cached_property
    def _before_refit(self) -> Estimator:
        return self._fit(self.as_fitted.take(~self.split.test))

    def _fit(self, rows: TrainingData) -> Estimator:
        model, parameters = estimator(self.options, self.as_fitted), self.root.parameters
        # The defaults are what releases did before they recorded these.
        chosen = {"scaling": "even", "tilt": 1.0, **parameters["chosen"]}
        chosen["weighting"] = parameters.get("costs", "exact")
        model.set_params(**{name: chosen[name] for name in chosen.keys() & model.get_params()})
        return fit(model, rows, lambda _: None)


def _auc(test: TrainingData, probability_bad: object) -> float:
    return roc_auc_score(~test.good, probability_bad, sample_weight=test.counts)
