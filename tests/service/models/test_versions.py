import gc

import pytest
from sqlalchemy import select, update

from service.core.callers import Caller
from service.models import registry
from service.models.artefacts import Artefact
from service.models.versions import NewVersion, add_version
from service.platform.db import tables
from tests.service.support import QUICK, applicant, expect, refusal


def activate(api, version, **body):
    return api.client.post(f"/models/default/versions/{version}/activate", json=body or None)


def live(api):
    return expect(api.post_predict(applicant()))["version"]


@pytest.mark.postgres
def test_later_versions_go_live_on_purpose_and_can_be_rolled_back(trained):
    first = trained.get("/models/default/versions/1")
    [before] = trained.decide(applicant())
    trained.train(svm=QUICK | {"C": 5})
    assert live(trained) == 1
    for _ in range(2):
        expect(activate(trained, 2, reason="Committee"))
    assert live(trained) == 2
    trained.train(activate=True)
    assert live(trained) == 3
    expect(activate(trained, 1))

    assert trained.decide(applicant())[0]["score"] == before["score"]
    assert trained.get("/models/default/versions/1") == first
    history = trained.everything("/models/default/activations", limit=2)
    assert [(activation["previous_version"], activation["version"]) for activation in history] == [
        (None, 1),
        (1, 2),
        (2, 3),
        (3, 1),
    ]
    assert history[1]["reason"] == "Committee"
    assert history[0]["activated_at"].endswith("Z")


def test_a_first_version_can_be_held_back(trained):
    trained.train(model="other", activate=False)
    assert trained.get("/models/other")["active_version"] is None


@pytest.mark.postgres
def test_unknown_models_and_versions_are_404(trained):
    for response in (
        activate(trained, 2),
        trained.client.get("/models/other"),
        trained.client.get("/models/other/activations"),
        trained.client.get("/models/default/versions/2"),
        trained.post_predict(applicant(), model="other"),
        trained.post_predict(applicant(), version=2),
    ):
        refusal(response, 404)
    refusal(trained.post_predict(applicant(), version=10**30))


@pytest.mark.postgres
def test_an_altered_artefact_decides_nothing(trained, database):
    with database.write() as connection:
        artefact = connection.scalar(select(tables.versions.c.artefact))
        connection.execute(update(tables.versions).values(artefact=artefact + b" "))
    assert "hash" in refusal(trained.post_predict(applicant()), 503)["detail"]


@pytest.mark.slow
def test_memory_levels_off_over_two_hundred_versions(trained, database, monkeypatch):
    monkeypatch.setattr(registry, "CACHED_BYTES", 10 * 2**20)

    def loaded():
        gc.collect()
        return sum(type(instance) is Artefact for instance in gc.get_objects())

    with database.write() as connection:
        first = connection.execute(select(tables.versions)).one()
        copy = NewVersion(1, first.artefact, first.metrics, first.record)
        for _ in range(199):
            add_version(connection, "default", copy, "job", Caller("test"))
    before = loaded()
    for version in range(1, 201):
        trained.decide(applicant(), version=version)
    assert 17 < loaded() - before < 60


@pytest.mark.slow
def test_a_training_warns_of_the_live_versions_safeguards_that_it_drops(trained):
    trained.train(exclude=["purpose"], labels={"amount": "Sum"}, activate=True)
    assert trained.train(labels={"amount": "Sum"})["warnings"][-1] == (
        "Version 2 was live with the exclusion of 'purpose', which this training left out."
    )


def test_the_light_form_of_a_model_lacks_only_the_evidence(live):
    [whole], [light] = (live.get("/models/default", evidence=e)["versions"] for e in (True, False))
    assert whole.pop("evidence")
    assert light == whole
