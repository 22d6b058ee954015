"""Protected features: kept from the model, and tested by."""

from functools import cache

import numpy as np
import pytest
from fairlearn import metrics
from scipy.stats.contingency import association

from service.training.data import read_training_data
from service.training.evaluation.actions import Actions
from service.training.evaluation.groups import protected_figures
from service.training.evaluation.proxies import cramers_v
from service.training.schemas import TrainingOptions
from tests.service.support import (
    applicant,
    batch_of_loans,
    book,
    new_applications,
    refusal,
    rule,
    run_pipeline,
)

SCORECARD = {"kernel": "scorecard", "pairs": 0}


@cache
def loans(rows=2000):
    """Women default more often here, and `club` tells the sexes apart nine times in ten."""
    rng = np.random.default_rng(0)
    made = book(rows)
    for loan in made:
        is_woman = rng.random() < (0.8 if loan["outcome"] == "bad" else 0.4)
        club = "ab"[int(is_woman == (rng.random() < 0.9))]
        age = int(rng.integers(18, 80))
        loan["features"] |= {"sex": "MF"[int(is_woman)], "club": club, "age": age}
    return made


def data_of(options, rows=2000):
    batch = batch_of_loans(loans(rows))
    return read_training_data(batch.frame, batch.summary.types, options)[0]


def test_group_figures_are_fairlearns():
    data = data_of(TrainingOptions(protected=["sex"]))
    rng = np.random.default_rng(1)
    sexes = [loan["features"]["sex"] for loan in loans()]
    risk = np.clip(0.6 - 0.3 * data.good + rng.normal(0, 0.2, len(data)), 0, 1)
    groups = protected_figures(Actions(risk < 0.4), risk, data)["sex"]
    judged = {"y_true": data.good, "y_pred": risk < 0.4, "sensitive_features": sexes}
    named = {
        "rows": metrics.count,
        "approval_rate": metrics.selection_rate,
        "bad_approved": metrics.false_positive_rate,
        "good_declined": metrics.false_negative_rate,
    }
    theirs = metrics.MetricFrame(metrics=named, **judged).by_group
    risks = metrics.MetricFrame(metrics=metrics.mean_prediction, **judged | {"y_pred": risk})
    for group in groups:
        assert {name: group[name] for name in named} == pytest.approx(
            dict(theirs.loc[group["group"]])
        )
        assert group["mean_probability_bad"] == pytest.approx(risks.by_group[group["group"]])
    lowest = min(group["adverse_impact_ratio"] for group in groups)
    assert lowest == pytest.approx(metrics.demographic_parity_ratio(**judged))
    assert [group["flagged"] for group in groups] == [group["group"] == "F" for group in groups]


def test_a_ratios_interval_is_near_katzs():
    data = data_of(TrainingOptions(protected=["sex"]))
    groups = protected_figures(Actions(data.good), np.zeros(len(data)), data)["sex"]
    low = min(groups, key=lambda group: group["approval_rate"])
    error = np.sqrt(sum((1 / group["approval_rate"] - 1) / group["rows"] for group in groups))
    katz = low["adverse_impact_ratio"] * np.exp([-1.96 * error, 1.96 * error])
    assert low["ratio_interval"] == pytest.approx(katz, abs=0.005)


def test_a_proxys_strength_is_cramers_v_and_not_its_number_of_levels():
    counts = np.array([[9000, 1000, 500], [2000, 7000, 600]])
    assert cramers_v(counts)[0] == pytest.approx(association(counts), abs=0.001)
    noise = np.random.default_rng(0).poisson(6, (2, 200))
    assert cramers_v(noise)[0] < 0.1 < association(noise)


