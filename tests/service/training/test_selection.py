"""Retraining on a model's own approvals."""

from datetime import date, timedelta

import pytest

from service.data.snapshots import get_snapshot
from service.data.synthetic import with_bureau_codes
from service.models.registry import Registry
from service.training.own_approvals import find_own_approvals
from service.training.revisions.rows import read_frame
from tests.service.support import as_csv, book, change, codes, expect, refusal, rule


def applicants(rows, seed, year):
    """A strict synthetic lender's, with the outcomes that they would have. All years are alike."""
    loans = book(rows, seed)
    for place, loan in enumerate(loans):
        loan["costs"]["gain"] = round(loan["costs"]["gain"] / 6, 2)
        loan["applied_at"] = str(date(year, 1, 1) + timedelta(place * 365 // rows))
    return loans


def as_sent(loan):
    return {name: loan[name] for name in ("application_id", "features", "costs", "applied_at")}


def send(api, loans, **body):
    """Decide the loans, and return those that were approved."""
    decided = zip(loans, api.decide(*map(as_sent, loans), **body), strict=True)
    return [loan for loan, decision in decided if decision["decision"] == "approve"]


def report_and_import(api, loans, dataset="loans"):
    expect(api.post_outcomes(*((loan["application_id"], loan["outcome"]) for loan in loans)))
    expect(api.client.post(f"/datasets/{dataset}/outcomes", json={}), 201)


@pytest.mark.slow
def test_three_retrainings_report_what_applicants_will_get(api):
    api.store(applicants(2000, 0, 2019))
    version = api.train()
    unseen = applicants(2000, 9, 2024)
    for cycle in (1, 2, 3):
        report_and_import(api, send(api, applicants(2000, cycle, 2019 + cycle)))
        version = api.train(like=version["version"], activate=True)
        truth = len(send(api, unseen, dry_run=True)) / len(unseen)
        assert version["metrics"]["approval_rate"] == pytest.approx(truth, abs=0.04)
        assert version["recent_applications"]["approval_rate"] == pytest.approx(truth, abs=0.03)
        assert version["own_approvals"]["measured_on_others"]
        assert "drift" not in codes(version.get("notices", []))


@pytest.mark.slow
@pytest.mark.parametrize("some_open", [False, True])
def test_limits_and_the_drift_profile_describe_applicants(api, database, some_open):
    """Many of the rows are approvals, so a limit placed on all rows would miss by far."""
    api.store([loan | {"outcome_at": ended(loan)} for loan in applicants(1500, 0, 2015)])
    api.train()
    approved = send(api, applicants(6000, 1, 2020))
    reports = [
        {name: loan[name] for name in ("application_id", "outcome")} | {"outcome_at": ended(loan)}
        for loan in approved
        if ended(loan) < "2022-06" or not some_open
    ]
    expect(api.client.post("/outcomes", json={"outcomes": reports}))
    expect(api.client.post("/datasets/loans/outcomes", json={}), 201)

    unseen = applicants(2000, 9, 2024)
    limited = api.train(policy={"limits": {"approval_rate": 0.5}})
    assert limited["own_approvals"]["rows"] == len(approved)
    assert (limited["loan_ages"]["treatment"] == "split") == some_open
    assert limited["metrics"]["bad_rate"] == pytest.approx(bad_rate(unseen), abs=0.05)
    revised = api.revise(2, policy={"limits": {"good_declined": 0.3}})
    for name in ("rows", "auc"):
        assert revised["metrics"][name] == limited["metrics"][name]
    guaranteed = api.train(policy={"limits": {"good_declined": 0.3, "confidence": 0.9}})

    def approval_rate(version, loans):
        return len(send(api, loans, version=version["version"], dry_run=True)) / len(loans)

    good = [loan for loan in unseen if loan["outcome"] == "good"]
    assert approval_rate(limited, unseen) == pytest.approx(0.5, abs=0.05)
    assert 1 - approval_rate(revised, good) == pytest.approx(0.3, abs=0.05)
    assert 1 - approval_rate(guaranteed, good) <= 0.3
    decided = api.decide(*map(as_sent, unseen), version=2, dry_run=True)
    profile = Registry(database).load("default", 2).profile
    assert profile.score.psi([decision["score"] for decision in decided]) < 0.05


def ended(loan):
    """Defaults come after half a year, and repayments after two."""
    days = 180 if loan["outcome"] == "bad" else 730
    return str(date.fromisoformat(loan["applied_at"]) + timedelta(days))


def bad_rate(loans):
    return sum(loan["outcome"] == "bad" for loan in loans) / len(loans)


def own_ids(database, dataset="loans", model="default"):
    with database.read() as connection:
        snapshot = get_snapshot(connection, dataset)
        frame = read_frame(connection, snapshot, snapshot.summary)
        places = find_own_approvals(connection, model, snapshot, frame)
    return set(frame["application_id"].gather(places - 1))


def ids_of(loans):
    return {loan["application_id"] for loan in loans}


def renumbered(loans):
    return [loan | {"application_id": str(row)} for row, loan in enumerate(loans, 1)]


@pytest.mark.postgres
def test_own_approvals_are_known_however_they_reached_the_data_set(live, database):
    loans = applicants(200, 1, 2020)
    approved = send(live, loans)
    granted = next(loan for loan in loans if loan not in approved)
    [declined] = live.get("/decisions", application_id=granted["application_id"])["items"]
    expect(live.post_review(declined, "approve", "Known to the branch"))
    report_and_import(live, approved[:10])
    serviced = [
        loan | {"features": loan["features"] | {"amount": 1}} for loan in (*approved[10:], granted)
    ]
    live.store(as_csv(serviced))
    assert own_ids(database) == ids_of([*approved, granted])
    assert own_ids(database, model="other") == set()


@pytest.mark.slow
@pytest.mark.parametrize("stored_first", [True, False])
def test_a_history_that_was_sent_to_predict_is_not_selected(live, database, stored_first):
    history = applicants(200, 1, 2019)
    if stored_first:
        live.store(history, "book")
    passed = send(live, history)
    live.store(history, "book")
    report_and_import(live, passed, "book")
    assert passed
    assert own_ids(database, "book") == set()

    approved = send(live, applicants(200, 2, 2020))
    report_and_import(live, approved, "book")
    own = own_ids(database, "book")
    # Those between the history's last decline and the first real one may be either.
    assert own >= ids_of(approved)
    assert len(own) <= len(approved) + (0 if stored_first else 2)


def test_ids_that_merely_collide_are_not_own_approvals(live, database):
    approved = send(live, renumbered(applicants(200, 1, 2020)))
    live.store(renumbered(applicants(200, 2, 2019)), "book")
    assert own_ids(database, "book") == set()
    report_and_import(live, approved, "book")
    assert own_ids(database, "book") == ids_of(approved)


@pytest.mark.slow
def test_a_version_that_saw_only_approvals_is_blocked_and_so_is_its_revision(trained):
    loans = book(1200, 1)
    for loan in loans:
        loan["costs"]["gain"] /= 2
    approved = send(trained, loans)
    report_and_import(trained, approved, "approvals")
    version = trained.train(dataset="approvals", activate=True)
    assert "selected_sample" in codes(version["blockers"])
    assert version["own_approvals"] == {
        "rows": len(approved),
        "declined_share": pytest.approx(1 - len(approved) / len(loans)),
        "measured_on_others": False,
    }
    assert trained.get("/models/default")["active_version"] == 1
    refusal(trained.post_activate(2), 409)
    revised = trained.revise(2, policy={"rules": [rule("large", "amount > 30000")]})
    assert "selected_sample" in codes(revised["blockers"])

    report_and_import(trained, approved)
    assert trained.train()["blockers"] == []


@pytest.mark.slow
def test_approvals_of_a_model_that_declines_few_only_warn(trained):
    loans = book(400, 1)
    for loan in loans:
        loan["costs"]["gain"] *= 20
    approved = send(trained, loans)
    assert 0.8 < len(approved) / len(loans) < 1
    report_and_import(trained, approved, "approvals")
    version = trained.train(dataset="approvals")
    assert version["blockers"] == []
    assert "measured_on_approvals" in codes(version["notices"])


@pytest.mark.slow
@pytest.mark.postgres
def test_a_version_gives_its_approval_rate_on_recent_applications(trained, database):
    loans = book(102, 1)
    send(trained, loans[:29])
    assert "recent_applications" not in trained.train()
    send(trained, loans)
    erased, damaged, *kept = loans
    trained.erase(erased["application_id"])
    key = damaged["application_id"]
    change(database, f"UPDATE decisions SET application = '[]' WHERE application_id = '{key}'")

    revised = trained.revise(policy={"rules": [rule("large", "amount > 8000")]})
    rates = [len(send(trained, kept, dry_run=True, version=number)) / 100 for number in (3, 1)]
    assert rates[0] < rates[1]
    assert revised["recent_applications"] == {
        "rows": 100,
        "skipped": 0,
        "approval_rate": rates[0],
        "referral_rate": 0,
        "live_version": 1,
        "live_approval_rate": rates[1],
        "live_referral_rate": 0,
    }
    for path in ("/console/models/default/versions/3", "/models/default/versions/3/report"):
        assert f"this version approves {rates[0]:.1%}" in trained.client.get(path).text

    trained.store(with_bureau_codes(book()), "wider")
    recent = trained.train(dataset="wider")["recent_applications"]
    assert (recent["rows"], recent["skipped"], recent["approval_rate"]) == (0, 100, None)
    assert "is unknown" in trained.client.get("/console/models/default/versions/4").text


@pytest.mark.slow
def test_own_approvals_do_not_make_up_the_rows_that_a_guarantee_needs(trained):
    report_and_import(trained, send(trained, book(1500, 1)))
    limits = {"good_declined": 0.01, "confidence": 0.95}
    job = expect(trained.post_train(wait=120, policy={"limits": limits}))
    assert job["status"] == "failed"
    assert "own approvals do not count" in job["error"]


@pytest.mark.slow
def test_a_guarantee_on_later_loans_counts_no_own_approval(trained):
    report_and_import(trained, send(trained, applicants(1500, 1, 2024)), "later")
    policy = {"limits": {"good_declined": 0.3, "confidence": 0.9}}
    refused = refusal(trained.post_revise(policy=policy, dataset="later"))
    assert "own approvals do not count" in refused["detail"]

    trained.store(applicants(300, 2, 2025), "later")
    assert trained.revise(policy=policy, dataset="later")["guarantee_data"]["rows"] == 300
