"""Editing a table of points: through the console's form, and with `like` and `bins`."""

import html
import re
from urllib.parse import quote

import pytest

from service.core.errors import InvalidInput
from service.data.synthetic import with_bureau_codes
from service.platform.db import tables
from service.training.level_syntax import bins_from
from tests.service.console.support import filled_in, finished, sign_in, text
from tests.service.support import book, count, expect
from tests.service.test_stored_databases import upgraded_service

pytestmark = pytest.mark.slow

SCORECARD = {"kernel": "scorecard", "C": 0.03, "pairs": 0}
DEBT = '=debt, "net" <b> 5% & more'
USE = "use: [a]=b"
LEVELS = {"car": '=car, "new" <i>', "small_business": "shop; [small]"}
GRADES = "ABCDE"
CODED = "months_since_arrears"


def odd_book(rows=1500):
    loans = book(rows)
    for loan in loans:
        features = loan["features"]
        features[DEBT] = features.pop("debt_ratio")
        purpose = features.pop("purpose")
        features[USE] = LEVELS.get(purpose, purpose)
    return loans


def graded_book():
    loans = odd_book(600)
    for loan in loans:
        loan["features"]["grade"] = GRADES[min(4, int(8 * loan["features"][DEBT]))]
    return loans


def address(version):
    return f"/console/models/default/versions/{version}/scorecard/edit"


class Editor:
    """The form of one version, filled in by what its inputs are called on the page."""

    def __init__(self, api, version):
        self.api = api
        self.address = address(version)
        page = api.client.get(self.address)
        self.fields = filled_in(page)
        labelled = re.findall(r'name="([^"]*)"[^>]* aria-label="([^"]*)"', page.text)
        self.names = {html.unescape(label): html.unescape(name) for name, label in labelled}

    def fill(self, label, value):
        self.fields[self.names[label]] = value

    def send(self):
        return self.api.client.post(self.address, data=self.fields)

    def train(self):
        """The new version's record, and the page that the job leads to."""
        started = self.send()
        assert started.status_code == 200, text(started, started.status_code)[:300]
        page = finished(self.api, started)
        return self.api.get(page.url.path.removeprefix("/console")), page


def shapes(record):
    """Each feature's knots, or its groups of levels."""
    found = {}
    for term in record["evidence"]["scorecard"]["terms"]:
        if len(term["features"]) > 1:
            continue
        [cells] = term["cells"]
        knots = [cell["knot"] for cell in cells if "knot" in cell]
        groups = {frozenset(cell["values"]) for cell in cells if "values" in cell}
        found[term["features"][0]] = knots or groups
    return found


def test_an_edit_changes_what_was_typed_keeps_the_rest_and_shows_both_tables(api):
    api.store(odd_book())
    first = api.train(svm=SCORECARD, activate=True)
    before = shapes(first)
    low, second, *higher = before[DEBT]
    editor = Editor(api, 1)
    editor.fill(f"Knot {low:.12g} of {DEBT}", "0.0123")
    editor.fill(f"Knot {second:.12g} of {DEBT}", "")
    editor.fill(f"Add knots, one a line: {DEBT}", "0.4321\r\n")
    for level in LEVELS.values():
        editor.fill(f"Group of {level} in {USE}", "mine")
    editor.fill("Direction: late_payments", "free")
    editor.fill("Drop: income", "yes")
    record, page = editor.train()

    after = shapes(record)
    assert after[DEBT] == sorted([0.0123, 0.4321, *higher])
    assert frozenset(LEVELS.values()) in after[USE]
    assert "income" in before.keys() - after.keys()
    untouched = before.keys() - {DEBT, USE, "income"}
    assert len(untouched) >= 3
    assert {name: after[name] for name in untouched} == {name: before[name] for name in untouched}
    assert record["monotone"]["late_payments"] == "free"
    for name in {*untouched, DEBT} - {"late_payments"}:
        assert record["monotone"][name] == first["monotone"][name]
        assert record["monotone_chosen_by"][name] == first["monotone_chosen_by"][name]
    assert record["options"]["bins"].keys() == {DEBT, USE}
    assert api.get("/models/default")["active_version"] == 1

    shown = text(page)
    assert page.url.params["against"] == "1"
    assert f"Gini {record['metrics']['gini']:.3f} {first['metrics']['gini']:.3f}" in shown
    assert f"{DEBT} new knots or groups" in shown
    assert re.search(r"0\.0123 \u2013 \S+ added", shown)
    assert "income removed" in shown
    assert "late_payments new direction Free to turn" in shown
    assert "<b>" not in page.text


