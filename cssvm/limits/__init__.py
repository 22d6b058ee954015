"""Deciding under limits on the error rates, with referral as a third answer."""

from cssvm.limits.bands import Band, fit_band
from cssvm.limits.bounds import (
    CeilingBreaksLimit,
    Limits,
    TooFewRows,
    Unreachable,
    set_aside,
)
from cssvm.limits.fitting import fit_rule
from cssvm.limits.rates import NEGATIVE, POSITIVE, REFER, Rate, error_rates, stricter
from cssvm.limits.rules import Cases, DecisionRule, Referral

__all__ = [
    "NEGATIVE",
    "POSITIVE",
    "REFER",
    "Band",
    "Cases",
    "CeilingBreaksLimit",
    "DecisionRule",
    "Limits",
    "Rate",
    "Referral",
    "TooFewRows",
    "Unreachable",
    "error_rates",
    "fit_band",
    "fit_rule",
    "set_aside",
    "stricter",
]
