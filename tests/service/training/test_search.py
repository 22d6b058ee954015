"""Which solver runs, and what the screen passes on."""

import numpy as np
import pytest

from service.applications.batches import typed_batch
from service.applications.schemas import Application
from service.applications.summary import Summary
from service.applications.uploads import listed
from service.training import pipeline
from service.training.history import read_history
from service.training.schemas import TrainingOptions
from tests.service.support import QUICK, book, places
from tests.service.training.test_training import savings, unlabelled


def trained_on(loans, **svm):
    options = TrainingOptions(svm=svm, refit=False)
    batch = typed_batch(listed([Application(**loan) for loan in loans]), Summary())
    history, _ = read_history(batch.records, batch.summary.types, options)
    return pipeline.train(history, options, lambda share: None)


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
    monkeypatch.setattr(pipeline, "MOST_EXACT_ROWS", 500)
    convergence = trained_on(book(rows), **QUICK, solver=asked, landmarks=30).convergence
    assert convergence["solver"] == ran
    assert (convergence["support_vectors"] == 30) == (ran == "low_rank")


def test_a_low_rank_version_decides_much_as_the_exact_one(api):
    api.store(book(2500))
    new, scores, saved = book(1500, seed=1), {}, {}
    for solver in ("smo", "low_rank"):
        record = api.train(model=solver, svm=QUICK | {"solver": solver, "landmarks": 300})
        assert (record["convergence"]["solver"], record["convergence"]["converged"]) == (
            solver,
            True,
        )
        decisions = api.decide(*unlabelled(new), model=solver)
        scores[solver], saved[solver] = (
            [each["score"] for each in decisions],
            savings(decisions, new),
        )
    assert 0 < np.abs(np.subtract(*scores.values())).mean() < 0.03
    assert saved["low_rank"] == pytest.approx(saved["smo"], abs=0.02)


def test_a_large_search_screens_the_grid_and_solves_one_finalist_a_kernel():
    record = trained_on(book(8000), norm=2).parameters
    screened, tried = record["screened"], record["tried"]
    assert len(screened) == 18
    assert [(each["kernel"], each.get("gamma")) for each in tried] == list(
        dict.fromkeys((each["kernel"], each.get("gamma")) for each in screened)
    )
    assert any(record["chosen"].items() <= each.items() for each in tried)
    assert min(each["mean_cost"] for each in tried) < 1.02 * min(
        each["mean_cost"] for each in screened
    )
    # A linear kernel loses nothing in the screen, so both solvers must judge it alike.
    [twin] = [
        each for each in screened if each["kernel"] == "linear" and each["C"] == tried[-1]["C"]
    ]
    assert twin["log_loss"] == pytest.approx(tried[-1]["log_loss"], rel=1e-4)


@pytest.mark.parametrize("svm", [{"solver": "fast"}, {"landmarks": 1_000_000}])
def test_an_unknown_solver_or_too_many_landmarks_is_refused(idle_api, svm):
    idle_api.store(book())
    assert places(idle_api.post_train(svm=svm)) == [(None, f"svm.{next(iter(svm))}")]