def test_earlier_edits_carry_over_and_can_be_taken_back(api):
    api.store(odd_book())
    merged = list(LEVELS.values())
    bins = {DEBT: [0.1, 0.3, 0.6], USE: [merged], "late_payments": [0, 1.5]}
    api.train(svm=SCORECARD, bins=bins, exclude=["income"], monotone={DEBT: "increasing"})
    editor = Editor(api, 1)
    editor.fill("Drop: income", [])
    editor.fill(f"Group of {merged[0]} in {USE}", "")
    editor.fill("Let the data choose its knots: late_payments", "yes")
    record, _ = editor.train()
    after = shapes(record)
    assert after[DEBT] == bins[DEBT]
    assert record["options"]["monotone"] == {DEBT: "increasing"}
    assert {frozenset([level]) for level in merged} <= after[USE]
    assert "income" in after
    assert 1.5 not in after["late_payments"]


def test_a_form_with_errors_keeps_what_was_typed_and_one_without_a_change_is_refused(api, database):
    api.store(graded_book())
    order = {"grade": list(GRADES)}
    bins = {"income": [20000, 50000], "grade": [[grade] for grade in GRADES]}
    api.train(svm=SCORECARD, bins=bins, order=order, exclude=[DEBT], monotone={"income": "free"})
    editor = Editor(api, 1)
    editor.fill("Knot 20000 of income", "20,000")
    assert "Nothing was changed" in text(editor.send(), 422)

    editor.fill("Knot 20000 of income", "<low>")
    editor.fill("Add knots, one a line: income", "50000")
    editor.fill("Drop: amount", ["yes"])
    refused = editor.send()
    assert filled_in(refused) | {"form_key": ""} == editor.fields | {"form_key": ""}
    beside = dict(re.findall(r'id="([^"]*)-problem">([^<]*)', refused.text))
    assert "is not a number" in beside[editor.names["Knot 20000 of income"]]
    assert "a knot already" in beside[editor.names["Add knots, one a line: income"]]

    editor = Editor(api, 1)
    editor.fill("Group of C in grade", "1")
    assert re.search("grade set by hand .{0,50}'B' lies between", text(editor.send(), 422))
    assert count(database, tables.jobs) == 1


def test_ordered_levels_are_split_in_the_middle_and_given_a_direction(api):
    api.store(graded_book())
    api.train(
        svm=SCORECARD,
        bins={"grade": [["A"], ["B", "C", "D"], ["E"]]},
        exclude=[DEBT],
        order={"grade": list(GRADES)},
    )
    editor = Editor(api, 1)
    editor.fill("Group of C in grade", "")
    editor.fill("Direction: grade", "free")
    record, _ = editor.train()
    assert shapes(record)["grade"] == {frozenset(grade) for grade in GRADES}
    assert (record["monotone"]["grade"], record["monotone_chosen_by"]["grade"]) == ("free", "user")


def test_codes_that_the_upload_found_are_ticks_in_the_editor_and_in_the_train_form(api):
    api.store(with_bureau_codes(book(1500)))
    api.train(svm=SCORECARD, bins={CODED: [-9, -7, 0, 30]})
    editor = Editor(api, 1)
    editor.fields["found-9"] = "yes"
    editor.fields["found-7-meaning"] = "No arrears"
    refusal = text(editor.send(), 422)
    assert "The meaning of -9: type what" in refusal
    assert "The meaning of -7: tick the code" in refusal
    editor.fields |= {"found-7": "yes", "found-9-meaning": "No <record>"}
    record, _ = editor.train()
    assert record["options"]["special_values"] == {CODED: {"-9": "No <record>", "-7": "No arrears"}}
    assert shapes(record)[CODED] == [0, 30]

    again = Editor(api, 2)
    assert "found-9-meaning" not in again.fields
    assert "Nothing was changed" in text(again.send(), 422)
    del again.fields["declared-0"]
    assert again.train()[0]["options"]["special_values"] == {CODED: {"-7": "No arrears"}}

    form = filled_in(api.client.get("/console/train?dataset=loans"))
    form |= {"found-9": "yes", "found-9-meaning": "No record", "scorecard": "yes", "pairs": "0"}
    form["special_values"] = f"{CODED}:-7=No arrears"
    finished(api, api.client.post("/console/train?dataset=loans", data=form))
    options = api.get("/models/default/versions/4")["options"]
    assert options["special_values"] == {CODED: {"-9": "No record", "-7": "No arrears"}}


def test_an_edit_never_goes_live_even_as_the_only_version_that_could(api):
    api.store(book(600))
    api.train(svm=SCORECARD, activate=False)
    editor = Editor(api, 1)
    editor.fill("Drop: amount", "yes")
    record, _ = editor.train()
    assert api.get("/models/default")["active_version"] is None
    again = api.client.get(f"/console/train?dataset=loans&job={record['job_id']}")
    assert filled_in(again)["exclude"] == [quote("amount")]
    api.train()
    assert "is no scorecard" in text(api.client.get(address(3)), 409)


