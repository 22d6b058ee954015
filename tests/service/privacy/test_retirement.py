"""Retiring a version."""

import pytest
from sqlalchemy import select

from service.platform.db import tables
from tests.service.support import applicant, approvable, eventually, expect, refusal, stored_bytes

pytestmark = [pytest.mark.postgres, pytest.mark.slow]


def test_a_retired_version_keeps_only_its_record(trained, database, url):
    [decision] = trained.decide(approvable("a"))
    expect(trained.post_outcomes(("a", "good")))
    record = trained.get("/models/default/versions/1")
    with database.read() as connection:
        part = connection.scalar(select(tables.versions.c.artefact))[2000:2016]
    part = part if database.is_sqlite else part.hex().encode()
    assert part in stored_bytes(url)
    assert "is live" in refusal(trained.post_retire(1), 409)["detail"]
    trained.train(seed=1, exclude=["amount"], activate=True)
    expect(trained.put_challenger(1, 0.5))
    assert "challenger" in refusal(trained.post_retire(1), 409)["detail"]
    trained.client.delete("/models/default/challenger")
    cached = trained.client.app.state.registry._cached
    assert ("default", 1) in cached

    assert expect(trained.post_retire(1)) == expect(trained.post_retire(1))
    eventually(lambda: ("default", 1) not in cached, 5)
    assert part not in stored_bytes(url)
    assert trained.get("/models/default/versions/1") == record | {"retired": True}
    assert not trained.get(f"/decisions/{decision['decision_id']}")["replayable"]
    for response in (
        trained.client.post(f"/decisions/{decision['decision_id']}/replay"),
        trained.post_predict(applicant(), version=1),
        trained.post_activate(1),
        trained.put_challenger(1, 0.5),
        trained.post_revise(1, labels={"income": "Pay"}),
        trained.post_backtest(1, 2),
    ):
        assert "retired" in refusal(response, 409)["detail"]
    assert "is retired" in trained.client.get("/models/default/versions/1/report").text
    assert trained.get("/models/default/monitoring")["items"][0]["resolved"] == 1
    expect(trained.client.post("/datasets/fed/outcomes", json={"model": "default"}), 201)
    assert len(trained.everything("/audit", action="version.retired")) == 1
    assert trained.problems() == []
