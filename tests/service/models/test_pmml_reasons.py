"""An independent evaluator ranks the PMML's reason codes as a decision does."""

import random
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pypmml import Model

from cssvm.limits import Band, DecisionRule
from cssvm.scoring import Axis, Term
from service.core.errors import Conflict
from service.core.overlay import Overlay
from service.data.synthetic import with_bureau_codes
from service.models.artefacts import CodedReason
from service.models.exports.pmml.document import scorecard_pmml
from service.models.manifest import unpack
from tests.service.support import applicant, book, decided_by

STORED = Path(__file__).parents[1] / "stored"
OUTPUTS = [f"reason_code_{rank}" for rank in (1, 2, 3, 4)]
ODD_CODE = '<R&D> "1" ]]> é\''
AXES = {
    "amount": Axis("amount", "number", [5000.0, 10000.0, 20000.0], []),
    "debt_ratio": Axis("debt_ratio", "number", [0.2, 0.4], []),
    "income": Axis("income", "number", [30000.0, 60000.0], []),
    "late_payments": Axis("late_payments", "number", [0.0, 1.0, 2.0], []),
    "months_since_arrears": Axis("months_since_arrears", "number", [12.0], [[-9.0], [-7.0]]),
    "purpose": Axis("purpose", "category", [], [["car", "small_business"], ["education", None]]),
}


def declining_everybody(artefact):
    """A cut-off declines for the risk alone, so the reasons name only features."""
    cut_off = DecisionRule(band=Band(2.0, 2.0))
    return replace(artefact, rule=cut_off, overlay=Overlay(), cost_formula=None)


def stored(number=7):
    return declining_everybody(unpack((STORED / f"format-{number}-scorecard.zip").read_bytes()))


def with_table(terms, reference, codes=None):
    artefact = stored()
    card = replace(artefact.scorecard, terms=terms, reference=reference)
    reasons = {feature: CodedReason(code) for feature, code in (codes or {}).items()}
    return replace(artefact, scorer=replace(artefact.scorer, svm=card), reason_codes=reasons)


def exported(artefact):
    return scorecard_pmml(artefact.scorecard, artefact, "A version")


def applicants(count, seed=0):
    rng = random.Random(seed)
    rows = [loan["features"] for loan in with_bureau_codes(book(count, seed))]
    for row in rows:
        row[rng.choice(sorted(row))] = None
    return rows


def codes_of(result):
    """Only the last ranks may be empty."""
    codes = [result[name] or None for name in OUTPUTS]
    while codes and codes[-1] is None:
        codes.pop()
    return codes


def features_codes(reasons):
    return [code for feature, code in reasons if feature not in ("costs", "probability_bad")]


def agreed_codes(artefact, rows):
    """Each row's codes, once the evaluator is seen to agree with the decision."""
    model = Model.fromString(exported(artefact))
    results = list(map(model.predict, rows))
    decisions = decided_by(artefact, [{"features": row} for row in rows])
    for result, decision in zip(results, decisions, strict=True):
        assert decision.decision == "decline"
        assert result["points"] == pytest.approx(decision.points, abs=1e-8)
        assert result["probability_bad"] == pytest.approx(decision.probability_bad, abs=1e-8)
        assert codes_of(result) == features_codes((r.feature, r.code) for r in decision.reasons)
    return list(map(codes_of, results))


def penalty(feature, points):
    """A term that costs so many points if the number is 1, and none if it is 0."""
    return Term([Axis(feature, "number", [0.0, 1.0], [])], np.array([0.0, -points, 0.0]))


@pytest.mark.slow
def test_a_trained_and_a_recalibrated_version_give_the_codes_of_predict(api):
    api.store(with_bureau_codes(book(3000)))
    shared = {"late_payments": {"code": ODD_CODE}, "months_since_arrears": {"code": ODD_CODE}}
    api.train(
        svm={"C": 0.1, "pairs": 4},
        special_values={"*": {"-7": "None", "-9": "No record"}},
        reason_codes=shared | {"debt_ratio": {"code": "007"}},
        policy={"limits": {"bad_approved": 0.1}},
        refit=False,
    )
    api.revise(recalibrate={"bad_rate": 0.4})
    rows = applicants(80, seed=1)
    for version in (1, 2):
        path = f"/models/default/versions/{version}/scorecard?format=pmml"
        model = Model.fromString(api.client.get(path).text)
        decisions = api.decide(*({"features": row} for row in rows), version=version, dry_run=True)
        seen = set()
        for row, decision in zip(rows, decisions, strict=True):
            reasons = [(reason["feature"], reason["code"]) for reason in decision["reasons"]]
            if decision["decision"] != "decline" or ("costs", "costs") in reasons:
                continue
            codes = codes_of(model.predict(row))
            assert codes == features_codes(reasons)
            seen.update(codes)
        assert {ODD_CODE, "007", "income"} <= seen


