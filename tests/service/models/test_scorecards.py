import io
import json
import zipfile
from statistics import fmean

import pytest
from sqlalchemy import select

from service.data.synthetic import with_bureau_codes
from service.models.manifest import unpack
from service.platform.db import tables
from tests.service.console.support import MARKUP, send, text
from tests.service.support import applicant, book, expect, refusal, rule

CODES = {"months_since_arrears": {"-7": "No arrears on record", "-9": "No bureau record"}}
REQUEST = {
    "svm": {"C": 0.03, "pairs": 2},
    "monotone": {"income": "decreasing", "owns_home": "decreasing"},
    "special_values": CODES,
    "reason_codes": {
        "debt_ratio": {"code": "R01", "text": "Debts are too high."},
        "income": {"code": "R03", "text": "Income is too low."},
        "late_payments": {"code": "R02"},
        "months_since_arrears": {"code": "R02"},
    },
}
DEAR = {"gain": 100, "loss": 5000}


def coded_book(rows=2000):
    return with_bureau_codes(book(rows))


def coded(costs=None, **changes):
    return applicant(costs, **{"months_since_arrears": -7} | changes)


@pytest.mark.postgres
def test_a_scorecard_is_recorded_decides_with_codes_replays_and_is_monitored(api):
    loans = coded_book()
    for loan in loans:
        loan["features"]["constant"] = 1
    api.store(loans)
    record = api.train(**REQUEST, policy={"limits": {"bad_approved": 0.3}})
    assert record["parameters"]["chosen"]["kernel"] == "scorecard"
    assert record["convergence"]["converged"]
    assert record["monotone"].keys() == loans[0]["features"].keys() - {"purpose"}
    assert (record["monotone"]["debt_ratio"], record["monotone_chosen_by"]["debt_ratio"]) == (
        "increasing",
        "evidence",
    )
    assert record["monotone_chosen_by"]["income"] == "user"
    assert "look like codes" not in " ".join(record["warnings"])
    table = api.get("/models/default/versions/1/scorecard")
    described = table.pop("features")
    assert table == record["evidence"]["scorecard"]
    assert described.keys() == table["reference"].keys()
    assert "constant" not in table["reference"]

    risky = coded(DEAR, debt_ratio=0.7, late_payments=1, months_since_arrears=-9, income=None)
    declined, approved = api.decide(risky, coded(constant=5), explain=True)
    assert (declined["decision"], approved["decision"]) == ("decline", "approve")
    assert not any("training range" in warning for warning in declined["warnings"])
    for decision in (declined, approved):
        assert table["base_points"] + sum(decision["contributions"].values()) == pytest.approx(
            decision["points"]
        )
        assert 1 / decision["probability_bad"] - 1 == pytest.approx(
            50 * 2 ** ((decision["points"] - 600) / 20)
        )
        assert api.replay(decision)["matches"]
    texts = {reason["code"]: reason["text"] for reason in declined["reasons"]}
    assert texts["R01"] == "Debts are too high."
    assert texts["R02"] == "Months since arrears: No bureau record."
    assert texts["R03"] == "Income was not provided."
    lost = {
        name: table["reference"][name] - points
        for name, points in declined["contributions"].items()
    }
    totals = {
        "R01": lost["debt_ratio"],
        "R02": lost["late_payments"] + lost["months_since_arrears"],
        "R03": lost["income"],
    }
    assert list(texts) == ["costs", *sorted(totals, key=totals.get, reverse=True)]
    stored = api.get(f"/decisions/{declined['decision_id']}")
    assert (stored["points"], stored["reasons"]) == (declined["points"], declined["reasons"])
    assert "contributions" not in stored
    assert "R01" in api.client.get("/decisions.csv").text
    assert api.get("/models/default/monitoring")["items"][0]["drift"]

    # No reason points the wrong way, and an estimate stands in for absent costs.
    decisions = api.decide(*({"features": loan["features"]} for loan in loans[:400]))
    words = {"increasing": "too low", "decreasing": "too high"}
    reasons = [reason for decision in decisions for reason in decision["reasons"]]
    assert sum(" too " in reason["text"] for reason in reasons) > 100
    assert [
        r for r in reasons if words.get(record["monotone"].get(r["feature"]), "?") in r["text"]
    ] == []


