"""What the page Try offers for each feature."""

import html
import re

import pytest

from service.data.synthetic import with_bureau_codes
from tests.service.console.support import MARKUP, filled_in, send, sign_in, text
from tests.service.support import book, rule

pytestmark = pytest.mark.slow

REGIONS = ("north", "south", MARKUP)
MEANINGS = {"-7": "No arrears", "-9": f"No record {MARKUP}"}


def suggested(page, label):
    """The values that a browser lists under the free text with this label."""
    key = re.search(rf'<label for="([^"]+)">{label}<', page.text)[1]
    assert re.search(rf'<input id="{key}"[^>]* list="{key}-values"', page.text)
    options = re.search(rf'<datalist id="{key}-values">(.*?)</datalist>', page.text)[1]
    return list(map(html.unescape, re.findall(r'value="([^"]*)"', options)))


def test_special_values_and_the_levels_that_only_a_rule_reads_are_offered(api, database):
    loans = with_bureau_codes(book(600), 0)
    for place, loan in enumerate(loans):
        loan["features"]["region"] = REGIONS[place % 3]
    loans[0]["features"]["region"] = "one applicant's farm"
    loans[1]["features"]["region"] = "island"
    api.store(loans)
    rules = [
        rule("remote", "region == 'island'"),
        rule("boats", "purpose == 'car' and amount < 19"),
    ]
    special = {"months_since_arrears": MEANINGS}
    api.train(exclude=["region"], special_values=special, policy={"rules": rules})

    page = api.client.get("/console/try")
    assert suggested(page, "region") == sorted([*REGIONS, "island"])
    assert suggested(page, "months_since_arrears") == ["-9", "-7"]
    assert "car" in suggested(page, "purpose")
    assert "-7: No arrears" in text(page)
    assert "<img" not in page.text
    form = filled_in(page)
    features = loans[1]["features"] | {"months_since_arrears": -7}
    for place, name in enumerate(form["names"].split()):
        form[f"feature-{place}"] = "" if features[name] is None else str(features[name])
    assert "Region (island)" in text(send(api.client, "/console/try?model=default", **form))

    sign_in(api.client, database, "caller", "predict")
    bare = api.client.get("/console/try?model=default").text
    assert "region" in bare
    assert not any(hint in bare for hint in ("island", "north", "No arrears"))


def test_the_range_of_a_count_has_whole_ends_that_are_no_applicants_own(api):
    loans = book(600)
    loans[0]["features"]["late_payments"] = 9
    api.store(loans)
    api.train(svm={"kernel": "scorecard"})

    page = text(api.client.get("/console/try"))
    assert "late_payments In training, about 0 to 10 " in page
    assert "interest_rate In training, about 0.066 to 0.17 " in page
