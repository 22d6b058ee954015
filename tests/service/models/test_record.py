"""The record's type, which OpenAPI shows, is true of what is stored."""

import copy

import pytest
from pydantic import ValidationError
from sqlalchemy import update

from service.models.record import VersionRecord
from service.models.schemas import Version
from service.platform.db import tables
from service.training.record import check_record, checked_version
from tests.service.support import change, check_record_type


def test_the_reply_describes_every_key_of_the_record(idle_api):
    assert VersionRecord.__annotations__.keys() < Version.model_fields.keys()
    schemas = idle_api.get("/openapi.json")["components"]["schemas"]
    assert schemas["Version"]["properties"]["metrics"]["$ref"].endswith("/Metrics")
    assert "savings" in schemas["Metrics"]["required"]


@pytest.mark.postgres
def test_a_key_that_the_type_lacks_fails_the_check_but_is_still_shown(live, database):
    record = live.get("/models/default/versions/1")
    check_record_type(record)
    later = record["metrics"] | {"savings": 1, "from_a_later_release": [2]}
    change(database, update(tables.versions).values(metrics=later))
    record = live.get("/models/default/versions/1")
    assert repr(record["metrics"]) == repr(later)
    with pytest.raises(ValidationError, match="from_a_later_release"):
        check_record_type(record)


@pytest.mark.parametrize(
    "mistake", [{"unused": None}, {"artefact_format": "8"}, {"not_declared": 1}, {"data": {}}]
)
def test_a_record_of_the_wrong_type_is_not_stored(live, first_versions, mistake):
    new = first_versions[0]
    with pytest.raises(ValidationError, match=next(iter(mistake))):
        checked_version(new.dataset_id, None, new.metrics, new.record | mistake)


def test_a_new_option_need_not_be_declared_in_the_record(live, first_versions):
    record = copy.deepcopy(first_versions[0].record)
    for options in (record["options"], record["policy"], record["parameters"]["chosen"]):
        options["new"] = 1
    check_record(record, first_versions[0].metrics)
