from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from service.training.evaluation.actions import Actions
from service.training.evaluation.leaks import leaks
from service.training.evaluation.metrics import measure
from service.training.schemas import TrainingOptions
from tests.service.support import book, run_pipeline, training_data_of


@pytest.fixture(scope="module")
def data():
    return training_data_of(book(3000))


def with_column(data, name, kind, values):
    return replace(data, types=data.types | {name: kind}, columns=data.columns | {name: values})


def test_a_weighted_row_counts_as_so_many_copies(data):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 6, len(data))
    risk = expit(rng.normal(size=len(data)) - data.good)
    data = replace(data, profits=rng.normal(size=len(data)))
    rows = np.repeat(np.arange(len(data)), counts)
    codes = rng.integers(0, 3, len(data))
    weighted = measure(Actions(codes), risk, data.costs, replace(data, counts=counts))
    copied = measure(Actions(codes[rows]), risk[rows], data.costs[rows], data.take(rows))
    ours, theirs = (record.pop("reliability")["all"] for record in (weighted, copied))
    assert weighted == pytest.approx(copied | {"rows": 3000, "rows_with_profit": 3000})
    for name in ("expected_cost", "realised_cost", "decile_gap"):
        assert ours[name] == pytest.approx(theirs[name], rel=0.01)


@pytest.mark.baselines
@pytest.mark.slow
def test_a_sample_with_a_fifth_of_the_good_loans_trains_to_the_true_bad_rate(api):
    loans = book(4000)
    rng = np.random.default_rng(0)
    sample = [
        loan | {"features": loan["features"] | {"weight": 5 if loan["outcome"] == "good" else 1}}
        for loan in loans
        if loan["outcome"] == "bad" or rng.random() < 0.2
    ]
    api.store(sample)
    record = api.train(
        svm={"pairs": 0}, weight_feature="weight", policy={"limits": {"bad_approved": 0.2}}
    )
    bad_rate = np.mean([loan["outcome"] == "bad" for loan in loans])
    metrics = record["metrics"]
    assert "weight" in record["unused"]
    for figures in (
        metrics,
        metrics["baselines"]["logistic_regression"],
        metrics["baselines"]["gradient_boosting"],
    ):
        assert figures["mean_probability_bad"] == pytest.approx(bad_rate, rel=0.2)
    decisions = api.decide(*({"features": loan["features"]} for loan in book(1000, seed=1)))
    assert np.mean([decision["probability_bad"] for decision in decisions]) == pytest.approx(
        bad_rate, rel=0.1
    )


@pytest.mark.parametrize("form", ["amount", "level", "missing"])
def test_a_leak_that_marks_only_some_bad_loans_draws_a_warning(data, form):
    rng = np.random.default_rng(0)
    marked = ~data.good & (rng.random(len(data)) < 0.3)
    amounts = rng.lognormal(size=len(data))
    kind, values = {
        "amount": ("number", marked * amounts),
        "level": ("category", np.where(marked, "collections", "none").astype(object)),
        "missing": ("number", np.where(marked, np.nan, amounts)),
    }[form]
    assert leaks(data) == []
    [warning] = leaks(with_column(data, "recoveries", kind, values))
    assert (warning.key, warning.subject) == ("leak.partial", "recoveries")
    assert warning.parameters["share"] == pytest.approx(marked[~data.good].mean())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"svm": {"kernel": "additive", "norm": 2, "C": 0.03, "scaling": "even"}}, "less likely"),
        ({"svm": {"pairs": 0}}, "So it has no effect"),
        ({"svm": {"shares": {"additive": 1}}}, "So it has no effect"),
        ({"svm": {"shares": {"additive": 1}}, "allow": ["bankrupt"]}, "less likely"),
        ({"svm": {"pairs": 0}, "allow": ["bankrupt"]}, "less likely"),
        ({"svm": {"pairs": 0}, "monotone": {"bankrupt": "decreasing"}}, "Check that direction"),
    ],
)
def test_an_effect_against_a_features_own_evidence_draws_a_warning(data, options, expected):
    rng = np.random.default_rng(0)
    bankrupt = rng.random(len(data)) < 0.15
    score = rng.normal(size=len(data)) - 2.5 * bankrupt
    data = replace(
        data,
        types={"score": "number", "bankrupt": "category"},
        columns={"score": score, "bankrupt": np.where(bankrupt, "true", "false").astype(object)},
        positive=rng.random(len(data)) < expit(1.5 + score + 1.5 * bankrupt),
        own_costs=np.ones(len(data)),
        costs=np.tile([-1.0, 1, 0, 0], (len(data), 1)),
    )
    warnings = run_pipeline(data, TrainingOptions(**options, refit=False)).warnings
    [warning] = [notice.text for notice in warnings if notice.subject == "bankrupt"]
    assert "more often where 'bankrupt' is true" in warning
    assert expected in warning
