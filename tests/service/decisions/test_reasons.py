from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from cssvm import TunedCostSVC
from cssvm.scoring import Attribution, typical_reference
from cssvm.tuned.ensemble.parts import PARTS
from service.training.fitting import fit
from tests.service.support import (
    QUICK,
    applicant,
    book,
    decided_by,
    places,
    trained_on,
    training_data_of,
)

COSTS = {"gain": 100, "loss": 300}
CALM = {"debt": 0.3, "savings": 0.7, "age": 0.5, "job": "steady", "noise": 0.5, "colour": "red"}
PLANTED = {
    "debt": ({"debt": 0.97}, "Debt (0.97) is too high."),
    "savings": ({"savings": 0.03}, "Savings (0.03) is too low."),
    "job": ({"job": "none"}, "Job (none) counts against the application."),
    "age": ({"age": None}, "Age was not provided."),
}


def planted(rows, seed, risk=None):
    """Any one of four causes makes a default likely. Two features mean nothing."""
    rng = np.random.default_rng(seed)
    loans = []
    for _ in range(rows):
        x = dict(zip(("debt", "savings", "age", "noise"), rng.random(4).tolist(), strict=True))
        x["age"] = x["age"] if rng.random() < 0.9 else None
        x["job"] = "steady" if rng.random() < 0.88 else "none"
        x["colour"] = str(rng.choice(["red", "green", "blue"]))
        bad = rng.random() < expit(risk(x) if risk else 4.5 * len(causes(x)) - 3.5)
        loans.append({"features": x, "outcome": "bad" if bad else "good", "costs": COSTS})
    return loans


def causes(x):
    found = {"debt": x["debt"] > 0.85, "savings": x["savings"] < 0.15}
    found |= {"job": x["job"] == "none", "age": x["age"] is None}
    return {name for name, holds in found.items() if holds}


def decided(trained, applications):
    artefact = replace(trained.version, reference=trained.reference)
    return decided_by(artefact, applications)


@pytest.mark.parametrize("kernel", ["rbf", "additive", "rbf+additive", "poly", "linear"])
def test_the_planted_cause_is_the_first_reason(kernel):
    gamma = {"gamma": 0.1} if kernel in ("rbf", "rbf+additive", "poly") else {}
    trained = trained_on(planted(1200, 0), kernel=kernel, norm=2, C=1, scaling="even", **gamma)
    new = [loan for loan in planted(1000, 1) if len(causes(loan["features"])) == 1]
    firsts = [
        decision.reasons[0].feature in causes(loan["features"])
        for loan, decision in zip(new, decided(trained, new), strict=True)
        if decision.decision == "decline"
    ]
    assert len(firsts) > 200
    assert np.mean(firsts) > (0.8 if kernel == "linear" else 0.95)  # a line cannot learn a step
    for name, (values, text) in PLANTED.items():
        harsh = {"features": CALM | values, "costs": {"gain": 1, "loss": 300}}
        reasons = decided(trained, [harsh])[0].reasons
        first = next(reason for reason in reasons if reason.feature != "costs")
        assert (first.feature, first.value, first.text) == (name, values[name], text)


def test_a_risky_middle_is_explained_too():
    loans = planted(800, 0, lambda x: 2 if 0.3 < x["debt"] < 0.7 else -4)
    trained = trained_on(loans, kernel="additive", norm=2, C=1, scaling="even")
    [decision] = decided(trained, [{"features": CALM | {"debt": 0.5}, "costs": COSTS}])
    assert decision.reasons[0].feature == "debt"


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "rbf"},
        {"kernel": "rbf", "gamma": 1.0},
        {"kernel": "laplace", "gamma": 0.5},
        {"kernel": "ensemble", "gamma": None, "shares": dict.fromkeys(PARTS, 0.25)},
        {"kernel": "poly", "degree": 4},
        {"kernel": "linear", "scaling": "importance"},
        {"kernel": "rbf+additive", "scaling": "importance"},
    ],
)
def test_the_effects_add_up_to_the_difference_from_the_reference(settings):
    data = training_data_of(book(2400 if settings == {"kernel": "rbf"} else 400))
    scorer = fit(TunedCostSVC(**QUICK | settings), data, lambda share: None).scorer_
    reference = typical_reference(scorer.encoder)
    model = scorer.cost_model
    X = scorer.encoder.encode(training_data_of(book(100, seed=1)).columns)
    X = X[
        ((model.stakes(X) > 1.01 * model.lowest) & (model.stakes(X) < model.highest / 1.01)).all(1)
    ]
    own = scorer.assess(X)
    base = scorer.assess(reference[None])
    differences = {
        True: own.score - base.score,
        False: logit(base.probability_negative) - logit(own.probability_negative),
    }
    for by_sign, expected in differences.items():
        effects = Attribution(scorer, reference, by_sign).effects(X, own.score)
        np.testing.assert_allclose(effects.sum(axis=1), expected, atol=0.01 * expected.std())


