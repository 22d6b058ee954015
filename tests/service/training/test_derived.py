"""Features that a version computes itself."""

import numpy as np
import pytest

from service.core.compiler import Vocabulary
from service.core.derived import DerivedFeatures
from service.models.exports.table import bins_by_feature
from tests.service.support import (
    QUICK,
    applicant,
    as_csv,
    book,
    codes,
    expect,
    new_applications,
    refusal,
    rule,
)

SCORECARD = {"kernel": "scorecard", "C": 0.1}
BURDEN = {"burden": "12 * payment / income", "payment": "amount / term_months"}


def by_hand(application):
    """As a modeller would compute them before uploading or calling."""
    features = application["features"]
    payment = features["amount"] / features["term_months"]
    burden = 12 * payment / features["income"] if features["income"] else None
    return application | {"features": features | {"burden": burden, "payment": payment}}


def risks(api, applications, **body):
    return [decision["probability_bad"] for decision in api.decide(*applications, **body)]


def messages(response):
    return [f"{error['field']} {error['message']}" for error in refusal(response)["errors"]]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a / b", [2, None, None, None]),
        ("log(b) + sqrt(a)", [np.log(3) + np.sqrt(6), None, None, None]),
        ("a ** 1000", [None, 1, None, None]),
        ("a > b", [1, 1, None, None]),
        ("0 if special(a, -7) or missing(a) else a", [6, 1, 0, 0]),
    ],
)
def test_a_failure_a_null_and_a_special_value_give_a_missing_result(formula, expected):
    types = {"a": "number", "b": "number"}
    derived = DerivedFeatures({"x": formula}, types, Vocabulary(codes={"a": [-7.0]}))
    assert derived.computed({"a": [6, 1, None, -7], "b": [3, 0, 3, 3]})["x"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("svm", [QUICK, SCORECARD, pytest.param({}, marks=pytest.mark.slow)])
def test_a_version_decides_as_one_whose_callers_compute_the_features(api, svm):
    loans = book(600)
    api.store(loans)
    api.store(list(map(by_hand, loans)), "by-hand")
    record = api.train(svm=svm, derived=BURDEN, exclude=["income"])
    api.train(svm=svm, model="by-hand", dataset="by-hand", exclude=["income"])
    applications = new_applications(60)
    assert None in [application["features"]["income"] for application in applications]

    ours = api.decide(*applications)
    theirs = api.decide(*map(by_hand, applications), model="by-hand")
    for own, other in zip(ours, theirs, strict=True):
        assert own["probability_bad"] == pytest.approx(other["probability_bad"], abs=1e-9)
        assert own["decision"] == other["decision"]
    assert {"name": "burden", "type": "number", "formula": BURDEN["burden"]} in record["features"]
    assert api.replay(ours[0])["matches"]


def test_callers_send_the_sources_and_not_the_derived_feature(api):
    api.store(book())
    api.train(derived=BURDEN, exclude=["income"])
    without_income = applicant()
    del without_income["features"]["income"]
    assert messages(api.post_predict(without_income)) == [
        "income is required; send null if it is unknown"
    ]
    [sent] = messages(api.post_predict(applicant(burden=0.1)))
    assert sent.startswith("burden is derived")
    inputs = [tensor["name"] for tensor in api.get("/v2/models/default")["inputs"]]
    assert "income" in inputs
    assert "burden" not in inputs
    [zero, null] = risks(api, [applicant(income=0), applicant(income=None)])
    assert zero == null


def test_it_has_a_label_a_reason_code_and_drift(api):
    api.store(book(1500))
    api.train(
        svm=SCORECARD,
        derived=BURDEN,
        exclude=["payment", "income", "amount"],
        labels={"burden": "Payments to income"},
        reason_codes={"burden": {"code": "R7"}},
    )
    costs = {"gain": 1000, "loss": 5000}
    stretched = applicant(costs, amount=30_000, term_months=24, income=30_000)
    [reason, *_] = [r for r in api.decide(stretched)[0]["reasons"] if r["feature"] == "burden"]
    assert reason == {
        "feature": "burden",
        "value": 0.5,
        "text": "Payments to income (0.5) is too high.",
        "code": "R7",
    }
    poorer = [
        sent | {"features": sent["features"] | {"income": 15_000}} for sent in new_applications(400)
    ]
    api.decide(*poorer)
    [month] = api.get("/models/default/monitoring")["items"]
    drift = month["drift"][0]["features"]
    assert max(drift, key=drift.get) == "burden"


def test_rules_and_formulas_read_it_also_in_a_revision(api):
    api.store([loan | {"costs": None} for loan in book()])
    formula = {"gain": "0.2 * payment * term_months", "loss": "0.01 * amount"}
    api.train(derived=BURDEN, exclude=list(BURDEN), cost_formula=formula)
    rules = [rule("afford", "burden > 0.3")]
    revised = api.revise(
        policy={"rules": rules, "adjust": {"loss": "loss + payment"}}, activate=True
    )
    assert "rule_input_optional" not in codes(revised["notices"])
    terms = {"amount": 12_000, "term_months": 24}
    fine, too_much, unknown = api.decide(
        *(applicant(income=income, **terms) for income in (60_000, 15_000, None))
    )
    assert fine["decision"] == "approve"
    assert fine["costs"]["approve_good"] == pytest.approx(-2400)
    assert fine["costs"]["approve_bad"] == pytest.approx(120 + 500)
    assert (too_much["decision"], too_much["reasons"][0]["value"]) == ("decline", 0.4)
    assert (unknown["decision"], unknown["rule"]) == ("refer", "policy_rule")


def test_a_result_that_equals_a_code_for_every_number_is_no_code(api):
    api.store(book(1000))
    record = api.train(
        svm=SCORECARD,
        derived={"spare": "-late_payments"},
        exclude=["late_payments"],
        special_values={"*": {"-1": "No record"}},
    )
    none, one, two, coded = risks(api, [applicant(late_payments=count) for count in (0, 1, 2, -1)])
    assert none < one <= two
    assert coded == risks(api, [applicant(late_payments=None)])[0]
    assert "No record" not in str(
        [t for t in record["evidence"]["scorecard"]["terms"] if t["features"] == ["spare"]]
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"derived": {"x": "incom / 2"}}, "did you mean 'income'"),
        ({"derived": {"income": "2 * amount"}}, "is a feature of the data set already"),
        ({"derived": {"gain": "2 * amount"}}, "has a meaning of its own"),
        ({"derived": {"x": "y + amount", "y": "x + 1"}}, "goes in a circle"),
        ({"derived": {"x": "purpose == 'carr'"}}, "is 0 for every application"),
        (
            {"derived": {"x": "-amount"}, "special_values": {"x": {"-1": "No"}}},
            "cannot have special",
        ),
        ({"derived": {"x": "2"}}, "reads no feature"),
        ({"derived": {"x": "2 * purpose"}}, "must give a number"),
        ({"derived": {"x": "'a' if amount > 5000 else 1"}}, "must give a number"),
        ({"derived": {"x": "log(-amount)"}}, "works for no application"),
        ({"derived": {"x": "min(amount, 7,500)"}}, "the comma in 7,500"),
        ({"derived": {"x": "amount ^ 2"}}, "write `**`"),
        ({"derived": {"x": "income / 2"}, "protected": ["income"]}, "which is protected"),
        ({"derived": {"x": "sex == 'F'"}}, "which is protected|looks like a protected"),
        ({"derived": {"x": "sex == 'F'"}, "exclude": ["sex"]}, "looks like a protected"),
        ({"derived": {"x": "1 + amount"}, "weight_feature": "x"}, "cannot be the sampling weight"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(idle_api, options, said):
    idle_api.store(
        [
            loan | {"features": loan["features"] | {"sex": "FM"[row % 2]}}
            for row, loan in enumerate(book(100))
        ]
    )
    problem = idle_api.post_train(**options)
    assert any(words in " ".join(messages(problem)) for words in said.split("|"))
    assert idle_api.get("/jobs")["items"] == []


def test_a_derived_feature_does_not_hide_that_age_is_read(api):
    rng = np.random.default_rng(0)
    api.store(
        [
            loan | {"features": loan["features"] | {"age": int(rng.integers(20, 70))}}
            for loan in book()
        ]
    )
    record = api.train(derived={"at_end": "age + term_months / 12"}, exclude=["age"])
    assert "looks_protected" in codes(record["notices"])


def sweep(api, name, values, rows=8):
    """A row of risks for each of some applicants."""
    return np.array(
        [
            risks(
                api,
                [{"features": sent["features"] | {name: value}} for value in values],
                dry_run=True,
            )
            for sent in new_applications(rows)
        ]
    )


SWEEPS = {
    "amount": np.linspace(500, 70_000, 40).tolist(),
    "income": np.geomspace(5000, 300_000, 40).tolist(),
    "term_months": list(range(12, 72, 3)),
}


@pytest.mark.parametrize("excluded", [[], ["income"]])
def test_a_given_direction_holds_through_derived_features_against_the_data(api, excluded):
    api.store(book(1500))
    record = api.train(
        svm=SCORECARD, derived=BURDEN, exclude=excluded, monotone={"income": "increasing"}
    )
    assert record["monotone"]["burden"] == "decreasing"
    assert np.diff(sweep(api, "income", SWEEPS["income"])).min() >= -1e-12


@pytest.mark.parametrize("seed", range(3))
def test_every_direction_in_the_record_holds_through_derived_features(api, seed):
    api.store(book(1500, seed))
    record = api.train(svm=SCORECARD, derived=BURDEN | {"middling": "abs(amount - 15000)"})
    assert record["monotone"]["burden"] == "increasing"
    assert record["monotone"]["income"] == "decreasing"
    for name, values in SWEEPS.items():
        sign = {"increasing": 1, "decreasing": -1, "free": 0}[record["monotone"][name]]
        assert (sign * np.diff(sweep(api, name, values))).min() >= -1e-12, name


def test_a_feature_that_a_derived_one_works_against_is_free_and_never_too_high(api):
    api.store(book(1500))
    options = {"derived": {"twin": "debt_ratio + late_payments / 2"}, "allow": ["late_payments"]}
    directions = {"twin": "increasing", "debt_ratio": "increasing"}
    agreeing = api.train(svm=SCORECARD, monotone=directions, **options)
    assert agreeing["monotone"]["debt_ratio"] == "increasing"

    # Here the ratio adds to the risk by itself, and takes from it through `spread`.
    against = api.train(
        svm=SCORECARD,
        derived={"spread": "late_payments - debt_ratio / 100"},
        exclude=["late_payments"],
        activate=True,
    )
    assert against["monotone"]["debt_ratio"] == "free"
    indebted = applicant({"gain": 1000, "loss": 5000}, debt_ratio=0.7, late_payments=3)
    for version, words in ((1, "is too high"), (2, "counts against the application")):
        reasons = api.decide(indebted, version=version, dry_run=True)[0]["reasons"]
        assert f"Debt ratio (0.7) {words}." in [reason["text"] for reason in reasons]


@pytest.mark.parametrize(
    ("derived", "monotone", "said"),
    [
        ("abs(amount - 15000)", {"amount": "increasing"}, "both rises and falls"),
        ("amount / income", {"amount": "increasing", "x": "decreasing"}, "'x' is increasing"),
        ("amount / income", {"amount": "increasing", "income": "increasing"}, "rules out"),
    ],
)
def test_directions_that_cannot_all_hold_are_refused(idle_api, derived, monotone, said):
    idle_api.store(book(200))
    options = {"svm": {}, "derived": {"x": derived}, "monotone": monotone}
    assert said in messages(idle_api.post_train(**options))[0]
    expect(idle_api.post_train(exclude=["x"], **options), 202)


def test_a_rare_branch_that_runs_the_other_way_is_found(idle_api):
    loans = book(2000)
    for row, loan in enumerate(loans):
        loan["features"]["channel"] = "post" if row == 77 else ("branch", "web")[row % 2]
    idle_api.store(loans)
    derived = {"x": "0.7 - debt_ratio if channel == 'post' else debt_ratio"}
    problem = idle_api.post_train(svm={}, derived=derived, monotone={"debt_ratio": "increasing"})
    assert "both rises and falls" in messages(problem)[0]


def test_the_direction_of_a_derived_feature_holds_through_another(api):
    api.store(book(1500))
    record = api.train(
        svm=SCORECARD, derived=BURDEN, exclude=["amount"], monotone={"payment": "decreasing"}
    )
    assert record["monotone"]["burden"] == "decreasing"
    assert np.diff(sweep(api, "amount", SWEEPS["amount"])).max() <= 1e-12


def knots_of(record, name):
    return bins_by_feature(record["evidence"]["scorecard"])[name]


def test_an_edit_keeps_no_knots_and_no_direction_whose_grounds_have_changed(api):
    api.store(book(1500))
    hidden = {"exclude": ["payment", "amount"], "protected": ["long"]}
    derived = BURDEN | {"long": "term_months > 36"}
    first = api.train(svm=SCORECARD, derived=derived, monotone={"income": "decreasing"}, **hidden)
    in_cents = derived | {"payment": "100 * amount / term_months"}
    edited = api.train(svm={}, like=1, bins={}, derived=in_cents, monotone=None)
    assert min(knots_of(edited, "burden")) > max(knots_of(first, "burden"))
    assert first["monotone_chosen_by"]["burden"] == "user"
    assert edited["monotone_chosen_by"]["burden"] == "evidence"

    api.store(book(1500, seed=3), "other")
    moved = api.train(svm={}, like=1, dataset="other", bins={"years_employed": None})
    assert set(knots_of(moved, "debt_ratio")) == set(knots_of(first, "debt_ratio"))
    assert not set(knots_of(moved, "years_employed")) <= set(knots_of(first, "years_employed"))


def test_files_back_tests_and_recalibrations_compute_it(api):
    api.store(book(800))
    api.store(as_csv(book(800, seed=5)), "later")
    api.train(svm=SCORECARD, derived=BURDEN, exclude=["income"])
    api.revise(recalibrate={"dataset": "later"})
    job = api.backtest(1, 2, dataset="later", groups=["burden"])
    assert job["status"] == "succeeded"
    api.decide(applicant())
    header = api.client.get("/decisions.csv").text.splitlines()[0]
    assert "income" in header
    assert "burden" not in header


def test_a_new_source_is_a_new_input_for_callers(api):
    api.store(book())
    api.train(exclude=["income"])
    api.decide(
        *(
            {"features": {k: v for k, v in sent["features"].items() if k != "income"}}
            for sent in new_applications(30)
        )
    )
    record = api.train(derived=BURDEN, exclude=["income"])
    assert [(blocker["code"], blocker["subject"]) for blocker in record["blockers"]] == [
        ("needs_new_input", "income")
    ]
