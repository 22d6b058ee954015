"""Deciding under limits on the error rates, with referral as a third answer."""

from cssvm.limits.bands import Band, fit_band
from cssvm.limits.bounds import (
    CeilingBreaksLimit,
    Limits,
    Method,
    TooFewRows,
    Unreachable,
    set_aside,
)
from cssvm.limits.fitting import fit_rule
from cssvm.limits.margins import only_just_positive
from cssvm.limits.positives import DiscoveryRateTooLow, LimitsConflict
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
    "DiscoveryRateTooLow",
    "Limits",
    "LimitsConflict",
    "Method",
    "Rate",
    "Referral",
    "TooFewRows",
    "Unreachable",
    "error_rates",
    "fit_band",
    "fit_rule",
    "only_just_positive",
    "set_aside",
    "stricter",
]