def test_the_artefact_holds_no_applicants_own_values(api, database):
    loans = coded_book(600)
    for place, loan in enumerate(loans):
        loan["features"]["income"] = 20_000.37 + 101 * place
        loan["features"]["purpose"] = "falconry" if place < 4 else loan["features"]["purpose"]
    loans[1]["features"]["years_employed"] = 117
    loans[0]["costs"] = {"gain": 43_219.87, "loss": 87_654.32}
    api.store(loans)
    api.train(**REQUEST)
    with database.read() as connection:
        data = connection.scalar(select(tables.versions.c.artefact))
    manifest = zipfile.ZipFile(io.BytesIO(data)).read("manifest.json").decode()
    numbers = set()
    json.loads(manifest, parse_float=lambda literal: numbers.add(float(literal)))
    assert "falconry" not in manifest
    assert not numbers & {loan["features"]["income"] for loan in loans}
    assert 117 not in numbers
    costs = unpack(data).scorer.cost_model
    assert [float(f"{bound:.3g}") for bound in (*costs.lowest, *costs.highest)] == [
        *costs.lowest,
        *costs.highest,
    ]
    assert api.decide(coded(income=20_000.37))[0]["warnings"] == []


def test_a_kernel_takes_codes_explains_itself_and_has_no_table(api):
    api.store(coded_book(1000))
    codes = {
        "*": {"-9": "No bureau record", "-8": "Unused"},
        "months_since_arrears": {"-7": "None"},
    }
    record = api.train(special_values=codes, reason_codes=REQUEST["reason_codes"])
    assert "monotone" not in record
    assert "No row has the special value -8" in " ".join(record["warnings"])
    assert all(effect["bands"] for effect in record["evidence"]["effects"]["features"])
    unknown, unused, blank = api.decide(
        *(coded(DEAR, months_since_arrears=m, debt_ratio=0.6) for m in (-9, -8, None)), explain=True
    )
    assert "Months since arrears: No bureau record." in [
        reason["text"] for reason in unknown["reasons"]
    ]
    assert "points" not in unknown
    assert unknown["contributions"]["months_since_arrears"] < 0
    assert unused["score"] == pytest.approx(blank["score"])
    assert "no row had" in unused["warnings"][0]
    assert (
        "kernel rbf"
        in refusal(api.client.get("/models/default/versions/1/scorecard"), 409)["detail"]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"monotone": {"income": "decreasing"}, "svm": {"kernel": "rbf"}},
            "needs the kernel scorecard",
        ),
        ({"svm": {"kernel": "scorecard", "norm": 1}}, "does not apply"),
        ({"monotone": {"purpose": "increasing"}}, "no number or boolean"),
        ({"monotone": {"typo": "increasing"}}, "not a feature"),
        ({"reason_codes": {"typo": {"code": "R1"}}}, "not a feature"),
        ({"special_values": {"purpose": {"-7": "None"}}}, "must be a number"),
        ({"special_values": {"income": {"none": "None"}}}, "must be a number"),
        ({"weight_feature": "income"}, "must be above 0"),
        (
            {
                "weight_feature": "amount",
                "policy": {"limits": {"bad_approved": 0.5, "confidence": 0.9}},
            },
            "same weight",
        ),
    ],
)
@pytest.mark.slow
def test_a_request_that_cannot_be_met_is_refused_at_once(idle_api, options, cause):
    idle_api.store(book(200))
    assert cause in refusal(idle_api.post_train(**{"svm": {}} | options))["detail"]


@pytest.mark.slow
def test_like_fills_in_what_a_request_leaves_out(api):
    api.store(coded_book(400))
    referral = {"fee": 100.0, "accuracy": 0.9}
    first = api.train(**REQUEST, exclude=["purpose"], policy={"referral": referral}, activate=True)[
        "options"
    ]

    def options_like(**body):
        job = expect(api.client.post("/train?wait=60", json={"like": 1, **body}))
        return api.get(f"/models/default/versions/{job['version']}")["options"]

    limits = {"bad_approved": 0.5, "confidence": 0.6}
    second = options_like(svm={"C": 1}, policy={"limits": limits}, reason_codes=None)
    assert second["svm"] == first["svm"] | {"C": 1}
    assert (second["policy"]["referral"], second["refit"]) == (referral, False)
    assert [second.get(name) for name in ("exclude", "monotone", "reason_codes")] == [
        ["purpose"],
        first["monotone"],
        None,
    ]
    third = options_like(svm={"kernel": "linear", "C": 1, "norm": 2})
    assert (third.get("monotone"), third["special_values"]) == (None, CODES)
    assert api.get("/models/default")["active_version"] == 1
    refusal(api.client.post("/train", json={"like": 9}), 404)
    once = {"Idempotency-Key": "once"}
    expect(api.client.post("/train", json={"like": 1}, headers=once), 202)
    refusal(api.client.post("/train", json={"like": 1, "exclude": []}, headers=once))


