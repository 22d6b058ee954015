import pytest

from service.core.application import Application
from service.core.errors import InvalidInput
from service.data import changes
from service.platform.db import tables
from service.platform.http import bodies
from service.platform.jobs import queue
from service.training.schemas import TrainingRequest
from service.training.submission import submit_training
from tests.service.support import applicant, as_csv, book, context_of, count, expect, refusal

JSON = {"Content-Type": "application/json"}
ROUTES = ["/predict", "/train", "/datasets/d/applications", "/outcomes", "/decisions/1/review"]


@pytest.mark.postgres
def test_a_prediction_takes_ten_thousand_applications_and_no_more(live, database):
    assert "at most 10,000" in refusal(live.post_predict(*[{}] * 10_001))["detail"]
    assert len(live.decide(*[applicant()] * 10_000)) == count(database, tables.decisions) == 10_000


def test_an_application_has_at_most_a_thousand_features(idle_api):
    wide = [{"features": {f"f{number}": 1 for number in range(1001)}}]
    for response in (
        idle_api.post_predict(*wide),
        idle_api.post_data(wide),
        idle_api.post_data(as_csv(wide)),
    ):
        assert "at most 1,000" in refusal(response)["detail"]
    del wide[0]["features"]["f0"]
    assert len(Application(**wide[0]).features) == 1000


@pytest.mark.parametrize("path", ROUTES)
def test_a_large_or_deep_body_is_refused(idle_api, path, monkeypatch):
    def post(content, **headers):
        return idle_api.client.post(path, content=content, headers=JSON | headers)

    for depth in (5, 300, 100_000):
        refusal(post('{"applications": ' + "[" * depth + "]" * depth + "}"))
    assert " MB" in refusal(post(b"{}", **{"Content-Length": str(512 * 2**20 + 1)}), 413)["detail"]
    monkeypatch.setattr(bodies, "MEGABYTE", 2)
    refusal(post(iter([b" " * 600] * 2)), 413)  # with no length to go by


def test_outcomes_as_json_are_refused_before_they_are_read(idle_api):
    claims_too_much = JSON | {"Content-Length": str(16 * 2**20 + 1)}
    response = idle_api.client.post("/outcomes", content=b"{}", headers=claims_too_much)
    assert "at most 16 MB of JSON" in refusal(response, 413)["detail"]
    as_file = claims_too_much | {"Content-Type": "text/csv"}
    refusal(idle_api.client.post("/outcomes", content=b"a", headers=as_file), 404)


@pytest.mark.postgres
def test_a_data_set_stops_at_its_most_rows_but_replacing_still_works(idle_api, monkeypatch):
    monkeypatch.setattr(changes, "MAX_ROWS", 10)
    assert "at most 10" in refusal(idle_api.post_data(book(11)))["detail"]
    idle_api.store(book(10))
    assert "would make 11" in refusal(idle_api.post_data(book(1, seed=1)))["detail"]
    assert idle_api.store(book(10))["replaced"] == idle_api.get("/datasets/loans")["rows"] == 10


def test_a_long_formula_is_refused(idle_api):
    for gain in ("1+" * 500 + "1", "1" * 2001):
        response = idle_api.post_train(cost_formula={"gain": gain, "loss": "1"})
        assert refusal(response)["errors"][0]["field"] == "cost_formula.gain"


@pytest.mark.postgres
def test_a_full_queue_refuses_a_job_and_stores_nothing(idle_api, database, monkeypatch):
    monkeypatch.setattr(queue, "MAX_QUEUED", 1)
    idle_api.store(book(100))
    job = expect(idle_api.post_train(), 202)
    for source in ({"dataset": "loans"}, {"applications": book(100)}):
        with pytest.raises(InvalidInput, match="queued"):
            submit_training(context_of(database), TrainingRequest(**source))
    assert count(database, tables.datasets) == 1
    expect(idle_api.client.post(f"/jobs/{job['job_id']}/cancel"))
    submit_training(context_of(database), TrainingRequest(dataset="loans"))
