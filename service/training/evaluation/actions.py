"""Decisions on a training's rows. The engine makes them, as it would for /predict."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Cases, DecisionRule, Referral
from cssvm.scoring import Assessment, Scorer
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions, Inputs, decide
from service.decisions.restrictions import RESTRICTING_STEPS
from service.models.artefacts import Artefact
from service.models.metrics import ActionRates
from service.models.training_range import TrainingRange
from service.training.evaluation.intervals import weighted_mean


def version_of(
    scorer: Scorer, rule: DecisionRule, fitted_to: TrainingData, without_effect: list[str]
) -> Artefact:
    """A fit under its rows' policy, with all that the engine needs in order to choose actions."""
    fitted = Artefact(scorer, rule, derived=fitted_to.derived, without_effect=without_effect)
    return under_policy(fitted, fitted_to)


def under_policy(version: Artefact, fitted_to: TrainingData) -> Artefact:
    """The version with these rows' rules and adjustments, and with all of today's engine steps."""
    return replace(
        version,
        overlay=fitted_to.overlay,
        training_range=TrainingRange.of(fitted_to, version.model_inputs),
        steps=tuple(RESTRICTING_STEPS),
    )


def assess_rows(version: Artefact, rows: TrainingData) -> Assessment:
    return version.scorer.assess_columns(version.respelled(rows.columns))


def decide_rows(version: Artefact, rows: TrainingData, assessment: Assessment) -> Decisions:
    return decide(version, Inputs(rows.columns, rows.policy_rows, rows.costs, assessment))


def referred_in_doubt(version: Artefact, decisions: Decisions) -> NDArray:
    """A mask of the approvals that became referrals for being out of range, or an unknown rule."""
    decided_by = np.array(decisions.decided_by)
    is_unchecked = np.zeros(len(decided_by), bool)
    for (place, row), unknown in decisions.verdicts.unknown.items():
        is_unchecked[row] |= version.overlay.rules[place].response_to(unknown) == "refer"
    by_rule = (decided_by == "policy_rule") & (decisions.actions == REFER) & is_unchecked
    return by_rule | (decided_by == "out_of_range")


def action_rates(version: Artefact, decisions: Decisions, counts: NDArray) -> ActionRates:
    """`counts` are the applicants whom each row stands for."""
    return {
        "approval_rate": weighted_mean(decisions.actions == POSITIVE, counts),
        "referral_rate": weighted_mean(decisions.actions == REFER, counts),
        "doubt_rate": weighted_mean(referred_in_doubt(version, decisions), counts),
    }


@dataclass(frozen=True)
class Actions:
    """The action taken on each row, and the money that it comes to.

    The report, back-tests and the challenger all count money here, through `earned`.
    """

    # NEGATIVE, POSITIVE or REFER for each row. A mask of the approved rows will do too.
    codes: NDArray
    referral: Referral = field(default_factory=Referral)
    # Each row's action after its review, if there are reviews. REFER is a referral that has none.
    final_codes: NDArray | None = None

    @classmethod
    def of(cls, rule: DecisionRule, cases: Cases) -> Self:
        return cls(rule.decide(cases), rule.referral or Referral())

    @classmethod
    def decided(cls, version: Artefact, decisions: Decisions) -> Self:
        return cls(decisions.actions, version.rule.referral or Referral())

    def granted(self, good: NDArray | bool) -> NDArray:
        """The chance that each loan is granted, by the service or by a reviewer."""
        final = self.codes if self.final_codes is None else self.final_codes
        if_reviewed = np.where(good, self.referral.accuracy, 1 - self.referral.accuracy)
        return np.where(final == REFER, if_reviewed, final == POSITIVE)

    def earned(self, if_granted: NDArray, good: NDArray | bool) -> NDArray:
        """What each action earns over a decline, given what its loan would earn."""
        fees = self.referral.fee * (self.codes == REFER)
        return if_granted * self.granted(good) - fees

    def expected_profits(self, gain: NDArray, loss: NDArray, probability_bad: NDArray) -> NDArray:
        if_good = self.earned(gain, good=True)
        if_bad = self.earned(-loss, good=False)
        risk = self._risk_after_review(probability_bad)
        return (1 - risk) * if_good + risk * if_bad

    def _risk_after_review(self, probability_bad: NDArray) -> NDArray:
        """A reviewer who approves a referral is evidence that it is good (Bayes' rule).

        A referral is priced with that knowledge, so its review must not take the knowledge away.
        """
        if self.final_codes is None:
            return probability_bad
        approved_if_bad = probability_bad * (1 - self.referral.accuracy)
        approved = approved_if_bad + (1 - probability_bad) * self.referral.accuracy
        is_vouched_for = (self.codes == REFER) & (self.final_codes == POSITIVE) & (approved > 0)
        return np.divide(
            approved_if_bad, approved, out=probability_bad.copy(), where=is_vouched_for
        )

    def mistake_costs(self, test: TrainingData) -> NDArray:
        """What each action cost, compared with the right decision."""
        if_granted = np.where(test.good, test.own_costs, -test.own_costs)
        if_right = test.own_costs * test.good
        return test.counts * (if_right - self.earned(if_granted, test.good))

    def profits(self, test: TrainingData) -> NDArray:
        """Each row's realised profit, less any referral fee. NaN where unknown."""
        return test.counts * self.earned(test.profits, test.good)

    def priced(self, costs: NDArray) -> NDArray:
        """The two costs of each row's action: if the applicant is good, and if bad."""
        approve_good, approve_bad, decline_good, decline_bad = costs.T
        if_good = decline_good - self.earned(decline_good - approve_good, good=True)
        if_bad = decline_bad - self.earned(decline_bad - approve_bad, good=False)
        return np.column_stack([if_good, if_bad])
