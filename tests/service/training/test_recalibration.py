"""Recalibration as a revision. Later loans are drawn from a known shift of the model's own odds."""

import math
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from pypmml import Model
from scipy.special import expit, logit

from service.data.synthetic import as_known_on, with_end_dates
from tests.service.console.support import filled_in, finished, text
from tests.service.support import (
    applicant,
    approvable,
    as_csv,
    book,
    codes,
    expect,
    new_applications,
    places,
    refusal,
    rule,
)
from tests.service.test_stored_databases import opened

SCORECARD = {"kernel": "scorecard"}
TODAY = datetime.now(UTC).date()
# Defaults come evenly between these ages, in days, and the other loans are repaid at the last.
FIRST_DEFAULT = 120
TERM = 720


def decided(api, loans, version=1, **body):
    sent = [{"features": loan["features"], "costs": loan.get("costs")} for loan in loans]
    return api.decide(*sent, version=version, dry_run=True, **body)


def risks(api, loans, version=1):
    return np.array([decision["probability_bad"] for decision in decided(api, loans, version)])


def riskier(api, rows, shift, seed=5):
    """New loans, whose odds of default are exp(shift) times what version 1 says."""
    loans = book(rows, seed)
    draws = np.random.default_rng(seed).random(rows)
    is_bad = draws < expit(logit(risks(api, loans)) + shift)
    return [
        loan | {"outcome": "bad" if bad else "good"}
        for loan, bad in zip(loans, is_bad, strict=True)
    ]


def aged(loans, ages, today=TODAY):
    """The loans as they stand today, at these ages in days."""
    rng = np.random.default_rng(0)
    dated = []
    for loan, age in zip(loans, ages, strict=True):
        start = today - timedelta(int(age))
        lasts = int(rng.integers(FIRST_DEFAULT, TERM)) if loan["outcome"] == "bad" else TERM
        end = {"outcome_at": str(start + timedelta(lasts))} if lasts <= age else {"outcome": None}
        dated.append(loan | {"applied_at": str(start)} | end)
    return dated


def train_with_curve(api, **options):
    api.store(aged(book(3000), np.linspace(800, 1500, 3000)))
    assert api.train(svm=SCORECARD, **options)["loan_ages"]["default_curve"]


def without_end_dates(loans):
    return [loan | {"outcome_at": None} for loan in loans]


def grant(api, loans):
    """Approve the loans whatever their risk, and report those that have ended."""
    sure = {"costs": {"gain": 1000, "loss": 0.01}}
    fields = ("application_id", "features", "applied_at")
    api.decide(*({name: loan[name] for name in fields} | sure for loan in loans))
    fields = ("application_id", "outcome", "outcome_at")
    endings = [{name: loan.get(name) for name in fields} for loan in loans if loan["outcome"]]
    expect(api.client.post("/outcomes", json={"outcomes": endings}))


@pytest.mark.slow
def test_a_long_run_rate_becomes_the_mean_probability_and_keeps_the_order(trained):
    second = trained.revise(recalibrate={"bad_rate": 0.4})
    before = risks(trained, book())
    after = risks(trained, book(), 2)
    shift = second["recalibration"]["shift"]
    assert after.mean() == pytest.approx(0.4)
    assert logit(after) - logit(before) == pytest.approx(shift)
    first = trained.get("/models/default/versions/1")
    assert second["calibration"]["intercept"] == first["calibration"]["intercept"] - shift
    assert second["recalibration"]["evidence"]["loans"] == first["metrics"]["rows"]
    changes = trained.get("/models/default/versions/2/changes")
    assert (changes["same_fit"], changes["same_probabilities"]) == (True, False)
    assert "recalibration.shift" in [change["subject"] for change in changes["changes"]]


