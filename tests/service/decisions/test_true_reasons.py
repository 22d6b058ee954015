"""Every reason is true. The judge is the engine, asked again about a changed application."""

from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import select, update

from cssvm.limits import NEGATIVE, POSITIVE, Band, DecisionRule, Referral
from service.core.input_rules import InputRule
from service.core.overlay import Overlay
from service.core.policy import Policy
from service.decisions.engine import decide
from service.decisions.inputs import read_inputs
from service.decisions.reasons import value_reason
from service.models.registry import Registry
from service.platform.db.tables import decisions as decision_log
from service.training.schemas import TrainingOptions
from tests.service.support import (
    QUICK,
    applicant,
    book,
    change,
    decided_by,
    rule,
    run_pipeline,
    training_data_of,
)

LOANS = book()
APPLICATIONS = [{"features": loan["features"], "costs": loan["costs"]} for loan in book(60, seed=1)]
TYPES = dict.fromkeys(LOANS[0]["features"], "number") | {"purpose": "category"}
del TYPES["owns_home"]
CHEAP = {"gain": 1000, "loss": 10}
GRADES = {"A": 0.1, "B": 0.2, "C": 1}
MODELS = {
    "ensemble": {},
    # So narrow a kernel goes up and down, and its attributions often mislead.
    "svm": QUICK | {"gamma": 0.3},
    "scorecard": {"kernel": "scorecard", "C": 0.1},
}
FREE = DecisionRule()
# For each, the decision rule and the policy around it.
POLICIES = {
    "none": (FREE, {}),
    "cut-off": (DecisionRule(band=Band(np.inf, 0.85)), {}),
    "cut-off that nobody meets": (DecisionRule(band=Band(np.inf, 1)), {}),
    "two limits": (DecisionRule(band=Band(0.6, 0.85)), {}),
    "forced approvals": (DecisionRule(approve_from=0.7), {}),
    "surcharge": (DecisionRule(surcharges=(0, 10_000)), {}),
    "referral": (DecisionRule(referral=Referral(150, 0.85)), {}),
    "sign": (DecisionRule(by_sign=True), {}),
    "adjust": (FREE, {"adjust": {"gain": "gain - 500"}}),
    "rule on the probability": (FREE, {"rules": [rule("cutoff", "probability_bad > 0.15")]}),
    "rule on the grade": (FREE, {"grades": GRADES, "rules": [rule("a", "risk_grade != 'A'")]}),
}


@pytest.fixture(scope="module")
def fits():
    return {}


@pytest.fixture(params=[pytest.param("ensemble", marks=pytest.mark.slow), "svm", "scorecard"])
def model(request, fits):
    return fitted(request.param, fits)


@pytest.fixture
def svm(fits):
    return fitted("svm", fits)


def fitted(kind, fits):
    if kind not in fits:
        options = TrainingOptions(svm=MODELS[kind], refit=False)
        trained = run_pipeline(training_data_of(LOANS), options)
        version = replace(trained.version, reference=trained.reference, profile=trained.profile)
        fits[kind] = replace(version, unused=list(LOANS[0]["features"]))
    return fits[kind]


def under(model, decision_rule=FREE, **policy):
    overlay = Overlay.of(Policy(**policy), TYPES, lambda name: {})
    return replace(model, rule=decision_rule, overlay=overlay)


def engine(version, applications):
    return decide(version, read_inputs(version, applications).inputs)


def changed(application, **features):
    return application | {"features": application["features"] | features}


def with_costs(application, gain, loss):
    return application | {"costs": {"gain": gain, "loss": loss}}


