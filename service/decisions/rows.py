"""Decoding the two JSON columns of a stored decision. Only this module judges them damaged.

Select `REPLY` or `APPLICATION` in place of the table's own column. The value comes as a dict in
today's form, or as None if somebody has edited it out of shape.
"""

from datetime import date, datetime
from typing import Any, NamedTuple

import msgspec

from service.core.costs import COST_FORMS
from service.core.values import Value
from service.models.upgrade import upgrade_reply
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS, decoded_json
from service.platform.db.tables import decisions

_COST_FORMS = [set(names) for names in COST_FORMS]


class _FourCosts(msgspec.Struct, forbid_unknown_fields=True):
    approve_good: float
    approve_bad: float
    decline_good: float
    decline_bad: float


class _ReasonShape(msgspec.Struct):
    feature: str
    value: Value
    text: str
    code: str = ""


class _ReplyShape(msgspec.Struct):
    """The keys that readers may rely on. Others pass unchecked, so a new one need not be listed.

    Those that `upgrade_reply` adds are optional, so that it also fits a reply as it is stored.
    """

    rule: str
    expected_costs: dict[str, float]
    costs: _FourCosts
    cost_source: str
    reasons: list[_ReasonShape]
    warnings: list[str]
    notices: list[dict[str, Any]] = []
    reading: int = 0
    split: bool = False
    costs_before_adjust: _FourCosts | None = None
    applied_near: date | None = None


class _ApplicationShape(msgspec.Struct):
    features: dict[str, Value]
    costs: dict[str, float] | msgspec.UnsetType = msgspec.UNSET


class _DatedShape(msgspec.Struct):
    applied_at: Any = None


class LoanTerms(NamedTuple):
    """What a loan needs of its decision's reply."""

    # Before any `adjust`.
    costs: dict[str, float]
    cost_source: str
    # What an erasure has kept of `applied_at`.
    applied_near: str | None


def _loan_terms(reply: _ReplyShape) -> LoanTerms:
    costs = msgspec.structs.asdict(reply.costs_before_adjust or reply.costs)
    applied_near = reply.applied_near.isoformat() if reply.applied_near else None
    return LoanTerms(costs, reply.cost_source, applied_near)


def _checked_reply(reply: Any) -> dict[str, Any]:
    upgrade_reply(reply)
    msgspec.convert(reply, _ReplyShape)
    return reply


def _checked_application(application: Any) -> dict[str, Any]:
    msgspec.convert(application, _ApplicationShape)
    if "costs" in application and application["costs"].keys() not in _COST_FORMS:
        raise ValueError("the costs are in none of their forms")
    return application


def _day_applied(application: _DatedShape) -> str | None:
    applied_at = application.applied_at
    return datetime.fromisoformat(applied_at).date().isoformat() if applied_at else None


REPLY = decoded_json(decisions.c.reply, _checked_reply)
APPLICATION = decoded_json(decisions.c.application, _checked_application)
# The day of the application's `applied_at`, or None.
APPLIED_ON = decoded_json(decisions.c.application, _day_applied, _DatedShape).label("applied_on")
# None if the reply is damaged.
LOAN_TERMS = decoded_json(decisions.c.reply, _loan_terms, _ReplyShape)


def salvaged_reply(stored: object) -> dict[str, Any]:
    """What is left of a reply from `lenient_columns`, since a damaged row must be erasable too."""
    return _object_or_empty(stored)


def salvaged_features(stored_application: object) -> dict[str, Any]:
    """The same for an application's features."""
    application = _object_or_empty(stored_application)
    return _object_or_empty(application.get("features"))


def middle_of_month_applied(stored_application: object) -> str | None:
    """What an erasure keeps of `applied_at`, so that the loan stays in its vintage."""
    try:
        day = _day_applied(msgspec.convert(stored_application, _DatedShape))
    except MALFORMED_ROW_ERRORS:
        return None
    return day and date.fromisoformat(day).replace(day=15).isoformat()


def _object_or_empty(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