def test_what_cannot_set_a_level_is_refused_at_once(live):
    def cause(**body):
        return refusal(live.post_revise(**body))["detail"]

    for asked in ({}, {"outcomes": False}, {"outcomes": True, "bad_rate": 0.2}):
        assert "exactly one" in cause(recalibrate=asked)
    assert places(live.post_revise(recalibrate={"bad_rate": 20})) == [
        (None, "recalibrate.bad_rate")
    ]
    assert "svm_sign" in cause(recalibrate={"bad_rate": 0.2}, policy={"rule": "svm_sign"})
    assert "Of the 0 loans" in cause(recalibrate={"outcomes": True})
    assert "400 loans that the training had" in cause(recalibrate={"dataset": "loans"})
    refusal(live.post_revise(recalibrate={"dataset": "nothing"}), 404)

    live.store([loan | {"application_id": f"copy-{n}"} for n, loan in enumerate(book())], "copy")
    assert "in all but their id" in cause(recalibrate={"dataset": "copy"})
    # Half are open, and no date tells how old they are.
    undated = [loan | {"applied_at": None} for loan in book(600, 3)]
    live.store(undated[:300] + [loan | {"outcome": None} for loan in undated[300:]], "open")
    assert "300 of the 600 loans are open" in cause(recalibrate={"dataset": "open"})
    assert len(live.everything("/jobs")) == 1