@pytest.mark.slow
@pytest.mark.parametrize("number", [5, 6, 7, 8])
def test_a_stored_scorecard_gives_the_codes_of_its_decisions(number):
    codes = agreed_codes(stored(number), applicants(50, number))
    assert {2, 3, 4} <= set(map(len, codes))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_table_with_pairs_and_ties_gives_the_codes_of_its_decisions(seed):
    rng = np.random.default_rng(seed)

    def few_points(*axes):
        return rng.choice([0.1, 0.2, 0.3, 0.4, 3.1], [axis.size for axis in axes])

    # The first feature is only in a pair.
    axes = [AXES[name] for name in rng.permutation(list(AXES))]
    terms = [Term([axis], few_points(axis)) for axis in axes[1:]]
    for pair in (axes[:2], axes[1:3], [axes[3], axes[1]]):
        terms.append(Term(pair, few_points(*pair), few_points(*pair)))
    reference = {name: float(rng.choice([0.3, 1.4])) for name in AXES}
    codes = {name: f"R{rng.integers(6)}" for name in AXES}
    agreed_codes(with_table(terms, reference, codes), applicants(60, seed))


@pytest.mark.slow
def test_weak_codes_are_dropped_and_shared_codes_add_up():
    losses = {"amount": 20, "debt_ratio": 12, "income": 11, "late_payments": 2.2}
    terms = [penalty(*loss) for loss in losses.items()]
    codes = {"debt_ratio": "R1", "income": "R1"}
    artefact = with_table(terms, dict.fromkeys(losses, 0.0), codes)
    worst = applicant(**dict.fromkeys(losses, 1))["features"]
    best = worst | dict.fromkeys(losses, 0)
    assert agreed_codes(artefact, [worst, worst | {"income": 0}, best]) == [
        ["R1", "amount"],
        ["amount", "R1", "late_payments"],
        [],
    ]


@pytest.mark.slow
def test_equal_reasons_come_in_the_order_of_their_names_whatever_the_rounding():
    # Both could gain 0.3, but in floating point 0.4 - 0.1 is the larger.
    ends = {"amount": [0.3, 0.0, 0.0], "income": [0.4, 0.1, 0.0]}
    terms = [replace(penalty(name, 0), points=np.array(ends[name])) for name in ends]
    artefact = with_table(terms, dict.fromkeys(ends, -1.0))
    assert agreed_codes(artefact, [applicant()["features"]]) == [["amount", "income"]]


@pytest.mark.slow
def test_a_table_without_terms_gives_its_base_points_and_no_code():
    assert agreed_codes(with_table([], {}), applicants(2)) == [[], []]


@pytest.mark.slow
def test_a_feature_keeps_its_name_beside_the_documents_own_fields(api):
    names = {"income": "reason_code_1", "debt_ratio": "reason 1", "amount": "cell.purpose"}
    loans = book(1500)
    for loan in loans:
        loan["features"] = {names.get(name, name): v for name, v in loan["features"].items()}
    api.store(loans)
    api.train(svm={"C": 0.1, "pairs": 0}, refit=False)
    model = Model.fromString(
        api.client.get("/models/default/versions/1/scorecard?format=pmml").text
    )
    row = loans[0]["features"] | {"reason 1": 0.9, "reason_code_1": 20000}
    [decision] = api.decide({"features": row, "costs": {"gain": 1500, "loss": 5000}})
    result = model.predict(row)
    assert result["points"] == pytest.approx(decision["points"], abs=1e-8)
    first = features_codes((r["feature"], r["code"]) for r in decision["reasons"])[0]
    assert result["policy.reason_code_1"] == first


def test_the_document_is_a_scorecard_whose_characteristics_are_the_table():
    artefact = stored()
    card = artefact.scorecard
    scorecard = ElementTree.fromstring(exported(artefact)).find("{*}Scorecard")
    assert float(scorecard.get("initialScore")) == card.base_points
    outputs = scorecard.findall("{*}Output/{*}OutputField")
    assert [output.get("name") for output in outputs] == ["points", "probability_bad", *OUTPUTS]
    assert {output.get("feature") for output in outputs[2:]} == {"reasonCode"}

    purpose = scorecard.find(".//{*}Characteristic[@name='purpose']")
    [term] = [term for term in card.terms if term.features == ["purpose"]]
    assert [float(cell.get("partialScore")) for cell in purpose] == term.points.tolist()
    debts = scorecard.find(".//{*}Characteristic[@name='debt_ratio']")
    assert debts.get("reasonCode") == "R01"
    assert float(debts.get("baselineScore")) == card.reference["debt_ratio"]


def test_a_code_that_xml_cannot_hold_is_refused():
    artefact = replace(stored(), reason_codes={"income": CodedReason("R\x01")})
    with pytest.raises(Conflict, match="XML cannot"):
        exported(artefact)
