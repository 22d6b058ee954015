"""The Open Inference Protocol, through Triton's client and one generated from the specification."""

import json
from contextlib import closing

import numpy as np
import pytest
from open_inference.openapi import InferenceRequest
from open_inference.openapi.client import OpenInferenceClient
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from service.platform.db import tables
from tests.service.support import (
    applicant,
    bearer,
    book,
    count,
    expect,
    flat,
    new_applications,
    rule,
)

PATH = "/v2/models/default/infer"
TYPES = {"purpose": object, "application_id": object, "owns_home": bool, "term_months": np.int16}


def arrays(applications):
    """Rates are in single precision, and a missing income is NaN."""
    rows = flat(applications)
    types = TYPES | {"interest_rate": np.float32}
    return {
        name: np.array([[row[name]] for row in rows], types.get(name, float)) for name in rows[0]
    }


def tensors(**changes):
    features = applicant()["features"] | changes
    kinds = {str: "BYTES", bool: "BOOL"}
    return [
        {"name": name, "shape": [1], "datatype": kinds.get(type(value), "FP64"), "data": [value]}
        for name, value in features.items()
    ]


@pytest.mark.slow
def test_both_clients_get_the_decisions_that_predict_gives(live, commands, database):
    key = bearer(database, "desk", "predict", "review")
    api = commands.serve()
    api.client.headers.update(key)
    address = str(api.client.base_url)
    sent = new_applications(300)
    assert any(application["features"]["income"] is None for application in sent)
    expected = api.decide(*sent, dry_run=True)
    with closing(triton.InferenceServerClient(address.removeprefix("http://"))) as client:
        assert (client.is_server_live(), client.is_server_ready()) == (True, True)
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert [client.is_model_ready("default", n, key) for n in ("", "1", "2")] == [
            True,
            True,
            False,
        ]
        inputs = client.get_model_metadata("default", headers=key)["inputs"]
        features = {tensor["name"] for tensor in inputs if not tensor.get("optional")}
        assert features == sent[0]["features"].keys()
        for in_binary, rows in ((True, 300), (False, 300), (True, 3)):
            given = []
            for name, values in arrays(sent[:rows]).items():
                given.append(
                    triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype))
                )
                # This client cannot write NaN as JSON.
                given[-1].set_data_from_numpy(values, in_binary or name == "income")
            result = client.infer("default", given, request_id="r", headers=key)
            assert result.get_response()["id"] == "r"
            assert list(map(bytes.decode, result.as_numpy("decision"))) == [
                e["decision"] for e in expected[:rows]
            ]
            for name in ("probability_bad", "expected_cost"):
                np.testing.assert_allclose(
                    result.as_numpy(name), [e[name] for e in expected[:rows]], rtol=1e-9
                )
            assert list(map(json.loads, result.as_numpy("reasons"))) == [
                e["reasons"] for e in expected[:rows]
            ]
        assert api.replay({"decision_id": result.as_numpy("decision_id")[0].decode()})["matches"]
        with pytest.raises(InferenceServerException, match="needs an API key"):
            client.infer("default", given)
        with pytest.raises(InferenceServerException, match="amount: is required"):
            client.infer("default", [e for e in given if e.name() != "amount"], headers=key)

    # This one checks each reply against the specification's schemas.
    generated = OpenInferenceClient(base_url=address, httpx_client=api.client)
    assert generated.read_server_metadata().name == "cssvm"
    assert generated.read_model_version_metadata("default", "1").versions == ["1"]
    request = InferenceRequest(inputs=tensors(), outputs=[{"name": "decision"}])
    assert len(generated.model_version_infer("default", "1", request=request).outputs) == 1
    assert count(database, tables.decisions) == 604


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"data": [1, 2]}, "has 2 values, but its shape says 1"),
        ({"shape": [1, 2], "data": [1, 2]}, "must have the shape"),
        ({"shape": [2], "data": [1, 2]}, "one value for each application"),
        ({"datatype": "FP128"}, "datatype"),
        ({"data": None}, "needs data"),
        ({"data": [[[1]]]}, "must be a number"),
        (
            {"data": None, "datatype": "BYTES", "parameters": {"binary_data_size": 5}},
            "do not add up to the body's length",
        ),
        ({"data": None, "datatype": "BYTES"}, "has 0 values"),
        ({"name": "feature.purpose"}, "is sent twice"),
        ({"name": "purpose"}, "is sent twice"),
        ({"name": "gain"}, "give exactly one form"),
    ],
)
def test_a_faulty_tensor_is_named_and_nothing_is_stored(live, database, change, told):
    first, *others = tensors()
    assert (
        told
        in expect(live.client.post(PATH, json={"inputs": [first | change, *others]}), 400)["error"]
    )
    assert count(database, tables.decisions) == 0