@pytest.mark.slow
def test_the_console_trains_a_scorecard_and_shows_its_table_as_text(api):
    loans = coded_book(600)
    for loan in loans:
        loan["features"][MARKUP] = MARKUP * loan["features"].pop("owns_home") or "no"
    api.store(loans)
    fields = {
        "scorecard": "yes",
        "model": "default",
        "pairs": "0",
        "direction-income": "decreasing",
    }
    fields |= {"code-debt_ratio": "R01", "special_values": f"months_since_arrears:-7={MARKUP}"}
    assert "FEATURE:CODE=MEANING" in text(
        send(api.client, "/console/train?dataset=loans", **fields | {"special_values": "-7"}), 422
    )
    send(api.client, "/console/train?dataset=loans", **fields)
    api.job_when(api.get("/jobs")["items"][0], lambda job: job["ended_at"])
    record = api.get("/models/default/versions/1")
    base = "/console/models/default/versions/1"
    assert record["options"]["monotone"] == {"income": "decreasing"}
    assert record["options"]["reason_codes"] == {"debt_ratio": {"code": "R01", "text": None}}
    assert f"{base}/scorecard" in api.client.get(base).text
    for page in (api.client.get(f"{base}/{subpage}") for subpage in ("scorecard", "report")):
        assert "<img" not in page.text
        assert "The modeller" in text(page)
        assert page.text.count("The points of the table above") == len(
            record["evidence"]["scorecard"]["terms"]
        )
    assert api.client.get(f"{base}/scorecard?format=sql").text.startswith("WITH")
    assert "?format=sql&amp;dialect=mysql" in api.client.get(f"{base}/scorecard").text
    assert "`income`" in api.client.get(f"{base}/scorecard?format=sql&dialect=mysql").text


def test_with_nothing_to_learn_the_table_is_empty_and_the_sign_still_follows_the_money(api):
    loans = [loan | {"features": {"x": 1, "amount": 5}, "costs": None} for loan in book(200)]
    api.store(loans)
    formula = {"gain": "amount", "loss": "100 * amount"}
    api.train(svm={"kernel": "scorecard"}, cost_formula=formula, policy={"rule": "svm_sign"})
    assert api.get("/models/default/versions/1/scorecard")["terms"] == []
    for decision in api.decide({"features": {"amount": 5}}, {"features": {"x": 1}, "costs": DEAR}):
        assert decision["decision"] == "decline"
        assert 1 / decision["probability_bad"] - 1 == pytest.approx(
            50 * 2 ** ((decision["points"] - 600) / 20)
        )


@pytest.mark.slow
def test_a_reasons_own_text_is_not_given_on_the_wrong_side(api):
    loans = book(2000)
    for loan in loans:  # defaults are common at high debts, and also at the very lowest
        loan["outcome"] = "bad" if loan["features"]["debt_ratio"] < 0.07 else loan["outcome"]
    api.store(loans)
    additive = {"kernel": "additive", "norm": 2, "C": 0.1, "scaling": "even"}
    for version, svm in enumerate((additive, {"pairs": 0, "C": 0.1}), 1):
        record = api.train(
            svm=svm,
            reason_codes={"debt_ratio": REQUEST["reason_codes"]["debt_ratio"]},
            policy={"rules": [rule("cutoff", "probability_bad > 0.05", reason="Too risky.")]},
        )
        decisions = api.decide(
            *(applicant(debt_ratio=ratio) for ratio in (0.02, 0.7)), version=version
        )
        low, high = (
            {reason["code"]: reason["text"] for reason in decision["reasons"]}["R01"]
            for decision in decisions
        )
        assert low == "Debt ratio (0.02) is too low."
        # The scorecard knows that the very lowest debts would lose still more points.
        either_side = "Debt ratio (0.7) counts against the application."
        assert high == ("Debts are too high.", either_side)[version - 1]
    assert "'debt_ratio' has no direction" in " ".join(record["warnings"])


@pytest.mark.parametrize("is_revised", [False, True])
def test_reasons_compare_with_those_whom_the_cut_off_only_just_approves(api, is_revised):
    loans = book(3000)
    for loan in loans:  # so that the money alone would approve nearly everybody
        loan["costs"] = {"gain": 4000, "loss": 1000}
    api.store(loans)
    policy = {"limits": {"bad_rate": 0.08}}
    svm = {"kernel": "scorecard", "C": 0.03, "pairs": 0}
    if is_revised:
        api.train(svm=svm)
        record = api.revise(policy=policy)
    else:
        record = api.train(svm=svm, policy=policy)

    decisions = api.decide(*loans, version=record["version"], explain=True)
    approved = [decision for decision in decisions if decision["decision"] == "approve"]
    approved.sort(key=lambda decision: decision["points"])
    marginal = approved[: len(approved) // 10]
    reference = record["evidence"]["scorecard"]["reference"]
    for name, points in reference.items():
        mean = fmean(decision["contributions"][name] for decision in marginal)
        assert points == pytest.approx(mean, abs=0.2)

    declined = min(decisions, key=lambda decision: decision["points"])
    lost = {name: reference[name] - declined["contributions"][name] for name in reference}
    assert declined["reasons"][0]["feature"] == max(lost, key=lost.get)
