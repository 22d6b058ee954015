import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cssvm import TunedCostSVC
from cssvm.tuned.ensemble.parts import PARTS
from service.core.errors import Unavailable
from service.models.artefacts import Artefact
from service.models.manifest import FORMAT, MANIFEST, pack, unpack
from service.training.fitting import fit
from tests.service.support import QUICK, book, decided_by, training_data_of

STORED = Path(__file__).parents[1] / "stored"
RELEASED = json.loads((STORED / "decisions.json").read_text())
CODED = json.loads((STORED / "special-values.json").read_text())
REASONS = json.loads((STORED / "reasons.json").read_text())


@pytest.fixture(scope="module")
def data():
    return training_data_of(book(2400))  # enough for the calibration to bend


def fitted(data, settings):
    return fit(TunedCostSVC(**QUICK | settings), data, lambda share: None)


def packed(model):
    return pack(Artefact(model.scorer_, model.decision_rule_, None, {}, [], {}))


@pytest.fixture(scope="module")
def artefact():
    return packed(fitted(training_data_of(book(100)), {}))


def rewritten(packed, name, change):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(packed)) as old, zipfile.ZipFile(result, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return result.getvalue()


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "rbf"},
        {"kernel": "laplace"},
        {"kernel": "ensemble", "gamma": None, "shares": dict.fromkeys(PARTS, 0.25)},
        {"kernel": "ensemble", "gamma": None, "solver": "low_rank", "n_landmarks": 30},
        {"kernel": "linear", "scaling": "importance"},
        {"kernel": "poly", "degree": 2},
        {"kernel": "additive", "C": 0.03, "scaling": "even"},
        {"kernel": "rbf+additive", "scaling": "importance"},
        {"kernel": "rbf+additive", "scaling": "even", "solver": "low_rank", "n_landmarks": 30},
    ],
)
@pytest.mark.slow
def test_a_stored_version_scores_as_the_library_did(data, settings):
    model = fitted(data, settings)
    new = training_data_of(book(200, seed=1)).columns
    scorer = unpack(packed(model)).scorer
    assessment = scorer.assess(scorer.encoder.encode(new))
    assert len(scorer.calibration.knots) == 2
    by_the_solver = model.svm_.decision_function(model.encoder_.encode(new) * model.scales_)
    np.testing.assert_allclose(assessment.score, by_the_solver, atol=1e-9)
    np.testing.assert_allclose(assessment.score, model.svm_score(new), atol=1e-9)
    np.testing.assert_allclose(assessment.probability_negative, model.predict_proba(new)[:, 0])


def test_a_pickle_inside_an_artefact_is_not_loaded(artefact):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        unpack(rewritten(artefact, "0.npy", lambda _: pickled.getvalue()))


def test_an_unknown_kernel_is_refused(artefact):
    unknown = rewritten(artefact, MANIFEST, lambda text: text.replace(b'"rbf"', b'"sigmoid"'))
    with pytest.raises(Unavailable, match="unknown kernel 'sigmoid'"):
        unpack(unknown)


@pytest.mark.parametrize("kind", ["complete", "scorecard", "shaped"])
def test_an_artefact_is_written_with_the_keys_and_arrays_of_its_released_format(kind):
    file = STORED / f"format-{FORMAT}-{kind}.zip"

    def contents(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    assert contents(pack(unpack(file.read_bytes()))) == contents(file.read_bytes())


def test_a_newer_format_is_refused(artefact):
    newer = rewritten(
        artefact, MANIFEST, lambda text: json.dumps(json.loads(text) | {"format": 99})
    )
    with pytest.raises(Unavailable, match="upgrade"):
        unpack(newer)


@pytest.mark.parametrize("name", RELEASED["decisions"])
def test_a_released_artefact_decides_as_it_always_did(name):
    applications = RELEASED["applications"]
    decisions = decided_by(unpack((STORED / name).read_bytes()), applications)
    for decision, then in zip(decisions, RELEASED["decisions"][name], strict=True):
        assert decision.decision == then["decision"]
        assert decision.rule == then["rule"]
        for figure in ("score", "probability_bad", "expected_cost"):
            assert getattr(decision, figure) == pytest.approx(then[figure], rel=1e-9)


def as_first_released(name):
    """Before format 8, it gave the reasons that only a replay gives now."""
    is_earlier = int(name.split("-")[1]) < 8
    return replace(unpack((STORED / name).read_bytes()), gives_earlier_reasons=is_earlier)


@pytest.mark.parametrize("name", REASONS["reasons"])
def test_a_released_artefact_gives_a_replay_the_reasons_that_it_always_did(name):
    applications = REASONS["applications"]
    decisions = decided_by(as_first_released(name), applications)
    given = [[[r.feature, r.value, r.text] for r in decision.reasons] for decision in decisions]
    assert any(given)
    assert given == REASONS["reasons"][name]


def test_a_released_artefact_reads_values_by_the_rules_that_it_holds():
    plain = REASONS["applications"][0]["features"] | {"income": None, "owns_home": False}
    spelled = plain | {
        "amount": "12.000 €",
        "term_months": "36 months",
        "interest_rate": "11%",
        "income": -7,
        "owns_home": "no",
    }

    def score(name, features):
        applications = [{"features": features}]
        return decided_by(unpack((STORED / name).read_bytes()), applications)[0].score

    # The two files hold the same model.
    assert score("format-4-complete.zip", spelled) == score("format-3-complete.zip", plain)


@pytest.mark.parametrize("name", CODED["decisions"])
def test_a_released_artefact_with_codes_decides_and_explains_as_it_always_did(name):
    applications = CODED["applications"]
    decisions = decided_by(as_first_released(name), applications, explain=True)
    for decision, then in zip(decisions, CODED["decisions"][name], strict=True):
        now = decision.model_dump(include=set(then))
        assert now.pop("rule", None) == then.get("rule")
        assert (now.pop("decision"), now.pop("reasons")) == (then["decision"], then["reasons"])
        for key, value in now.items():
            # A kernel's contributions are summed in single precision, which varies by processor.
            near = 1e-5 if key == "contributions" and decision.points is None else 1e-9
            assert value == pytest.approx(then[key], rel=1e-9, abs=near)


def test_a_stored_artefact_derives_orders_and_offers_as_it_always_did():
    then = json.loads((STORED / "shaped.json").read_text(), parse_float=nearly)
    applications = json.loads((STORED / "shaped.json").read_text())["applications"]
    decisions = decided_by(unpack((STORED / "format-8-shaped.zip").read_bytes()), applications)
    fields = {"decision", "rule", "probability_bad", "reasons", "offers"}
    now = [decision.model_dump(include=fields, exclude_none=True) for decision in decisions]
    assert now == then["decisions"]
    assert any(decision.offers for decision in decisions)


def nearly(number):
    return pytest.approx(float(number), rel=1e-9)
