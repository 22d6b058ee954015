"""Which solver runs, and what the screen passes on."""

import numpy as np
import pytest

from cssvm.tuned import options
from tests.service.support import QUICK, book, places, refusal, trained_on
from tests.service.training.money import savings, unlabelled


@pytest.mark.parametrize(
    ("rows", "asked", "ran"),
    [
        (500, "auto", "smo"),
        (501, "auto", "low_rank"),
        (501, "smo", "smo"),
        (100, "low_rank", "low_rank"),
    ],
)
def test_size_picks_the_solver_unless_the_user_does(monkeypatch, rows, asked, ran):
    monkeypatch.setattr(options, "MAX_EXACT_ROWS", 500)
    convergence = trained_on(book(rows), **QUICK, solver=asked, landmarks=30).convergence
    assert convergence["solver"] == ran
    assert (convergence["support_vectors"] == 30) == (ran == "low_rank")


@pytest.mark.slow
def test_a_low_rank_version_decides_much_as_the_exact_one(api):
    api.store(book(2500))
    new = book(1500, seed=1)
    scores = {}
    saved = {}
    for solver in ("smo", "low_rank"):
        record = api.train(model=solver, svm=QUICK | {"solver": solver, "landmarks": 300})
        assert (record["convergence"]["solver"], record["convergence"]["converged"]) == (
            solver,
            True,
        )
        decisions = api.decide(*unlabelled(new), model=solver)
        scores[solver] = [decision["score"] for decision in decisions]
        saved[solver] = savings(decisions, new)
    assert 0 < np.abs(np.subtract(*scores.values())).mean() < 0.03
    assert saved["low_rank"] == pytest.approx(saved["smo"], abs=0.02)


@pytest.mark.slow
def test_a_large_search_screens_the_grid_and_solves_one_finalist_a_kernel():
    record = trained_on(book(7600), norm=2, scaling="even").parameters
    screened = record["screened"]
    tried = record["tried"]
    shapes = [(candidate["kernel"], candidate.get("gamma")) for candidate in tried]
    assert len(set(shapes)) == len(shapes) < len(screened) / 2
    assert {kernel for kernel, _ in shapes} == {"rbf+additive", "additive", "linear"}
    assert any(record["chosen"].items() <= candidate.items() for candidate in tried)
    assert min(candidate["mean_cost"] for candidate in tried) < 1.02 * min(
        candidate["mean_cost"] for candidate in screened
    )
    # A linear kernel loses nothing in the screen, so both solvers must judge it alike.
    [twin] = [
        candidate
        for candidate in screened
        if candidate["kernel"] == "linear" and candidate["C"] == tried[-1]["C"]
    ]
    assert twin["log_loss"] == pytest.approx(tried[-1]["log_loss"], rel=1e-4)


@pytest.mark.parametrize("svm", [{"solver": "fast"}, {"landmarks": 1_000_000}, {"costs": "none"}])
def test_an_unknown_option_or_too_many_landmarks_is_refused(idle_api, svm):
    idle_api.store(book())
    assert places(idle_api.post_train(svm=svm)) == [(None, f"svm.{next(iter(svm))}")]


def test_the_sign_rule_takes_exact_costs_and_refuses_tempered_ones(api):
    api.store(book())
    policy = {"rule": "svm_sign"}
    refused = refusal(api.post_train(svm={"costs": "tempered"}, policy=policy))
    assert "leave svm.costs out" in refused["detail"]
    assert api.train(policy=policy)["parameters"]["costs"] == "exact"
