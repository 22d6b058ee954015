"""Choosing the loans that set a level, so that the open ones among them do not bias it."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from cssvm.censoring import Endings
from service.core.errors import InvalidInput
from service.core.loan_ages import DefaultCurve, undated_defaults_matter
from service.core.notices import notice
from service.data.snapshots import Snapshot
from service.decisions.inputs import Sent, read_inputs
from service.decisions.loan_timing import NEARLY_ALL_DEFAULTS
from service.models.artefacts import Artefact
from service.models.record import RecalibrationLoans
from service.training.open_loans import MAX_LEFT_OUT, LoanStates
from service.training.revisions.plan import Plan
from service.training.revisions.recalibration.levels import (
    MIN_DEFAULTS,
    WatchedLoans,
    since_last_change,
)
from service.training.revisions.recalibration.sources import (
    OfferedLoans,
    loans_of_dataset,
    own_loans,
)

Treatment = Literal["default_curve", "weights", "mature_months", "left_out"] | None

# If nearly all of a version's defaults come by this share of its horizon, hardly any come after it.
NEAR_HORIZON = 0.75


class Cohort(NamedTuple):
    """The loans that set the level."""

    applications: list[Sent]
    loans: WatchedLoans
    is_open: NDArray
    treatment: Treatment
    as_of: np.datetime64
    # By cause, how many of the source's loans are not here.
    left_out: dict[str, int]
    # None for the model's own loans.
    snapshot: Snapshot | None = None

    @property
    def can_show_change(self) -> bool:
        """Of the model's own loans. Where only endings count, young months are mostly defaults."""
        return not self.snapshot and self.treatment not in ("weights", "left_out")

    def since_last_change(self, log_odds: NDArray) -> tuple[Self, NDArray]:
        """The loans since the level last changed, and their mask. Older ones would dilute it."""
        rows = since_last_change(log_odds, self.loans)
        recent = self._replace(
            applications=[self.applications[row] for row in np.flatnonzero(rows)],
            loans=self.loans.take(rows),
            is_open=self.is_open[rows],
            left_out=self.left_out | {"before_change": int((~rows).sum())},
        )
        _check_level_exists(recent)
        return recent, rows

    def described(self) -> RecalibrationLoans:
        started = self.loans.started[~np.isnat(self.loans.started)]
        described: RecalibrationLoans = {
            "source": "dataset" if self.snapshot else "outcomes",
            "loans": len(self.applications),
            "open_loans": int(self.is_open.sum()),
            "treatment": self.treatment,
            "first_start": str(started.min()) if len(started) else None,
            "last_start": str(started.max()) if len(started) else None,
            "as_of": None if np.isnat(self.as_of) else str(self.as_of),
            "left_out": {cause: count for cause, count in self.left_out.items() if count},
        }
        if self.snapshot:
            described["dataset"] = self.snapshot.name
            described["snapshot"] = self.snapshot.sequence
        return described


def read_cohort(
    connection: Connection, plan: Plan, version: Artefact, later: Snapshot | None
) -> Cohort:
    """From the data set `later`, or else from the model's own loans. It scores nothing."""
    offered = loans_of_dataset(connection, plan, later) if later else own_loans(connection, plan)
    is_new = offered.states.is_loan & ~offered.in_training
    is_usable = is_new & _can_score(version, offered.applications)
    states = replace(offered.states, is_loan=is_usable)
    trained_ages = plan.root.loan_ages or {}
    horizon = trained_ages.get("horizon_months")
    left_out = {
        "in_training": int((offered.states.is_loan & ~is_new).sum()),
        "unreadable": int((is_new & ~is_usable).sum()),
    }
    _check_enough(states.dates.is_bad[is_usable], left_out)
    if horizon:
        _check_defaults_are_dated(states, horizon, trained_ages.get("default_curve"))

    treatment, used, loans = _watch(states, offered, horizon)
    cohort = Cohort(
        applications=[offered.applications[row] for row in np.flatnonzero(used)],
        loans=loans,
        is_open=~states.has_ended[used],
        treatment=treatment,
        as_of=states.as_of,
        left_out=left_out | {"open": int((is_usable & ~used).sum())},
        snapshot=later,
    )
    _check_level_exists(cohort)
    return cohort