@pytest.mark.slow
def test_a_planted_proxy_comes_first_and_its_alternative_is_the_training_without_it():
    def trained(**more):
        options = TrainingOptions(protected=["sex", "age"], svm=SCORECARD, refit=False, **more)
        return run_pipeline(data_of(options), options)

    own = trained()
    without = trained(exclude=["club"])
    by_sex, by_age = own.fairness
    assert (len(by_age["groups"]), by_age["proxies"]) == (5, [])
    assert (by_sex["proxies"][0]["feature"], by_sex["proxies"][0]["in_model"]) == ("club", True)
    assert without.fairness[0]["proxies"][0] == by_sex["proxies"][0] | {"in_model": False}
    tried = by_sex["alternatives"][0]
    ratio = min(group["adverse_impact_ratio"] for group in without.fairness[0]["groups"])
    assert (tried["without"], tried["ratio_change"] > 0) == ("club", True)
    assert tried["adverse_impact_ratio"] == pytest.approx(ratio)
    assert tried["profit"] == pytest.approx(without.metrics["profit"])
    assert tried["profit_change"] == pytest.approx(tried["profit"] - own.metrics["profit"])


@pytest.mark.slow
def test_a_protected_feature_is_optional_never_read_and_watched(api):
    api.store(loans(1000))
    version = api.train(protected=["sex"], svm=SCORECARD)
    warnings = " ".join(version["warnings"])
    assert "'age' looks like a protected" in warnings
    assert "'club' stands in for 'sex'" in warnings
    assert "The same training without" in api.client.get("/models/default/versions/1/report").text
    known = {"club": "a", "age": 30}
    decided = api.decide(*(applicant(**known, **sex) for sex in ({}, {"sex": "F"}, {"sex": "M"})))
    assert len({decision["score"] for decision in decided}) == 1

    sent = new_applications(400)
    for place, application in enumerate(sent):
        application["features"] |= known | {"sex": "FM"[place % 2]}
        application["costs"] = (
            {"gain": 1, "loss": 1e6} if place % 4 == 0 else {"gain": 1e6, "loss": 1}
        )
    api.decide(*sent)
    watched = api.get("/models/default/monitoring")
    women = next(group for group in watched["fairness"][0]["groups"] if group["group"] == "F")
    assert (women["adverse_impact_ratio"], women["flagged"]) == (pytest.approx(0.5, abs=0.01), True)
    assert ("adverse_impact", "sex") in {(e["kind"], e["subject"]) for e in watched["alerts"]}

    revised = api.revise(policy={"rules": [rule("no women", "sex == 'F'")]})
    assert "reads 'sex', which is protected" in " ".join(revised["warnings"])
    assert min(group["approval_rate"] for group in revised["fairness"][0]["groups"]) == 0
    assert "the protection of 'sex'" in " ".join(api.train(exclude=["sex"])["warnings"])


@pytest.mark.parametrize(
    "reader",
    [
        {"cost_formula": {"gain": "age", "loss": "amount"}},
        {"policy": {"adjust": {"loss": "loss * age"}}},
        {"weight_feature": "age"},
    ],
)
def test_nothing_that_prices_an_applicant_may_read_one(idle_api, reader):
    refused = refusal(idle_api.post_train(protected=["age"], **reader))
    assert "'age', which is protected" in refused["detail"]


def test_a_special_value_is_a_group_apart_and_no_yardstick(api):
    def with_ages(loans):
        """Firms have the code, and are nearly all approved. The old seldom are."""
        for place, loan in enumerate(loans):
            age = 8888 if place % 10 == 0 else 20 + place % 50
            loan["features"]["age"] = age
            loan["costs"] = {"gain": 1000, "loss": 1 if age == 8888 else 9000 if age > 59 else 2000}
        return loans

    api.store(with_ages(book(700)))
    version = api.train(protected=["age"], special_values={"age": {"8888": "Not a person"}})
    api.decide(*with_ages(new_applications(1500)))
    monitoring = api.get("/models/default/monitoring")
    for tested in (version["fairness"][0], monitoring["fairness"][0]):
        *bands, code = tested["groups"]
        assert (code["group"], code["is_code"], code["flagged"]) == ("code 8888", True, False)
        assert (
            code["adverse_impact_ratio"] > max(band["adverse_impact_ratio"] for band in bands) == 1
        )
        assert bands[-1]["group"].endswith("to 69")
    assert ("adverse_impact", "age") in {(e["kind"], e["subject"]) for e in monitoring["alerts"]}