def test_it_is_guarded_as_predict_is(live, database, governed):
    def post(key, path=PATH, headers=(), **body):
        return live.client.post(
            path, json={"inputs": tensors(), **body}, headers=key | dict(headers)
        )

    desk = bearer(database, "desk", "predict")
    modeller = bearer(database, "modeller", "train")
    dry_run = {"parameters": {"dry_run": True}}
    statuses = [post(key, **body).status_code for key in (desk, modeller) for body in (dry_run, {})]
    assert statuses == [403, 200, 200, 403]
    assert "no model named" in expect(post(desk, "/v2/models/other/infer"), 404)["error"]
    assert "outputs" in expect(post(desk, outputs=[{"name": "class"}]), 400)["error"]
    first, again = (expect(post(desk, headers={"Idempotency-Key": "a"})) for _ in range(2))
    assert (first, count(database, tables.decisions)) == (again, 2)


def repeated(rows, **changes):
    """Enough rows to be checked before they are built."""
    return [
        tensor | {"shape": [rows], "data": tensor["data"] * rows} for tensor in tensors(**changes)
    ]


def names(described):
    return [tensor["name"] for tensor in described]


def outputs_of(response):
    return {output["name"]: output["data"] for output in expect(response)["outputs"]}


def with_new_input(api):
    """Version 2 needs one input more than version 1."""
    loans = book()
    for place, loan in enumerate(loans):
        loan["features"]["account_months"] = place % 40
    api.store(loans, "wider")
    api.train(dataset="wider")


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"amont": 1}, "amont: is not a feature"),
        ({"amount": "much"}, "row 1, amount: 'much' is not a number"),
        ({"purpose": "a\0"}, "row 1, purpose: holds a NUL"),
        ({"gain": -1, "loss": 1}, "row 1, gain: must be zero or more"),
        ({"applied_at": "soon"}, "row 1, applied_at: 'soon' is not a date"),
    ],
)
def test_a_fault_is_told_alike_in_few_rows_and_in_many(live, database, changes, told):
    for rows in (1, 500):
        response = live.client.post(PATH, json={"inputs": repeated(rows, **changes)})
        assert told in expect(response, 400)["error"]
    assert count(database, tables.decisions) == 0