def _can_score(version: Artefact, applications: list[Sent]) -> NDArray:
    """Costs play no part. Another version's loan may lack an input, and an erased one has none."""
    without_formula = replace(version, cost_formula=None, formula_inputs={})
    can_score = np.array([bool(sent.get("features")) for sent in applications], bool)
    rows = np.flatnonzero(can_score)
    if not len(rows):
        return can_score
    read = read_inputs(without_formula, [applications[row] for row in rows])
    needed = version.derived.sources(version.required)
    can_score[[rows[fault.row] for fault in read.faults if fault.field in needed]] = False
    return can_score


def _watch(
    states: LoanStates, offered: OfferedLoans, horizon: int | None
) -> tuple[Treatment, NDArray, WatchedLoans]:
    """How open loans are allowed for, a mask of the loans that count, and what those show."""
    treatment: Treatment
    undated = (states.is_loan & ~states.has_ended & ~states.has_start).sum()
    curve = offered.curve if states.open_loans and undated <= MAX_LEFT_OUT * states.loans else None
    if curve:
        treatment = "default_curve"
        used = states.is_loan & states.has_start
    else:
        treatment, horizon = _as_in_a_training(states, horizon)
        used = states.used("split" if treatment == "weights" else treatment)

    seen = replace(states.observed(used, horizon), counts=offered.counts[used])
    due = curve.by(seen.watched) if curve else np.ones(used.sum())
    loans = WatchedLoans(~seen.positive, due, seen.counts, states.dates.started[used])
    if treatment == "weights":
        loans = loans._replace(counts=seen.counts * Endings(seen).weights()).take(~seen.is_open)
        used[used] = ~seen.is_open
    return treatment, used, loans


def _as_in_a_training(
    states: LoanStates, horizon: int | None
) -> tuple[Literal["weights", "mature_months", "left_out"] | None, int | None]:
    """The treatment of the open loans, and the horizon. What would block a training is refused."""
    treatment = states.unbiased_treatment(horizon)
    if not treatment:
        raise InvalidInput(
            notice("cannot_recalibrate.open", count=states.open_loans, among=states.loans)
        )
    return ("weights" if treatment.name == "split" else treatment.name), treatment.horizon


def _check_defaults_are_dated(states: LoanStates, horizon: int, curve: list[float] | None) -> None:
    """Or else the defaults of whole lives would set the level of those within the horizon."""
    if curve and DefaultCurve(curve).by(np.array(NEAR_HORIZON * horizon)) >= NEARLY_ALL_DEFAULTS:
        return
    lives = states.observed(states.has_ended, horizon=None)
    if undated_defaults_matter(lives, horizon):
        undated = int(np.isnan(lives.ended[~lives.positive]).sum())
        raise InvalidInput(notice("cannot_recalibrate.undated", count=undated, horizon=horizon))


def _check_level_exists(cohort: Cohort) -> None:
    loans = cohort.loans
    _check_enough(loans.defaulted, cohort.left_out)
    if loans.counts @ loans.defaulted >= loans.counts @ loans.due:
        raise InvalidInput(notice("cannot_recalibrate.too_early", defaults=loans.defaulted.sum()))


def _check_enough(defaulted: NDArray, left_out: dict[str, int]) -> None:
    defaults = defaulted.sum()
    if min(defaults, len(defaulted) - defaults) >= MIN_DEFAULTS:
        return
    found = {"loans": len(defaulted), "defaults": defaults, "needed": MIN_DEFAULTS}
    refusal = InvalidInput(notice("cannot_recalibrate.too_few", **found))
    for cause, count in left_out.items():
        if count:
            refusal = refusal.with_advice(notice(f"left_out_of_level.{cause}", count=count))
    raise refusal