def values_that_should_help(reason):
    """Some of the training's values, on the side that the text calls better."""
    seen = sorted({loan["features"][reason.feature] for loan in LOANS} - {None})
    if reason.text.endswith("is too high."):
        seen = [value for value in seen if value < reason.value]
    if reason.text.endswith("is too low."):
        seen = [value for value in seen if value > reason.value]
    return seen[:: max(len(seen) // 15, 1)]


def feature_reasons(decision):
    return [reason for reason in decision.reasons if reason.feature in LOANS[0]["features"]]


def false_reasons(version):
    """The reasons whose feature has no better value on the side that they name, and the count."""
    applications = APPLICATIONS[:30]
    decisions = decided_by(version, applications)
    claims = []
    moved = []
    for application, decision in zip(applications, decisions, strict=True):
        for reason in feature_reasons(decision):
            values = values_that_should_help(reason)
            claims.append((reason, decision, slice(len(moved), len(moved) + len(values))))
            moved += [changed(application, **{reason.feature: value}) for value in values]
    risks = engine(version, moved).assessment.probability_negative
    false = [
        reason
        for reason, decision, own in claims
        if risks[own].min(initial=1) >= decision.probability_bad
    ]
    return false, len(claims)


# Under the first, even the safest applicants get reasons.
@pytest.mark.parametrize("policy", ["cut-off that nobody meets", "sign"])
def test_moving_a_reasons_feature_the_better_way_lowers_the_probability(model, policy):
    false, count = false_reasons(under(model, POLICIES[policy][0]))
    assert count > 5
    assert false == []


def test_untested_attributions_would_give_false_reasons(svm):
    strict = under(svm, POLICIES["cut-off that nobody meets"][0])
    false, _ = false_reasons(replace(strict, gives_earlier_reasons=True))
    assert false


@pytest.mark.parametrize("policy", POLICIES)
def test_every_decline_names_a_feature_or_the_terms_and_never_a_policy(model, policy):
    decision_rule, overlay = POLICIES[policy]
    decisions = decided_by(under(model, decision_rule, **overlay), APPLICATIONS)
    refused = [decision for decision in decisions if decision.decision != "approve"]
    assert len(refused) > 3
    for decision in refused:
        named = [reason.feature for reason in decision.reasons]
        assert "policy" not in named
        assert feature_reasons(decision) or "costs" in named
        assert len(named) <= 4


def test_a_cut_off_blames_the_risk_and_not_the_terms(model):
    version = under(model, DecisionRule(band=Band(np.inf, 0.95)))
    decisions = decided_by(version, APPLICATIONS)
    by_cut_off = [decision for decision in decisions if decision.rule == "limits"]
    assert len(by_cut_off) > 10
    assert all(feature_reasons(decision) == decision.reasons for decision in by_cut_off)


def test_a_safe_applicant_whose_loan_is_too_small_for_a_surcharge_hears_only_that(model):
    version = under(model, DecisionRule(surcharges=(0, 10_000)))
    small = [with_costs(application, 50, 100) for application in APPLICATIONS]
    large = [with_costs(application, 10_000, 20_000) for application in APPLICATIONS]
    risks = engine(version, small).assessment.probability_negative
    is_for_size = engine(version, small).actions == NEGATIVE
    is_for_size &= engine(version, large).actions == POSITIVE
    rows = np.flatnonzero(is_for_size & (risks < np.quantile(risks, 0.3)))
    assert len(rows) > 5
    for decision in decided_by(version, [small[row] for row in rows]):
        [reason] = decision.reasons
        assert reason.text == "The loan requested is too small to be offered on these terms."


@pytest.mark.parametrize("costs", [(1, 5000), (2000, 10**7)], ids=["tiny gain", "huge loss"])
def test_a_safe_applicant_whose_terms_are_hopeless_hears_nothing_of_risk(model, costs):
    found = engine(model, APPLICATIONS)
    risks = found.assessment.probability_negative
    rows = np.flatnonzero((found.actions == POSITIVE) & (risks < np.quantile(risks, 0.3)))
    assert len(rows) > 5
    for decision in decided_by(model, [with_costs(APPLICATIONS[row], *costs) for row in rows]):
        [reason] = decision.reasons
        assert reason.feature == "costs"
        assert "risk" not in reason.text


@pytest.mark.parametrize("policy", ["none", "cut-off", "surcharge"])
def test_terms_that_nobody_would_get_come_first(model, policy):
    """Features follow only for those whom their risk bars from an ordinary loan too."""
    version = under(model, POLICIES[policy][0])
    gain = -version.yardsticks.usual_costs[0, 0]
    loss = version.yardsticks.usual_costs[0, 1]
    ordinary = [with_costs(application, 1.2 * gain, loss) for application in APPLICATIONS]
    would_pass = engine(version, ordinary).actions == POSITIVE
    decisions = decided_by(version, [with_costs(one, 0, 150) for one in APPLICATIONS])
    assert {decision.reasons[0].feature for decision in decisions} == {"costs"}
    names_features = np.array([bool(feature_reasons(decision)) for decision in decisions])
    assert would_pass.any()
    assert names_features.any()
    assert not (would_pass & names_features).any()


@pytest.mark.parametrize("policy", ["none", "surcharge", "adjust", "two limits"])
def test_the_terms_are_blamed_only_where_they_would_change_some_answer(model, policy):
    """With better terms, either this applicant or the safest one would pass, and does not now."""
    decision_rule, overlay = POLICIES[policy]
    version = under(model, decision_rule, **overlay)
    safest = APPLICATIONS[engine(version, APPLICATIONS).assessment.log_odds.argmax()]
    for application, decision in zip(APPLICATIONS, decided_by(version, APPLICATIONS), strict=True):
        if any(reason.feature == "costs" for reason in decision.reasons):
            better = with_costs(application, 10**6, application["costs"]["loss"])
            own, other = engine(version, [better, safest | {"costs": application["costs"]}]).actions
            assert own == POSITIVE or other != POSITIVE


ABOVE = "is above what the lender accepts for this application."
BELOW = "is below what the lender accepts for this application."
OUTSIDE = "is outside what the lender accepts for this application."
AMOUNT = f"Amount (12000) {ABOVE}"
INCOME = f"Yearly income (48000) {BELOW}"
AMOUNT_WITH = "Amount (12000) is above what the lender accepts"
RATIO = f"{AMOUNT_WITH} in relation to Yearly income (48000)."
RETURN = f"At the amount, rate and term requested, the loan's return {BELOW}"


@pytest.mark.parametrize(
    ("condition", "texts"),
    [
        ("amount > 10000", [AMOUNT]),
        ("10000 <= amount", [AMOUNT]),
        ("amount > 10000 or income < 20000", [AMOUNT]),
        ("amount > 10000 and income < 50000", [AMOUNT, INCOME]),
        ("not (amount < 10000 and income > 20000)", [AMOUNT]),
        ("not 1000 <= amount <= 10000", [AMOUNT]),
        ("10000 < amount < 20000", [f"Amount (12000) {OUTSIDE}"]),
        ("amount / income > 0.2", [RATIO]),
        ("income < 5 * amount", [RATIO]),
        ("amount + income > 100", [f"{AMOUNT_WITH}, given Yearly income (48000)."]),
        ("gain < amount", [f"{AMOUNT_WITH} in relation to the loan's return."]),
        ("max(amount, term_months) > 10000", [AMOUNT]),
        ("amount > (10000 if purpose == 'car' else income)", [AMOUNT]),
        ("amount > 10000 if purpose == 'car' else income > 0", [AMOUNT]),
        ("purpose in ('car', 'boat')", [f"Purpose (car) {OUTSIDE}"]),
        ("missing(years_employed)", ["Years employed was not provided."]),
        ("years_employed < 1 or amount > 10000", [AMOUNT]),
        ("gain < 2000 or loss > 50", [RETURN]),
        ("loss > 5", [f"At the amount requested, the possible loss {ABOVE}"]),
        ("amount > 10000 or probability_bad > 0.999", [AMOUNT]),
        ("amount > 10000 and probability_bad < 0.999", [AMOUNT]),
    ],
)
def test_a_rule_without_a_reason_names_what_made_it_fire(svm, condition, texts):
    version = under(svm, rules=[rule("own", condition)])
    version = replace(version, labels={"income": "Yearly income"})
    [decision] = decided_by(version, [applicant(CHEAP, years_employed=None)])
    assert [reason.text for reason in decision.reasons] == texts
    assert {reason.code for reason in decision.reasons} == {"own"}


def test_a_feature_that_fired_a_rule_with_its_own_text_is_not_named_again(svm):
    risky = applicant(debt_ratio=0.6, late_payments=3)
    version = under(svm, rules=[rule("debt", "debt_ratio > 0.5", reason="Too much debt.")])
    [by_model] = decided_by(svm, [risky])
    [by_rule] = decided_by(version, [risky])
    assert "debt_ratio" in [reason.feature for reason in by_model.reasons]
    assert "debt_ratio" not in [reason.feature for reason in by_rule.reasons]
    assert by_rule.reasons[0].text == "Too much debt."
    assert feature_reasons(by_rule)


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        (132.8666667, "", "132.9"),
        (12345678.9, "", "12345679"),
        (1e16, "", "10000000000000000"),
        (0.00001234567, "", "0.00001235"),
        (-1e-30, "", "0"),
        (0.1558, "%", "15.58%"),
        (0.07, "%", "7%"),
    ],
)
def test_a_text_rounds_its_number_and_the_value_stays_exact(svm, value, unit, shown):
    version = replace(svm, input_rules={"x": InputRule(unit=unit)})
    reason = value_reason(version, "x", value, "is too high", "x")
    assert (reason["text"], reason["value"]) == (f"X ({shown}) is too high.", value)


