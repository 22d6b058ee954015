"""Every stored format, once upgraded, has today's keys."""

import json
import zipfile
from pathlib import Path

import pytest

from service.models.manifest import FORMAT, MANIFEST, pack, unpack
from service.models.upgrade import upgrade_manifest, upgrade_record

STORED = Path(__file__).parents[1] / "stored"
ARTEFACTS = sorted(path.name for path in STORED.glob("format-*.zip"))


def manifest_of(file):
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read(MANIFEST))


@pytest.mark.parametrize("name", ARTEFACTS)
def test_an_upgraded_manifest_has_the_keys_that_are_written_today(name, tmp_path):
    manifest = manifest_of(STORED / name)
    upgrade_manifest(manifest)
    (tmp_path / name).write_bytes(pack(unpack((STORED / name).read_bytes())))
    today = manifest_of(tmp_path / name)
    assert manifest.keys() == today.keys()
    for part in ("svm", "calibration", "rule", "overlay"):
        assert manifest[part].keys() == today[part].keys()


def test_todays_manifest_is_left_as_it_is():
    file = STORED / f"format-{FORMAT}-complete.zip"
    manifest = manifest_of(file)
    upgrade_manifest(manifest)
    assert manifest == manifest_of(file)


def test_an_early_record_gets_what_its_release_did_and_is_not_changed_itself():
    stored = {"parameters": {"chosen": {"kernel": "rbf"}}, "calibration": {}, "warnings": ["Few."]}
    stored["policy"] = {"limits": {"bad_approved": 0.2}}
    stored["options"] = {"policy": stored["policy"]}
    before = json.dumps(stored)
    record = upgrade_record(stored)
    assert record["parameters"]["costs"] == "exact"
    assert record["parameters"]["chosen"] == {"kernel": "rbf", "scaling": "even", "tilt": 1.0}
    assert record["blockers"] == []
    assert record["policy"]["limits"] == {"bad_approved": 0.2, "method": "profit"}
    assert record["options"]["policy"] == record["policy"]
    assert [notice["text"] for notice in record["notices"]] == ["Few."]
    assert json.dumps(stored) == before