def test_declines_and_referrals_have_one_to_four_reasons_whatever_the_batch(api):
    api.store(book())
    assert places(api.post_train(labels={"dept": "Debt"})) == [(None, "labels")]
    labels = {"debt_ratio": "Debt as a share of <income>"}
    api.train(labels=labels, exclude=["purpose"], policy={"referral": {"fee": 20, "accuracy": 0.8}})
    new = book(150, seed=1)
    decisions = api.decide(*new)
    assert {decision["decision"] for decision in decisions} == {"approve", "decline", "refer"}
    for loan, decision in zip(new, decisions, strict=True):
        assert len(decision["reasons"]) in (
            (0,) if decision["decision"] == "approve" else (1, 2, 3, 4)
        )
        assert "purpose" not in [reason["feature"] for reason in decision["reasons"]]
        if loan in new[:20]:
            assert api.decide(loan)[0]["reasons"] == decision["reasons"]
    [indebted] = api.decide(applicant({"gain": 0, "loss": 9}, debt_ratio=0.9))
    assert indebted["reasons"][1]["text"] == "Debt as a share of <income> (0.9) is too high."


def test_a_safe_applicant_declined_for_the_terms_is_told_so(live):
    safest = min(live.decide(*book()), key=lambda scored: scored["probability_bad"])
    [loan] = [booked for booked in book() if booked["application_id"] == safest["application_id"]]
    [decision] = live.decide(loan | {"costs": {"gain": 0, "loss": 500}})
    assert decision["reasons"][0]["feature"] == "costs"
    terms = ({"gain": 0, "loss": 500}, {"gain": 200, "loss": 500})
    hopeless, fair = live.decide(*(applicant(c, debt_ratio=0.9, late_payments=6) for c in terms))
    assert hopeless["reasons"][1] == fair["reasons"][0]
    assert hopeless["reasons"][0]["feature"] == "costs" != fair["reasons"][-1]["feature"]


def test_a_small_gain_is_named_where_usual_costs_would_have_won_approval(live):
    [usual] = live.decide(applicant(debt_ratio=0.35))
    p = usual["probability_bad"]
    [thin] = live.decide(applicant({"gain": 950 * p / (1 - p), "loss": 1000}, debt_ratio=0.35))
    assert (usual["decision"], thin["decision"]) == ("approve", "decline")
    assert "costs" in [reason["feature"] for reason in thin["reasons"]]


def test_a_number_is_not_called_too_high_when_only_having_one_harms():
    """Months since the last arrears: more is safer, and none at all is safest."""
    loans = planted(1500, 0, lambda x: 1.5 - 2 * (x["age"] or 0.5) if x["noise"] < 0.5 else -4)
    for loan in loans:
        x = loan["features"]
        loan["features"] = {
            "months": (x["age"] or 0.5) if x["noise"] < 0.5 else None,
            "debt": x["debt"],
        }
    trained = trained_on(loans, kernel="additive", norm=2, C=1, scaling="even")
    [decision] = decided(trained, [{"features": {"months": 0.95, "debt": 0.5}, "costs": COSTS}])
    assert decision.reasons[0].text == "Months (0.95) counts against the application."
