"""Scores of rows that a model never saw, which a revision needs and an artefact does not hold.

Where they were not stored, the fit is repeated with the parameters that the training chose.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cssvm.tuned import FittedRule
from service.core.errors import InvalidInput
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.manifest import FIRST_SAFE_FORMAT
from service.models.schemas import Version
from service.models.training_range import TrainingRange
from service.training.evaluation.baselines import Estimator
from service.training.evaluation.deciding import assess_rows
from service.training.evaluation.held_out import HeldOutScores
from service.training.evaluation.splits import hold_out
from service.training.fitting import estimator, fit
from service.training.limits import OutOfFold, place_limits
from service.training.schemas import TrainingOptions


@dataclass
class Refits:
    root: Version
    # Those of its training.
    options: TrainingOptions
    served: Artefact
    # The same rows: with the costs that the fit had, and under the revision's policy and formula.
    as_fitted: TrainingData
    as_revised: TrainingData
    stored: HeldOutScores | None

    @cached_property
    def is_test(self) -> NDArray:
        """After an erasure, only the stored scores still tell which rows were held out."""
        if not self.stored:
            return hold_out(self.as_fitted, self.options.seed).test
        test = np.isin(self.as_fitted.places, self.stored.places)
        if test.all() or not test.any():
            part = "fitted to" if test.any() else "measured on"
            raise InvalidInput(f"All the loans that the model was {part} were erased; train anew.")
        return test

    @property
    def was_refitted(self) -> bool:
        """Whether the served model saw the test rows."""
        return self.root.metrics["measured_on"] != "served_fit"

    @cached_property
    def measured_version(self) -> Artefact:
        """Under the revision's policy, but still with the old rule."""
        return self._version_fitted_to(self.as_revised.take(~self.is_test))

    @cached_property
    def served_version(self) -> Artefact:
        """Likewise."""
        return (
            self._version_fitted_to(self.as_revised) if self.was_refitted else self.measured_version
        )

    def _version_fitted_to(self, rows: TrainingData) -> Artefact:
        seen = TrainingRange.of(rows, self.served.model_inputs)
        return replace(self.served, overlay=rows.overlay, stored_range=seen)

    def test_scores(self) -> HeldOutScores:
        """A version that stored none gets no fitted baselines."""
        if self.stored:
            return self.stored.of_places(self.as_fitted.places)
        test = self.as_fitted.take(self.is_test)
        found = assess_rows(self.served, test)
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
        unseen = OutOfFold.of(model, self.as_revised.take(~self.is_test))
        version = self.measured_version
        if self.was_refitted:
            version = replace(version, scorer=model.scorer_)
        measured = place_limits(policy, version, unseen, later)
        if not self.was_refitted:
            return measured, measured
        # With later loans, out-of-fold scores only plan the test, so those at hand will do.
        if not later:
            unseen = OutOfFold.of(self._fit(self.as_fitted), self.as_revised)
        return measured, place_limits(policy, self.served_version, unseen, later)

    @cached_property
    def _before_refit(self) -> Estimator:
        return self._fit(self.as_fitted.take(~self.is_test))

    def _fit(self, rows: TrainingData) -> Estimator:
        model, parameters = estimator(self.options, self.as_fitted), self.root.parameters
        # The defaults are what releases did before they recorded these.
        scaling = None if "shares" in parameters["chosen"] else "even"
        chosen = {"scaling": scaling, "tilt": 1.0, **parameters["chosen"]}
        chosen["weighting"] = parameters.get("costs", "exact")
        if self.root.artefact_format < FIRST_SAFE_FORMAT:
            chosen["drop_reversed"] = None
        model.set_params(**{name: chosen[name] for name in chosen.keys() & model.get_params()})
        return fit(model, rows, lambda _: None)


def _auc(test: TrainingData, probability_bad: object) -> float:
    return roc_auc_score(~test.good, probability_bad, sample_weight=test.counts)
