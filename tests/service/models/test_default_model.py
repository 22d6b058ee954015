"""The default model, an ensemble, through the service. Most other tests train one quick RBF."""

import pytest

from tests.service.support import expect, new_applications, refusal


def test_the_default_model_is_recorded_goes_live_explains_itself_and_replays(trained):
    version = trained.train(svm={})
    chosen = version["parameters"]["chosen"]
    assert chosen["kernel"] == "ensemble"
    assert {part["name"] for part in version["convergence"]["parts"]} == chosen["shares"].keys()
    assert version["blockers"] == []
    expect(trained.client.post("/models/default/versions/2/activate"))

    applications = new_applications(40)
    decisions = trained.decide(*applications, explain=True)
    features = {feature["name"] for feature in version["features"]}
    for decision in decisions:
        assert decision["version"] == 2
        assert decision["contributions"].keys() == features
        assert bool(decision["reasons"]) == (decision["decision"] != "approve")
        assert "points" not in decision
    declined = next(decision for decision in decisions if decision["decision"] == "decline")
    assert trained.replay(declined)["matches"]
    [alone] = trained.decide(applications[0])
    assert alone["score"] == pytest.approx(decisions[0]["score"], abs=1e-9)

    no_table = refusal(trained.client.get("/models/default/versions/2/scorecard"), 409)
    assert "has the kernel ensemble" in no_table["detail"]
