import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cssvm import CostCalibrator
from service.applications.batches import typed_batch
from service.applications.schemas import Applications
from service.applications.summary import Summary
from service.applications.uploads import listed
from service.decisions.deciding import decide
from service.errors import Unavailable
from service.models.artefacts import MANIFEST, Artefact, pack, unpack
from service.training.fitting import Design, Parameters, fit_scorer
from service.training.history import read_history
from service.training.schemas import TrainingOptions
from tests.service.support import book

STORED = Path(__file__).parents[1] / "stored"
RELEASED = json.loads((STORED / "decisions.json").read_text())
RBF = Parameters("rbf", 2, 1.0, 0.05)


def quiet(_):
    pass


@pytest.fixture(scope="module")
def history():
    batch = typed_batch(listed(Applications(applications=book(300)).applications), Summary())
    return read_history(batch.records, batch.summary.types, TrainingOptions())[0]


def packed(history, parameters):
    return pack(
        Artefact(fit_scorer(history, parameters, 0, quiet)[0], "expected_cost", None, {}, [], {})
    )


def rewritten(data, name, change):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return result.getvalue()


@pytest.mark.parametrize(
    "parameters", [RBF, Parameters("linear", 1, 0.1), Parameters("poly", 1, 0.1, 0.1, 2, 1.0)]
)
def test_a_stored_version_scores_as_the_library_did(history, parameters):
    design = Design(history, 0)
    scores = design.fit_svm(parameters, np.arange(len(history)), quiet).decision_function(design.X)
    ratio = design.stakes[:, 0] / design.stakes[:, 1]
    calibrator = CostCalibrator().fit(design.out_of_fold(parameters, quiet)[0], history.good, ratio)

    scorer = unpack(packed(history, parameters)).scorer
    assessment = scorer.assess(scorer.encoder.encode(history.columns))
    np.testing.assert_allclose(assessment.score, scores, atol=1e-10)
    np.testing.assert_allclose(
        assessment.probability_bad, calibrator.predict_proba(scores, ratio)[:, 0]
    )


def test_a_pickle_inside_an_artefact_is_not_loaded(history):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        unpack(rewritten(packed(history, RBF), "0.npy", lambda _: pickled.getvalue()))


def test_a_newer_format_is_refused(history):
    newer = rewritten(
        packed(history, RBF), MANIFEST, lambda text: json.dumps(json.loads(text) | {"format": 99})
    )
    with pytest.raises(Unavailable, match="upgrade"):
        unpack(newer)


@pytest.mark.parametrize("name", RELEASED["decisions"])
def test_a_released_artefact_decides_as_it_always_did(name):
    upload = listed(Applications(applications=RELEASED["applications"]).applications)
    decisions = decide(unpack((STORED / name).read_bytes()), upload)
    for decision, then in zip(decisions, RELEASED["decisions"][name], strict=True):
        assert decision.decision == then["decision"]
        for figure in ("score", "probability_bad", "expected_cost"):
            assert getattr(decision, figure) == pytest.approx(then[figure], rel=1e-9)