@pytest.mark.parametrize("schema", ["0005", "0008"])
def test_an_earlier_releases_table_can_be_edited(schema, url, tmp_path):
    with upgraded_service(schema, url, tmp_path) as (api, database):
        sign_in(api.client, database, "modeller", "train")
        versions = api.get("/models/default")["versions"]
        earlier = next(found for found in versions if "scorecard" in found["evidence"])
        editor = Editor(api, earlier["version"])
        assert "Nothing was changed" in text(editor.send(), 422)
        editor.fill("Add knots, one a line: debt_ratio", "0.333")
        record, page = editor.train()
    assert shapes(record)["debt_ratio"] == sorted([*shapes(earlier)["debt_ratio"], 0.333])
    assert "debt_ratio new knots or groups" in text(page)


def like(api, version, **options):
    job = expect(api.client.post("/train?wait=120", json={"like": version, **options}))
    assert job["status"] == "succeeded", job["error"]
    return api.get(f"/models/default/versions/{job['version']}")


def test_like_with_bins_for_one_feature_leaves_the_others_and_is_measured_without_them(api):
    api.store(book(1500))
    first = api.train(svm=SCORECARD, bins={"income": [20000, 60000]})
    edit = {"debt_ratio": [0.1, 0.5]}
    second = like(api, 1, bins=edit)
    assert second["edit_of"] == 1
    assert shapes(first) | edit == {name: shapes(second)[name] for name in shapes(first)}

    # The first table has seen the test rows, so its knots must not move the figures.
    afresh = api.train(svm=SCORECARD, bins=second["options"]["bins"])
    assert shapes(afresh) != shapes(second)
    assert afresh["metrics"]["brier"] == second["metrics"]["brier"]
    unrefitted = like(api, 1, bins=edit, refit=False)
    assert unrefitted["metrics"]["brier"] == second["metrics"]["brier"]

    # Without a refit, the fit that serves is the measured one, so it keeps nothing either.
    last = like(api, unrefitted["version"], bins={"income": None, "debt_ratio": [0.2, 0.4]})
    assert last["options"]["bins"] == {"debt_ratio": [0.2, 0.4]}
    alone = api.train(svm=SCORECARD, bins=last["options"]["bins"], refit=False)
    assert shapes(last) == shapes(alone)


def test_an_edit_on_changed_data_forgets_the_groups_of_a_level_that_is_gone(api):
    loans = book(1500)
    api.store(loans)
    first = api.train(svm=SCORECARD)
    assert any("car" in group for group in shapes(first)["purpose"])
    api.store([loan for loan in loans if loan["features"]["purpose"] != "car"], "later")
    second = like(api, 1, bins={}, dataset="later")
    assert not any("car" in group for group in shapes(second)["purpose"])
    assert shapes(second)["debt_ratio"] == shapes(first)["debt_ratio"]


def test_a_knot_in_another_unit_is_noticed_and_groups_stay_apart_in_the_changes(api):
    api.store(book(600))
    api.train(svm={}, bins={"purpose": [["car", "small_business"], ["home_improvement"]]})
    regrouped = [["car"], ["small_business", "home_improvement"]]
    edited = api.train(svm={}, like=1, bins={"purpose": regrouped, "debt_ratio": [0, 0.3, 45]})
    [far] = [found for found in edited["notices"] if found["code"] == "knot_outside_range"]
    assert (far["subject"], far["parameters"]["knot"]) == ("debt_ratio", 45)
    shown = text(api.client.get("/console/models/default/versions/2?against=1"))
    assert "[car] [small_business, home_improvement]" in shown
    with pytest.raises(InvalidInput, match="thousands"):
        bins_from(["income=20.000, 40.000"])


def test_groups_are_inherited_although_a_level_has_been_erased_since(api):
    loans = book(600)
    api.store(loans)
    api.train(svm={}, bins={"purpose": [["car", "small_business"]]})
    api.erase(*(loan["application_id"] for loan in loans if loan["features"]["purpose"] == "car"))
    assert api.train(svm={}, like=1)["options"]["bins"] == {"purpose": [["car", "small_business"]]}
    assert api.post_train(svm={}, like=1, bins={"purpose": [["boat", "car"]]}).status_code == 422


def test_the_command_line_edits_a_table_and_prints_how_the_two_differ(api, commands):
    api.store(book(600))
    api.train(svm=SCORECARD, reason_codes={"debt_ratio": {"code": "R07"}})
    commands.run("train", "--like", "1", "--bins", "debt_ratio=0.123,0.5")
    printed = commands.run("models", "changes", "default", "2", "--against", "1").stdout
    assert "debt_ratio: new knots or groups" in printed
    assert re.search(r"0\.123 +none +-?\d", printed)
    assert re.search("debt_ratio +R07", commands.run("models", "export", "default", "2").stdout)