@pytest.mark.parametrize("rows", [1, 500, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_batch_a_thread_and_a_child_give_the_same_outputs(live, database, rows):
    sent = {"amount": "12000", "income": "n/a", "purpose": "yacht"}
    [decision] = live.decide(applicant({"gain": 0, "loss": 900}, **sent), dry_run=True)
    inputs = repeated(rows, **sent, gain=0, loss=900, application_id=7, applied_at="2026-01-31")
    outputs = outputs_of(live.client.post(PATH, json={"inputs": inputs}))
    assert list(outputs) == names(live.get("/v2/models/default")["outputs"])
    assert outputs["cost_source"] == ["request"] * rows
    assert outputs["probability_bad"][-1] == pytest.approx(decision["probability_bad"])
    assert json.loads(outputs["notices"][-1]) == decision["notices"]
    assert count(database, tables.decisions) == rows


@pytest.mark.postgres
def test_a_repeat_gets_its_reply_although_the_live_version_no_longer_takes_it(trained):
    def post(key):
        inputs = repeated(500, account_months=3)
        return trained.client.post(PATH, json={"inputs": inputs}, headers={"Idempotency-Key": key})

    with_new_input(trained)
    expect(trained.post_activate(2, accept=["needs_new_input"]))
    first = expect(post("a"))
    expect(trained.post_activate(1))
    expect(trained.post_retire(2))
    assert expect(post("a")) == first
    assert "account_months: is not a feature" in expect(post("b"), 400)["error"]
    assert trained.get("/v2/models/default")["versions"] == ["1"]


def test_metadata_has_the_costs_and_a_challengers_inputs(trained):
    with_new_input(trained)
    expect(trained.put_challenger(2, 0.5, accept=["needs_new_input"]))
    inputs = trained.get("/v2/models/default")["inputs"]
    assert "account_months" in names(inputs)
    assert "account_months" not in names(trained.get("/v2/models/default/versions/1")["inputs"])
    assert {"name": "gain", "datatype": "FP64", "shape": [-1], "optional": True} in inputs
    # A client may send every input that is listed, and leave the optional ones missing.
    missing = {tensor["name"]: None for tensor in inputs if tensor.get("optional")}
    sent = repeated(500, account_months=3, **missing)
    assert set(outputs_of(trained.client.post(PATH, json={"inputs": sent}))["version"]) == {1, 2}


def test_only_a_scorecard_has_points(trained):
    trained.train(svm={"kernel": "scorecard", "C": 1.0})
    [decision] = trained.decide(applicant(), version=2)
    card = "/v2/models/default/versions/2"
    assert "points" in names(trained.get(card)["outputs"])
    outputs = outputs_of(trained.client.post(f"{card}/infer", json={"inputs": tensors()}))
    assert outputs["points"] == [decision["points"]]
    asked = {"inputs": tensors(), "outputs": [{"name": "points"}] * 2}
    [output] = expect(trained.client.post(PATH, json=asked))["outputs"]
    assert output["data"] == [None]


def test_a_version_is_ready_only_if_it_may_decide(trained, shared_app, monkeypatch):
    def ready(version):
        return trained.client.get(f"/v2/models/default/versions/{version}/ready")

    trained.revise(policy={"rules": [rule("big", "amount > 30000")]})
    expect(trained.post_activate(2))
    trained.train()
    assert [ready(version).status_code for version in (1, 2, 3)] == [200, 200, 409]
    assert "blocked by drops_safeguard" in ready(3).json()["error"]
    monkeypatch.setattr(shared_app[1], "governed", True)
    assert [ready(version).status_code for version in (1, 2)] == [409, 200]


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("POST", PATH, {"Host": "bank.example"}, 403),
        ("POST", PATH, {"Content-Length": str(2**30)}, 413),
        ("GET", "/v2", {"Authorization": "Bearer a-key"}, 401),
        ("PUT", PATH, {}, 405),
        ("GET", "/v2/models/default/versions/first", {}, 400),
    ],
)
def test_every_refusal_has_the_protocols_form(idle_api, method, path, headers, status):
    response = idle_api.client.request(method, path, headers=headers)
    assert list(expect(response, status)) == ["error"]
    assert response.headers["content-type"] == "application/json"


def test_a_feature_may_have_the_name_of_a_cost(api):
    api.store(
        [loan | {"features": loan["features"] | {"loss": n % 3}} for n, loan in enumerate(book())]
    )
    api.train()
    assert "feature.loss" in [tensor["name"] for tensor in api.get("/v2/models/default")["inputs"]]
    expect(api.client.post(PATH, json={"inputs": tensors(**{"feature.loss": 1})}))
    assert "no such route" in expect(api.client.get("/v2/models/default/config"), 404)["error"]
