"""A revision places its limits with the scores that the training stored, and fits nothing."""

import io
import json
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from cssvm import ScorecardSVC, TunedCostSVC
from service.core.errors import InvalidInput
from service.models.manifest import FORMAT
from service.platform.jobs import queue
from service.settings import Settings
from service.training import fitting
from service.training.evaluation import comparison
from service.training.evaluation.held_out import StoredScores
from service.training.job import store_version
from service.training.revisions import scores as revision_scores
from service.training.revisions.build import build_revision
from tests.service import quick_training
from tests.service.support import QUICK, book, codes, expect, rule
from tests.service.test_stored_databases import STORED

LOANS = [loan | {"application_id": f"loan-{place}"} for place, loan in enumerate(book(400))]
LIMITS = {"limits": {"bad_approved": 0.15}}
POLICY = {
    "limits": {"bad_approved": 0.05},
    "rules": [rule("debt", "debt_ratio > 0.5")],
    "adjust": {"gain": "0.8 * gain"},
}
GUARANTEE = {"limits": {"bad_approved": 0.3, "confidence": 0.8}}


class Jobs:
    """Runs each job in this process, where a test can see what it fits."""

    def __init__(self, api, database):
        self.api = api
        self.database = database

    def train(self, **options):
        return self._run(self.api.post_train(**options), quick_training.build_version)

    def revise(self, version=1, **body):
        queued = self.api.client.post(f"/models/default/versions/{version}/revise", json=body)
        with patch.object(comparison, "RESAMPLES", 200):
            return self._run(queued, build_revision)

    def file_of(self, version):
        with self.database.read() as connection:
            return queue.read_file(connection, version["job_id"])

    def _run(self, queued, build):
        with self.database.write() as connection:
            claim = queue.claim_job(connection, expect(queued, 202)["job_id"])
        new = build(self.database, claim, lambda share: None, Settings())
        with self.database.write() as connection:
            queue.succeed(connection, claim, store_version, new)
        return self.api.get("/models/default")["versions"][-1]


@pytest.fixture
def jobs(idle_api, database):
    idle_api.store(LOANS)
    return Jobs(idle_api, database)


def is_bad(loan):
    return loan["outcome"] == "bad"


@contextmanager
def no_fits():
    refusal = AssertionError("a model was fitted")
    with (
        patch.object(TunedCostSVC, "fit", side_effect=refusal),
        patch.object(ScorecardSVC, "fit", side_effect=refusal),
    ):
        yield


def as_an_earlier_release_stored_them():
    """With the test rows' scores only, so that a revision must repeat the fits."""
    unpack = StoredScores.unpack

    def only_test_scores(content):
        return replace(unpack(content), measured_fit=None, refit=None)

    return patch.object(StoredScores, "unpack", only_test_scores)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"svm": {}}, id="ensemble"),
        pytest.param({"svm": {"kernel": "scorecard", "pairs": 0}}, id="scorecard"),
        pytest.param({"svm": QUICK, "refit": False}, id="not refitted"),
        pytest.param({"svm": QUICK, "policy": GUARANTEE}, id="rows set aside"),
    ],
)
def test_a_new_limit_fits_nothing_and_gives_what_repeating_the_fit_gives(jobs, options):
    jobs.train(**options)
    with no_fits():
        revised = jobs.revise(policy=POLICY)
    with as_an_earlier_release_stored_them():
        refitted = jobs.revise(policy=POLICY)
    assert revised["metrics"]["limits"]["overridden"] > 0
    revised["metrics"]["served"].pop("out_of_fold_approval_rate", None)  # it needs stored scores
    for part in ("decision_rule", "metrics", "evidence"):
        assert revised[part] == up_to_rounding(refitted[part])


def up_to_rounding(figures):
    """A repeated fit starts cold, where the search started from its last candidate."""
    return json.loads(
        json.dumps(figures), parse_float=lambda text: pytest.approx(float(text), rel=1e-12)
    )


def test_a_limit_holds_on_an_earlier_table_that_todays_fit_does_not_repeat(jobs, monkeypatch):
    loans = book(2000, seed=2)
    jobs.api.store(loans, "more")

    def hiding_the_debt(self, table, stakes):
        return -2.5 * (table.columns["debt_ratio"] - 0.3)

    with patch.object(ScorecardSVC, "_offsets", hiding_the_debt):
        jobs.train(dataset="more", svm={"pairs": 0}, allow=["debt_ratio"])
    monkeypatch.setattr(revision_scores, "FIRST_SAFE_FORMAT", FORMAT + 1)
    with as_an_earlier_release_stored_them():
        jobs.revise(policy={"limits": {"bad_approved": 0.2}})
    gainful = {"gain": 1000, "loss": 1}
    bad = [
        {"features": loan["features"], "costs": gainful} for loan in book(4000, 9) if is_bad(loan)
    ]
    decisions = jobs.api.decide(*bad, version=2, dry_run=True)
    approved = np.mean([decision["decision"] == "approve" for decision in decisions])
    assert approved == pytest.approx(0.2, abs=0.02)