def test_a_rule_that_fires_for_want_of_an_input_says_so(svm):
    version = under(svm, rules=[rule("job", "years_employed < 1", if_unknown="fire")])
    [decision] = decided_by(version, [applicant(CHEAP, years_employed=None)])
    assert [reason.text for reason in decision.reasons] == ["Years employed was not provided."]


@pytest.mark.parametrize("risk", ["probability_bad > 0.1", "risk_grade in ('B', 'C')"])
def test_a_rule_on_the_risk_is_followed_by_the_models_reasons(svm, risk):
    risky = applicant(CHEAP, debt_ratio=0.6, late_payments=3)
    [by_cut_off] = decided_by(under(svm, DecisionRule(band=Band(np.inf, 0.9))), [risky])
    of_model = [reason.text for reason in by_cut_off.reasons]
    lead_in = "The estimated risk of default is too high, for the reasons that follow."

    def texts(condition, **more):
        version = under(svm, grades=GRADES, rules=[rule("own", condition, **more)])
        [decision] = decided_by(version, [risky])
        assert (decision.rule, decision.reasons[0].code) == ("policy_rule", "own")
        return [reason.text for reason in decision.reasons]

    assert texts(risk) == [lead_in, *of_model[:3]]
    assert texts(risk, reason="Too risky.") == ["Too risky.", *of_model[:3]]
    others = [text for text in of_model if not text.startswith("Amount")]
    assert texts(f"amount > 10000 and {risk}") == [AMOUNT, lead_in, *others[:2]]
    assert texts(f"amount > 10000 or not ({risk})", reason="Too large.") == ["Too large."]


def test_an_earlier_releases_decision_replays_with_the_reasons_that_it_was_given(live, database):
    sent = applicant({"gain": 0, "loss": 1000})
    [decision] = live.decide(sent)
    version = Registry(database).load("default", 1)
    [earlier] = decided_by(version.as_earlier_releases_decided, [sent])
    then = [reason.model_dump() for reason in earlier.reasons]
    assert len(then) > len(decision["reasons"]) == 1

    def differences_if_stored(reading, reasons):
        with database.read() as connection:
            reply = connection.scalar(select(decision_log.c.reply))
        reply |= {"reading": reading, "reasons": reasons}
        change(database, update(decision_log).values(reply=reply))
        return live.replay(decision)["differences"]

    assert differences_if_stored(2, then) == []
    assert differences_if_stored(2, then[1:]) == ["reasons"]
    assert differences_if_stored(2, decision["reasons"]) == ["reasons"]
    assert differences_if_stored(3, then) == ["reasons"]
