"""The Open Inference Protocol, through Triton's client and one generated from the specification."""

import json
from contextlib import closing

import numpy as np
import pytest
from open_inference.openapi import InferenceRequest
from open_inference.openapi.client import OpenInferenceClient
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from service.db import tables
from tests.service.support import applicant, bearer, book, count, expect, flat, new_applications

PATH = "/v2/models/default/infer"
TYPES = {"purpose": object, "application_id": object, "owns_home": bool, "term_months": np.int16}


def arrays(applications):
    """Rates are in single precision, and a missing income is NaN."""
    rows, types = flat(applications), TYPES | {"interest_rate": np.float32}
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
    key, api = bearer(database, "desk", "predict", "review"), commands.serve()
    api.client.headers.update(key)
    address, sent = str(api.client.base_url), new_applications(300)
    assert any(each["features"]["income"] is None for each in sent)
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
        assert {each["name"] for each in inputs} == sent[0]["features"].keys()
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
        with pytest.raises(InferenceServerException, match="row 1, amount: is required"):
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
        ({"shape": [2]}, "has 1 values, but its shape says 2"),
        ({"shape": [1, 2], "data": [1, 2]}, "must have the shape"),
        ({"shape": [2], "data": [1, 2]}, "one value for each application"),
        ({"datatype": "FP128"}, "datatype"),
        ({"data": None}, "needs data"),
        ({"data": [[[1]]]}, "must be a number"),
        (
            {"data": None, "datatype": "BYTES", "parameters": {"binary_data_size": 5}},
            "has 0 values",
        ),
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

    desk, modeller = bearer(database, "desk", "predict"), bearer(database, "modeller", "train")
    dry_run = {"parameters": {"dry_run": True}}
    statuses = [post(key, **body).status_code for key in (desk, modeller) for body in (dry_run, {})]
    assert statuses == [403, 200, 200, 403]
    assert "no model named" in expect(post(desk, "/v2/models/other/infer"), 404)["error"]
    assert "outputs" in expect(post(desk, outputs=[{"name": "class"}]), 400)["error"]
    first, again = (expect(post(desk, headers={"Idempotency-Key": "a"})) for _ in range(2))
    assert (first, count(database, tables.decisions)) == (again, 2)


def test_a_feature_may_have_the_name_of_a_cost(api):
    api.store(
        [each | {"features": each["features"] | {"loss": n % 3}} for n, each in enumerate(book())]
    )
    api.train()
    assert "feature.loss" in [each["name"] for each in api.get("/v2/models/default")["inputs"]]
    expect(api.client.post(PATH, json={"inputs": tensors(**{"feature.loss": 1})}))
    assert "no such route" in expect(api.client.get("/v2/models/default/config"), 404)["error"]