def test_a_refit_without_folds_of_its_own_uses_the_first_fits_and_the_test_rows(jobs, monkeypatch):
    monkeypatch.setattr(fitting, "ROWS_TO_KEEP_CALIBRATION", 200)
    stored = StoredScores.unpack(jobs.file_of(jobs.train(svm={"shares": {"additive": 1}})))
    assert stored.refit is None
    scores = stored.measured_fit.with_test_rows(stored.test)
    assert scores.places.tolist() == list(range(1, len(LOANS) + 1))
    assert (scores.log_odds[stored.test.places - 1] == stored.test.assessment.log_odds).all()
    with no_fits():
        jobs.revise(policy=LIMITS)
    bad = [{"features": loan["features"], "costs": loan["costs"]} for loan in LOANS if is_bad(loan)]
    decisions = jobs.api.decide(*bad, version=2, dry_run=True)
    assert 0.05 < np.mean([decision["decision"] == "approve" for decision in decisions]) <= 0.15


def test_a_guarantee_on_the_fit_that_was_measured_fits_nothing(jobs):
    jobs.train(refit=False)
    later = [loan | {"application_id": f"later-{n}"} for n, loan in enumerate(book(300, seed=7))]
    jobs.api.store(later, "later")
    with no_fits():
        assert jobs.revise(policy=GUARANTEE, dataset="later")["guarantee_data"]["rows"] == 300


def test_the_file_holds_only_places_and_what_the_models_said(jobs):
    said = {"places", "score", "log_odds", "estimated_costs"}
    with np.load(io.BytesIO(jobs.file_of(jobs.train()))) as arrays:
        assert {name.rpartition(".")[2] for name in arrays} == said


def test_the_scores_of_erased_loans_play_no_part(jobs):
    jobs.train()
    erased = np.arange(1, 60)
    jobs.api.erase(*(LOANS[place - 1]["application_id"] for place in erased))
    unpack = StoredScores.unpack

    def with_erased_scores_spoilt(content):
        stored = unpack(content)
        for scores in (stored.measured_fit, stored.refit):
            scores.log_odds[np.isin(scores.places, erased)] = np.nan
        return stored

    with no_fits():
        revised = jobs.revise(policy=LIMITS)
        with patch.object(StoredScores, "unpack", with_erased_scores_spoilt):
            spoilt = jobs.revise(policy=LIMITS)
    assert "erased_loans" in codes(revised["notices"])
    assert 0 < revised["decision_rule"]["thresholds"]["approve_up_to_probability_bad"] < 1
    assert revised["decision_rule"] == spoilt["decision_rule"]
    assert revised["metrics"] == spoilt["metrics"]


def test_no_limit_is_placed_once_all_the_bad_loans_of_the_fit_are_erased(jobs):
    stored = StoredScores.unpack(jobs.file_of(jobs.train()))
    fitted_to = [LOANS[place - 1] for place in stored.measured_fit.places]
    jobs.api.erase(*(loan["application_id"] for loan in fitted_to if is_bad(loan)))
    with pytest.raises(InvalidInput, match="All the bad loans that the model was fitted to"):
        jobs.revise(policy=LIMITS)


def test_a_stored_file_of_scores_opens_whole():
    """Of a refitted RBF on `LOANS`. Never rewrite the file."""
    stored = StoredScores.unpack((STORED / "scores-0009.npz").read_bytes())
    assert sorted([*stored.test.places, *stored.measured_fit.places]) == list(range(1, 401))
    assert stored.refit.places.tolist() == list(range(1, 401))
    parts = (
        stored.test.assessment,
        stored.measured_fit,
        stored.measured_fit.in_sample,
        stored.refit,
    )
    assert [part.score[0] for part in parts] == pytest.approx(
        [0.336602, 0.550668, 0.643746, 0.570884], abs=1e-6
    )
    assert [part.log_odds[0] for part in parts] == pytest.approx(
        [1.561328, 2.19525, 2.476234, 2.264974], abs=1e-6
    )
