"""What can be seen to be wrong at once gets a 4xx, and stores nothing."""

import pytest
from sqlalchemy import event

from service.training.schemas import TrainingRequest
from service.training.submission import submit_training
from tests.service.support import book, context_of, expect, places, refusal


def with_costs(costs):
    return [
        loan | {"costs": costs(loan["outcome"] == "good", **loan["costs"])} for loan in book(100)
    ]


def few_bad():
    loans = book(100)
    return [x for x in loans if x["outcome"] == "good"] + [
        x for x in loans if x["outcome"] == "bad"
    ][:3]


def bad_only_lately():
    return [x | {"outcome": "bad" if i >= 85 else "good"} for i, x in enumerate(book(100))]


@pytest.mark.parametrize(
    ("loans", "cause"),
    [
        (book(2), "at least 10 good and 10 bad"),
        (few_bad(), "and 3 bad"),
        ([loan | {"outcome": "good"} for loan in book(50)], "and 0 bad"),
        ([loan | {"outcome": None} for loan in book(50)], "0 good and 0 bad"),
        (bad_only_lately(), "leaves 0 bad"),
        (with_costs(lambda good, gain, loss: None), "cost_formula"),
        (with_costs(lambda good, gain, loss: {"gain": gain, "loss": 0}), "Only 0 bad"),
        (
            with_costs(lambda good, gain, loss: {"gain": gain * good, "loss": loss * (not good)}),
            "misclassification",
        ),
        (
            with_costs(lambda good, gain, loss: {"gain": gain if good else 1, "loss": loss}),
            "misclassification",
        ),
    ],
)
@pytest.mark.slow
def test_a_history_that_cannot_teach_is_refused(idle_api, loans, cause):
    assert cause in refusal(idle_api.post_train(applications=loans))["detail"]
    assert idle_api.everything("/datasets") == []
    idle_api.store(loans)
    assert cause in refusal(idle_api.post_train())["detail"]
    assert idle_api.everything("/jobs") == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"exclude": ["sx"]}, "exclude"),
        ({"cost_formula": {"gain": "amont", "loss": "1"}}, "cost_formula"),
        ({"cost_formula": {"gain": "1 +", "loss": "1"}}, "cost_formula.gain"),
        ({"svm": {"C": 0}}, "svm.C"),
        ({"svm": {"kernel": "precomputed"}}, "svm.kernel"),
        ({"policy": {"limits": {"bad_approved": 20}}}, "policy.limits.bad_approved"),
        ({"model": "a/b"}, "model"),
        ({"seed": -1}, "seed"),
        ({"dataset": None}, None),
    ],
)
@pytest.mark.slow
def test_a_bad_option_is_named(idle_api, body, field):
    idle_api.store(book(100))
    assert places(idle_api.post_train(**body)) == [(None, field)]


def test_a_formula_without_a_result_names_the_rows(idle_api):
    loans = with_costs(lambda good, gain, loss: None)
    idle_api.store(loans)
    lacking = [row for row, loan in enumerate(loans, 1) if loan["features"]["income"] is None]
    response = idle_api.post_train(cost_formula={"gain": "income / 50", "loss": "amount"})
    assert places(response) == [(row, "cost_formula.gain") for row in lacking]
    expect(idle_api.post_train(cost_formula={"gain": "amount / 5", "loss": "amount"}), 202)


def test_an_unknown_data_set_is_a_404(idle_api):
    assert "'loans'" in refusal(idle_api.post_train(), 404)["detail"]


def test_realised_money_is_refused_when_partly_blanked_or_mixed_with_own_costs(idle_api):
    partly = book()
    mixed = book()
    for number, (first, second) in enumerate(zip(partly, mixed, strict=True)):
        good = first["outcome"] == "good"
        if number % 3:
            first["costs"]["loss" if good else "gain"] = 0
        costs = second["costs"]
        second["costs"] = costs | {"loss": 0} if good else {"misclassification": costs["loss"]}
    for loans in (partly, mixed):
        assert (
            "gives the outcome away" in refusal(idle_api.post_train(applications=loans))["detail"]
        )


def test_a_formula_that_works_for_no_row_is_refused_even_if_no_row_needs_it(idle_api):
    idle_api.store(book(100))
    response = idle_api.post_train(cost_formula={"gain": "purpose * 2", "loss": "amount"})
    assert places(response) == [(None, "cost_formula.gain")]


@pytest.mark.postgres
def test_the_checks_before_a_job_leave_the_features_for_the_job_to_read(idle_api, database):
    idle_api.store(book(100))
    idle_api.store(book(10))  # so that revisions are looked up too
    statements = []
    event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    submit_training(context_of(database), TrainingRequest(dataset="loans"))
    assert [statement for statement in statements if "AS costs" in statement]
    assert not [statement for statement in statements if "AS features" in statement]