@pytest.mark.slow
@pytest.mark.postgres
def test_later_loans_set_the_level_once_and_later_revisions_keep_it(trained):
    api = trained
    [stored] = api.decide(applicant())
    later = [loan | {"costs": None} for loan in riskier(api, 3000, 1)]
    api.store(later + book(), "later")
    second = api.revise(recalibrate={"dataset": "later"}, activate=True)
    done = second["recalibration"]
    bad_rate = np.mean([loan["outcome"] == "bad" for loan in later])
    assert done["shift"] == pytest.approx(1, abs=0.15)
    assert (done["loans"], done["left_out"]) == (3000, {"in_training": 400})
    assert risks(api, later, 2).mean() == pytest.approx(bad_rate)

    evidence = done["evidence"]
    assert evidence["observed_bad_rate"] == pytest.approx(bad_rate)
    assert evidence["before"]["predicted_bad_rate"] == pytest.approx(risks(api, later).mean())
    assert evidence["after"]["log_loss"] < evidence["before"]["log_loss"]
    for version, side in enumerate(("before", "after"), 1):
        approved = [made["decision"] == "approve" for made in decided(api, later, version)]
        assert evidence[side]["approval_rate"] == pytest.approx(np.mean(approved))

    relabelled = api.revise(2, labels={"income": "Pay"})
    ruled = api.revise(3, policy={"rules": [rule("never", "amount < 0")]})
    again = api.revise(4, recalibrate={"dataset": "later"})
    assert relabelled["recalibration"] == ruled["recalibration"] == done
    assert again["recalibration"]["shift"] == pytest.approx(done["shift"])
    for version in (relabelled, ruled, again):
        assert version["metrics"]["profit"] == pytest.approx(second["metrics"]["profit"])
        assert risks(api, book(20), version["version"]) == pytest.approx(risks(api, book(20), 2))

    assert api.replay(stored)["matches"]
    assert api.replay(api.decide(applicant())[0])["matches"]
    assert "was recalibrated on" in refusal(api.client.delete("/datasets/later"), 409)["detail"]
    afresh = api.train(like=5)
    assert "recalibration" not in afresh
    assert "Version 5 is recalibrated, and this version is not" in str(afresh["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("refit", [True, False])
def test_limits_and_metrics_hold_at_the_new_level(api, refit):
    api.store(book(5000))
    policy = {"limits": {"bad_rate": 0.1}, "grades": {"A": 0.1, "B": 0.3, "C": 1}}
    api.train(svm=SCORECARD, policy=policy, refit=refit)
    later = riskier(api, 5000, 1)
    api.store(later, "later")
    second = api.revise(recalibrate={"dataset": "later"})

    true_risks = expit(logit(risks(api, later)) + 1)
    old, new = (
        np.array([made["decision"] == "approve" for made in decided(api, later, version)])
        for version in (1, 2)
    )
    assert true_risks[old].mean() > 0.16
    assert true_risks[new].mean() == pytest.approx(0.1, abs=0.02)
    metrics = second["metrics"]
    assert metrics["reweighted"]
    assert metrics["bad_rate"] == pytest.approx(metrics["mean_probability_bad"])
    assert metrics["bad_rate"] == pytest.approx(true_risks.mean(), abs=0.03)
    assert metrics["served"]["approval_rate"] == pytest.approx(new.mean(), abs=0.04)
    assert not {"limit_missed", "grade_underestimated"} & {*codes(second.get("notices", []))}


@pytest.mark.slow
def test_a_scorecards_points_and_exports_follow(api):
    api.store(book(1500))
    first = api.train(svm=SCORECARD)
    second = api.revise(recalibrate={"bad_rate": 0.4})
    loans = book(30, 1)
    before = decided(api, loans, explain=True)
    after = decided(api, loans, 2, explain=True)
    moved = second["recalibration"]["shift"] * 20 / math.log(2)
    base = second["evidence"]["scorecard"]["base_points"]
    assert base == round(first["evidence"]["scorecard"]["base_points"] - moved, 1)
    for old, new in zip(before, after, strict=True):
        assert new["points"] == pytest.approx(old["points"] - moved)
        assert new["points"] == pytest.approx(base + sum(new["contributions"].values()))

    def exported(form):
        return api.client.get("/models/default/versions/2/scorecard", params={"format": form})

    expected = pytest.approx(risks(api, loans, 2), abs=1e-9)
    rows = [loan["features"] for loan in loans]
    assert exported("json").json()["base_points"] == base
    assert str(base) in exported("csv").text
    pmml = Model.fromString(exported("pmml").text)
    assert [pmml.predict(row)["probability_bad"] for row in rows] == expected
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE applications (application_id, {', '.join(rows[0])})")
        values = [(place, *row.values()) for place, row in enumerate(rows)]
        marks = ", ".join("?" * len(values[0]))
        connection.executemany(f"INSERT INTO applications VALUES ({marks})", values)
        assert [row[-1] for row in sorted(connection.execute(exported("sql").text))] == expected


@pytest.mark.slow
def test_sampling_weights_count(api):
    def sampled(loans):
        """One good loan in three is kept, and stands for three."""
        kept = [loan for n, loan in enumerate(loans) if loan["outcome"] == "bad" or n % 3 == 0]
        weights = {"good": {"weight": 3}, "bad": {"weight": 1}}
        return [loan | {"features": loan["features"] | weights[loan["outcome"]]} for loan in kept]

    training = sampled(book(2000))
    api.store(training)
    api.train(svm=SCORECARD, weight_feature="weight")
    api.revise(recalibrate={"bad_rate": 0.3})
    weights = [loan["features"]["weight"] for loan in training]
    assert np.average(risks(api, training, 2), weights=weights) == pytest.approx(0.3, abs=0.001)
    later = riskier(api, 4000, 0.7)
    for name, loans in {"whole": later, "sampled": sampled(later)}.items():
        api.store(loans, name)
        done = api.revise(recalibrate={"dataset": name})["recalibration"]
        assert done["shift"] == pytest.approx(0.7, abs=0.15)


@pytest.mark.slow
def test_a_data_set_of_young_loans_gives_the_true_level(api):
    train_with_curve(api)
    api.store(aged(riskier(api, 5000, 1), np.linspace(0, 400, 5000)), "young")
    done = api.revise(recalibrate={"dataset": "young"})["recalibration"]
    assert done["treatment"] == "default_curve"
    assert done["open_loans"] > 4500
    assert done["shift"] == pytest.approx(1, abs=0.25)


@pytest.mark.slow
def test_without_a_curve_open_loans_still_do_not_bias_the_level(trained):
    later = aged(riskier(trained, 5000, 0.5), np.linspace(0, 1400, 5000))
    undated = without_end_dates(later)
    for treatment, loans in {"weights": later, "mature_months": undated}.items():
        trained.store(loans, treatment)
        done = trained.revise(recalibrate={"dataset": treatment})["recalibration"]
        assert done["treatment"] == treatment
        assert done["shift"] == pytest.approx(0.5, abs=0.15)
    trained.store(later[:1500], "young")
    assert "are open" in refusal(trained.post_revise(recalibrate={"dataset": "young"}))["detail"]


@pytest.mark.slow
@pytest.mark.postgres
def test_own_loans_set_the_level_since_it_changed(api):
    train_with_curve(api)
    healthy = aged(riskier(api, 4000, 0), np.linspace(420, 1500, 4000))
    recent = aged(riskier(api, 3000, 1.2, seed=6), np.linspace(0, 420, 3000))
    grant(api, healthy)
    grant(api, recent)
    api.erase(recent[-1]["application_id"])
    # No report has covered these yet, so they are no sign of a better book.
    api.decide(*(approvable(f"late-{n}") | {"applied_at": "2020-01-01"} for n in range(50)))
    second = api.revise(recalibrate={"outcomes": True})
    done = second["recalibration"]
    assert done["loans"] + sum(done["left_out"].values()) <= len(healthy + recent)
    assert done["shift"] == pytest.approx(1.2, abs=0.3)
    assert abs((TODAY - date.fromisoformat(done["first_start"])).days - 420) < 62
    assert done["left_out"]["before_change"] > 3700
    assert "synthetic-" not in str(second)

    # The loans that set the level cannot test a guarantee too.
    api.store([loan for loan in recent if loan["outcome"]][:100], "own")
    guarantee = {"limits": {"bad_approved": 0.4, "confidence": 0.9}}
    refusal(api.post_revise(2, policy=guarantee, dataset="own"))


@pytest.mark.slow
def test_weighted_endings_show_no_change_in_a_steady_book(trained):
    starts = [str(TODAY - timedelta(int(age))) for age in np.linspace(0, 1000, 4000)]
    loans = zip(riskier(trained, 4000, 0), starts, strict=True)
    ended = with_end_dates([loan | {"applied_at": start} for loan, start in loans])
    grant(trained, as_known_on(ended, TODAY))
    done = trained.revise(recalibrate={"outcomes": True})["recalibration"]
    assert done["treatment"] == "weights"
    assert done["shift"] == pytest.approx(0, abs=0.2)
    assert "before_change" not in done["left_out"]


@pytest.mark.slow
def test_defaults_that_may_lie_beyond_the_horizon_set_no_level(api):
    train_with_curve(api, horizon_months=12)
    ended = aged(book(2000, 5), np.linspace(800, 1500, 2000))
    aging = aged(book(2000, 6), np.linspace(0, 1500, 2000))
    books = {
        "ended": without_end_dates(ended),
        "aging": without_end_dates(aging),
        "mixed": ended[:1000] + without_end_dates(ended[1000:]),
        "no-starts": [loan | {"applied_at": None} for loan in ended],
    }
    for name, loans in books.items():
        api.store(loans, name)
        cause = refusal(api.post_revise(recalibrate={"dataset": name}))["detail"]
        assert "within 12 months" in cause
        assert "outcome_at" in cause
    grant(api, books["aging"])
    assert "within 12 months" in refusal(api.post_revise(recalibrate={"outcomes": True}))["detail"]

    api.store(without_end_dates(ended[:20]) + ended[20:], "dated")
    done = api.revise(recalibrate={"dataset": "dated"})["recalibration"]
    assert done["shift"] == pytest.approx(0, abs=0.3)


@pytest.mark.slow
def test_end_dates_are_not_needed_if_defaults_stop_before_the_horizon(api):
    train_with_curve(api, horizon_months=36)
    api.store(without_end_dates(riskier(api, 2000, 1)), "later")
    done = api.revise(recalibrate={"dataset": "later"})["recalibration"]
    assert done["shift"] == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_nor_if_no_loan_is_older_than_the_horizon(api):
    train_with_curve(api, horizon_months=12)
    grant(api, without_end_dates(aged(book(4000, 5), np.linspace(200, 360, 4000))))
    done = api.revise(recalibrate={"outcomes": True})["recalibration"]
    assert done["shift"] == pytest.approx(0, abs=0.3)


@pytest.mark.slow
def test_a_guarantee_is_tested_again_on_other_loans(trained):
    api = trained
    guarantee = {"limits": {"bad_approved": 0.3, "confidence": 0.9}}
    setting = riskier(api, 600, 1)
    api.store(setting, "later")
    api.store(riskier(api, 600, 0, seed=6), "first")
    api.store(setting + riskier(api, 500, 1, seed=7), "both")
    api.revise(policy=guarantee, dataset="first")
    recalibrate = {"dataset": "later"}
    for dataset in (None, "later"):
        refused = api.post_revise(2, recalibrate=recalibrate, dataset=dataset)
        assert places(refused) == [(None, "dataset")]
    third = api.revise(2, recalibrate=recalibrate, dataset="both")
    assert third["guarantee_data"]["rows"] == 500
    assert third["recalibration"]["loans"] == 600


@pytest.mark.slow
def test_the_console_recalibrates_and_shows_the_evidence(trained):
    client = trained.client
    trained.store(riskier(trained, 500, 1), "later")
    path = "/console/models/default/versions/1/revise"
    form = filled_in(client.get(path)) | {"recalibrate-dataset": "later"}
    assert "exactly one" in text(client.post(path, data=form | {"recalibrate-bad-rate": "30"}), 422)
    assert "Version 2 is ready" in text(finished(trained, client.post(path, data=form)))
    for page in ("", "/report"):
        shown = text(client.get(f"/console/models/default/versions/2{page}"))
        assert "recalibrated on 500 loans of later" in shown
        assert "weighted to default at the recalibrated level" in shown
        assert "Observed default rate" not in shown
        assert ("Reweighted default rate" if page else "(weighted to the recalibrated") in shown


@pytest.mark.slow
def test_the_console_tells_counted_defaults_from_a_weighted_rate(api):
    api.store(aged(book(3000), np.linspace(0, 1500, 3000)))
    api.train(svm=SCORECARD)
    evidence = api.revise(recalibrate={"bad_rate": 0.3})["recalibration"]["evidence"]
    counted = evidence["defaults"] / evidence["loans"]
    assert counted > evidence["observed_bad_rate"] + 0.02
    shown = text(api.client.get("/console/models/default/versions/2"))
    assert f"{evidence['defaults']} defaulted, which is {counted:.1%}." in shown
    assert f"stands for, the bad rate is {evidence['observed_bad_rate']:.1%}" in shown


@pytest.mark.slow
def test_the_command_recalibrates_and_shows_the_evidence(commands):
    (commands.folder / "loans.csv").write_text(as_csv(book()))
    commands.run("import", "loans.csv", "--dataset", "loans")
    commands.run("train", "--dataset", "loans", "--kernel", "scorecard")
    shown = commands.run("models", "revise", "default", "1", "--recalibrate-bad-rate", "0.3").stdout
    assert "recalibrated to a mean PD of 30%" in shown
    assert "predicted_bad_rate" in shown
    assert "different levels of risk" in commands.run("models", "changes", "default", "2").stdout


@pytest.mark.slow
@pytest.mark.ci
def test_a_version_of_an_earlier_release_can_be_recalibrated(url, tmp_path):
    with opened("limits", url, tmp_path) as api:
        shift = api.revise(recalibrate={"bad_rate": 0.35})["recalibration"]["shift"]
        sent = new_applications(20)
        assert logit(risks(api, sent, 2)) - logit(risks(api, sent)) == pytest.approx(shift)
        assert all(api.replay(made)["matches"] for made in api.everything("/decisions"))
