"""The policy that the tests of offers share, and their check of an accepted offer."""

import pytest

FORMULA = {"gain": "0.55 * amount * interest_rate * term_months / 12", "loss": "0.65 * amount"}
OFFERS = {
    "term_months": ["36"],
    "amount": ["0.75 * amount", "0.5 * amount"],
    "interest_rate": ["interest_rate + 0.02"],
}
SCORECARD = {"kernel": "scorecard", "pairs": 0, "C": 1.0}
DERIVED = {"loan_to_income": "amount / income", "burden": "12 * loan_to_income / term_months"}


def accepted(application, offer):
    return {"features": application["features"] | offer["changes"], "costs": offer["costs"]}


def with_offers(applications, decisions):
    pairs = zip(applications, decisions, strict=True)
    return [(application, decision) for application, decision in pairs if decision.get("offers")]


def check_all_are_approved(api, applications, decisions, **named):
    pairs = [
        (accepted(application, offer), offer)
        for application, decision in with_offers(applications, decisions)
        for offer in decision["offers"]
    ]
    again = api.decide(*(application for application, _ in pairs), dry_run=True, **named)
    for (_, offer), decision in zip(pairs, again, strict=True):
        assert decision["decision"] == "approve"
        assert decision["probability_bad"] == pytest.approx(offer["probability_bad"], abs=1e-9)
        assert decision["expected_cost"] == pytest.approx(offer["expected_cost"], abs=1e-6)
