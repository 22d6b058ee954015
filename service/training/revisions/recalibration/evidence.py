"""Finding a recalibration's shift, and judging it on loans that did not set it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.limits import POSITIVE
from cssvm.scoring import Assessment
from service.decisions.engine import decide
from service.decisions.inputs import Sent, read_inputs
from service.models.artefacts import Artefact
from service.models.record import Recalibration, RecalibrationEvidence, RecalibrationLoans
from service.training.evaluation.actions import assess_rows
from service.training.revisions.plan import Plan
from service.training.revisions.recalibration.cohort import Cohort
from service.training.revisions.recalibration.levels import (
    WatchedLoans,
    cross_fitted_shifts,
    level_figures,
    observed_interval,
    observed_rate,
    shift_since_last_change,
    shift_to_loans,
    shift_to_rate,
)
from service.training.revisions.recalibration.shifting import nearest_possible, shifted_assessment
from service.training.revisions.recalibration.sources import applications_of
from service.training.revisions.scores import TrainingScores


@dataclass(frozen=True)
class NewLevel:
    """A shift, and the loans that will judge it. Every shift here is from the trained model."""

    shift: float
    set_by: RecalibrationLoans
    judged_on: Literal["cross_fitted", "test_rows"]
    applications: list[Sent]
    loans: WatchedLoans
    # By a fit that never saw the loans, before any shift.
    assessment: Assessment
    # For each loan, one that its outcome played no part in.
    unseen_shifts: NDArray

    @classmethod
    def of_loans(cls, cohort: Cohort, trained: Artefact, seed: int) -> Self:
        columns = read_inputs(trained, cohort.applications).inputs.columns
        assessment = trained.scorer.assess_columns(columns)
        log_odds = -assessment.log_odds
        fit = shift_since_last_change if cohort.can_show_change else shift_to_loans
        unseen_shifts = cross_fitted_shifts(log_odds, cohort.loans, seed, fit)
        if cohort.can_show_change:
            cohort, rows = cohort.since_last_change(log_odds)
            assessment = assessment.take(rows)
            log_odds = log_odds[rows]
            unseen_shifts = unseen_shifts[rows]
        return cls(
            shift=nearest_possible(shift_to_loans(log_odds, cohort.loans), trained),
            set_by=cohort.described(),
            judged_on="cross_fitted",
            applications=cohort.applications,
            loans=cohort.loans,
            assessment=assessment,
            unseen_shifts=unseen_shifts,
        )

    @classmethod
    def of_rate(cls, bad_rate: float, scores: TrainingScores, frame: pl.DataFrame) -> Self:
        """`frame` is the training's data set. Its open loans count too."""
        loans = scores.book.loans
        log_odds = -assess_rows(scores.served, loans).log_odds
        shift = nearest_possible(shift_to_rate(log_odds, loans.counts, bad_rate), scores.served)
        set_by: RecalibrationLoans = {
            "source": "bad_rate",
            "bad_rate": bad_rate,
            "loans": len(loans),
            "left_out": {},
        }
        test = scores.book.take(scores.is_test).endings
        no_starts = np.full(len(test), "NaT", "datetime64[D]")
        return cls(
            shift=shift,
            set_by=set_by,
            judged_on="test_rows",
            applications=applications_of(frame[test.places - 1]),
            loans=WatchedLoans(~test.good, np.ones(len(test)), test.counts, no_starts),
            assessment=scores.of_test_rows().assessment,
            unseen_shifts=np.full(len(test), shift),
        )

    def record(self, plan: Plan, before: Artefact, after: Artefact) -> Recalibration:
        """Each of the two versions decides the loans under its own policy."""
        shift_before = plan.inherited_shift or 0
        log_odds = -self.assessment.log_odds
        approved_before = self._approved(before, shift_before)
        approved_after = self._approved(after, self.shift)
        evidence: RecalibrationEvidence = {
            "judged_on": self.judged_on,
            "loans": len(self.applications),
            "defaults": int(self.loans.defaulted.sum()),
            "observed_bad_rate": observed_rate(self.loans),
            "interval": observed_interval(self.loans),
            "before": level_figures(log_odds + shift_before, approved_before, self.loans),
            "after": level_figures(log_odds + self.unseen_shifts, approved_after, self.loans),
        }
        return {
            **self.set_by,
            "shift": self.shift,
            "before_version": plan.parent.version,
            "evidence": evidence,
        }

    def _approved(self, version: Artefact, shift: float) -> NDArray:
        """A loan without costs is decided with estimates."""
        inputs = read_inputs(version, self.applications).inputs
        scored = replace(inputs, assessment=shifted_assessment(self.assessment, shift))
        return decide(version, scored).actions == POSITIVE
