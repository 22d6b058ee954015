import numpy as np
import pytest
from pydantic import ValidationError

from service.core.errors import InvalidInput
from service.training.data import read_training_data
from service.training.level_syntax import as_lines, bins_from, orders_from
from service.training.levels import check_levels
from service.training.schemas import TrainingOptions
from tests.service.console.support import MARKUP, text
from tests.service.support import (
    applicant,
    as_csv,
    batch_of_loans,
    book,
    codes,
    refusal,
    run_pipeline,
    training_data_of,
)

GRADES = [letter + step for letter in "ABC" for step in "123"]
TENURES = ["< 1 year", "1 year", "2 years", "5 years", "10+ years"]
STANDINGS = ["poor", "fair", "good", "fine"]
QUICK_CARD = {"kernel": "scorecard", "C": 0.03, "pairs": 4}
DEAR = {"gain": 100, "loss": 5000}


def graded_book(rows):
    """Risk rises with the grade, and falls with the standing. The tenure is noise."""
    rng = np.random.default_rng(0)
    loans = book(rows)
    for loan in loans:
        is_bad = loan["outcome"] == "bad"
        grade, standing = np.clip(rng.normal(0.65 if is_bad else 0.4, 0.3, 2), 0, 0.99)
        loan["features"] |= {
            "grade": GRADES[int(len(GRADES) * grade)],
            "standing": STANDINGS[int(len(STANDINGS) * (0.99 - standing))],
            "tenure": str(rng.choice([*TENURES, "unknown"])),
        }
    return loans


def graded(costs=None, **changes):
    return applicant(costs, **{"grade": "B2", "standing": "fair", "tenure": "1 year"} | changes)


def own_cells(record, name):
    terms = record["evidence"]["scorecard"]["terms"]
    [cells] = [term["cells"][0] for term in terms if term["features"] == [name]]
    return cells


def risks(api, name, values, **changes):
    decisions = api.decide(*(graded(**changes | {name: value}) for value in values))
    return np.array([decision["probability_bad"] for decision in decisions])


def notices_about(record, name):
    return {notice["code"]: notice for notice in record["notices"] if notice["subject"] == name}


@pytest.mark.slow
def test_a_scorecard_has_the_bins_that_were_given_and_like_keeps_them(api):
    api.store(graded_book(1500))
    bins = {
        "income": [61234.567, 20000, 1e7],
        "purpose": [[" CAR", "Small_Business "]],
        "grade": [["a1", "A2", None]],
    }
    record = api.train(bins=bins, svm={"C": 0.03}, activate=True)
    assert record["parameters"]["chosen"]["kernel"] == "scorecard"
    knots = [cell["knot"] for cell in own_cells(record, "income") if "knot" in cell]
    assert knots == [20000, 61234.567, 1e7]
    assert [cell.get("values") for cell in own_cells(record, "purpose")] == [
        ["car", "small_business"],
        ["debt_consolidation"],
        ["home_improvement"],
        None,
    ]
    assert np.ptp(risks(api, "purpose", ["car", "small_business"])) == 0
    assert np.ptp(risks(api, "grade", ["A1", "A2", None])) == 0
    assert "20000" in text(api.client.get("/models/default/versions/1/report"))

    again = api.train(like=1, svm={}, exclude=["purpose"])
    assert again["options"]["bins"].keys() == {"income", "grade"}
    assert "bins" not in api.train(like=1, svm={"kernel": "linear", "C": 1})["options"]


@pytest.mark.slow
def test_sweeps_through_ordered_levels_are_monotone_at_predict(api):
    loans = graded_book(2500)
    api.store(loans)
    standings = ["Poor", "fair", MARKUP, "good", "fine", "superb"]
    record = api.train(
        svm=QUICK_CARD, order={"standing": standings}, monotone={"tenure": "decreasing"}
    )
    assert record["orders"] == {
        "grade": {"levels": GRADES, "chosen_by": "natural"},
        "standing": {"levels": ["poor", *standings[1:]], "chosen_by": "user"},
        "tenure": {"levels": TENURES, "chosen_by": "natural"},
    }
    assert record["monotone"]["grade"] == "increasing"
    assert record["monotone"]["standing"] == "decreasing"
    assert "'unknown'" in notices_about(record, "tenure")["outside_order"]["text"]
    shown = [level for cell in own_cells(record, "grade") for level in cell.get("values", ())]
    assert shown == GRADES

    for loan in loans[:12]:
        by_grade = risks(api, "grade", GRADES, **loan["features"])
        assert (np.diff(by_grade) >= 0).all()
        assert by_grade[-1] > by_grade[0]
        assert (np.diff(risks(api, "standing", standings, **loan["features"])) <= 0).all()
        assert (np.diff(risks(api, "tenure", TENURES, **loan["features"])) <= 0).all()

    [unseen] = api.decide(graded(standing="SUPERB"))
    assert not any("standing" in warning for warning in unseen["warnings"])
    assert api.replay(unseen)["matches"]
    for page in (
        "/console/models/default/versions/1/scorecard",
        "/models/default/versions/1/report",
    ):
        response = api.client.get(page)
        assert "A1; A2; A3; B1" in text(response)
        assert MARKUP not in response.text


@pytest.mark.slow
@pytest.mark.parametrize("svm", [QUICK_CARD, {}])
def test_a_lenders_text_is_only_said_of_a_level_in_the_order(api, svm):
    loans = graded_book(1200)
    for loan in [loan for loan in loans if loan["outcome"] == "bad"][:60] + loans[:10]:
        loan["features"]["standing"] = "withheld"
    api.store(loans)
    reason_codes = {"standing": {"code": "R1", "text": "The standing is too poor."}}
    api.train(svm=svm, order={"standing": STANDINGS}, reason_codes=reason_codes)
    levels = ("poor", "withheld", "fine")
    decisions = api.decide(*(graded(DEAR, standing=level) for level in levels))
    assert [
        [reason["text"] for reason in decision["reasons"] if reason["code"] == "R1"]
        for decision in decisions
    ] == [
        ["The standing is too poor."],
        ["Standing (withheld) counts against the application."],
        [],
    ]
    assert api.revise(labels={"grade": "Rating"})["orders"]["standing"]["levels"] == STANDINGS


@pytest.mark.slow
def test_a_feature_that_gets_no_points_for_its_direction_is_reported(api):
    api.store(graded_book(800))
    record = api.train(
        svm=QUICK_CARD, order={"standing": STANDINGS}, monotone={"standing": "increasing"}
    )
    about = notices_about(record, "standing")
    assert about.keys() == {"no_points", "against_evidence"}
    assert "is nearer to 'fine'" in about["against_evidence"]["text"]


@pytest.fixture(scope="module")
def batch():
    return batch_of_loans(graded_book(300))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bins": {"typo": [1]}}, "not a feature"),
        ({"order": {"typo": ["a", "b"]}}, "not a feature"),
        ({"bins": {"income": [["a"]]}}, "it is a number"),
        ({"bins": {"purpose": [1, 2]}}, "it is a category"),
        ({"bins": {"income": [2, 1, 2.0]}}, "knot 2 is listed twice"),
        ({"bins": {"income": list(range(51))}}, "at most 50"),
        ({"bins": {"income": [-1]}, "special_values": {"*": {"-1": "No"}}}, "-1 is a special"),
        ({"bins": {"purpose": [["car"], ["CAR "]]}}, "'car' is in two groups"),
        ({"bins": {"purpose": [["car"], []]}}, "a group is empty"),
        ({"bins": {"purpose": [["car", "small business"]]}}, "did you mean 'small_business'"),
        ({"bins": {"purpose": [["yacht"]]}}, "it has 'car', "),
        ({"bins": {"income": [1]}, "exclude": ["income"]}, "does not see it"),
        ({"bins": {"income": [1]}, "protected": ["income"]}, "does not see it"),
        (
            {"bins": {"standing": [["poor", "good"]]}, "order": {"standing": STANDINGS}},
            "'fair' lies between",
        ),
        (
            {"bins": {"grade": [["A1", "A3"]]}, "monotone": {"grade": "increasing"}},
            "'A2' lies between",
        ),
        ({"order": {"income": ["1", "2"]}}, "it is a number"),
        ({"order": {"standing": ["poor", "fair", "POOR"]}}, "'poor' is listed twice"),
        ({"order": {"standing": ["poor"]}}, "at least two"),
        ({"order": {"standing": ["low", "high"]}}, "none of these levels"),
        ({"order": {"standing": ["poor", "faiir", "good"]}}, "'fair' is not listed"),
        ({"monotone": {"standing": "decreasing"}}, "no natural order"),
        ({"monotone": {"grade": "increasing"}, "order": {"grade": []}}, "no natural order"),
    ],
)
def test_bins_and_orders_that_do_not_suit_the_data_are_refused(batch, options, cause):
    def check(options):
        data, _ = read_training_data(batch.frame, batch.summary.types, options)
        check_levels(data, batch.summary.types, options, {})

    with pytest.raises(InvalidInput, match=cause):
        check(TrainingOptions(**options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bins": {"income": [1, float("inf")]}}, "finite"),
        ({"bins": {"income": [float("nan")]}}, "finite"),
        ({"bins": {"income": [10**400]}}, "finite"),
        ({"bins": {"income": []}}, "a number's knots"),
        ({"bins": {"income": [True]}}, "a number's knots"),
        ({"bins": {"purpose": ["car", "boat"]}}, "groups of levels"),
        ({"bins": {"purpose": [[["car"]]]}}, "must be a level"),
        ({"bins": {"purpose": [["car\0"]]}}, "bins.purpose"),
        ({"order": {"grade": ["A", None]}}, "must be a level"),
        ({"bins": {"income": [1]}, "svm": {"kernel": "rbf"}}, "needs the kernel scorecard"),
    ],
)
def test_bins_and_orders_of_the_wrong_form_are_refused(options, cause):
    with pytest.raises(ValidationError, match=cause):
        TrainingOptions(**options)


def test_a_refusal_comes_at_submission_and_names_the_feature(idle_api):
    idle_api.store(book(200))
    [error] = refusal(idle_api.post_train(svm={}, bins={"purpose": [["cra"]]}))["errors"]
    assert error["field"] == "bins.purpose"
    assert idle_api.everything("/jobs") == []


def test_lines_of_text_give_orders_and_bins_and_any_name_survives_them():
    assert orders_from(["tenure=< 1 year, >= 2 years,10+", "zip="]) == {
        "tenure": ["< 1 year", ">= 2 years", "10+"],
        "zip": [],
    }
    assert bins_from(["income = 2e4,-5", "use=[car,boat][house, (missing)]", "use=[x], [y]"]) == {
        "income": [20000, -5],
        "use": [["car", "boat"], ["house", None], ["x"], ["y"]],
    }
    awkward = ["[0, 1)", 'say "no"', "(missing)", "two\nlines", "a\u2028b", "é\\"]
    bins = {"a=b": [awkward, [None]], " c": [0.1 + 0.2, 1e-20, 3.0]}
    assert bins_from(as_lines(bins).splitlines()) == bins
    assert orders_from(as_lines({"x": awkward}).splitlines()) == {"x": awkward}


@pytest.mark.parametrize("line", ["income", "income=20,000", "use=car,boat", "use=[car", "x=1,,2"])
def test_a_line_that_is_no_bins_is_refused_with_the_right_form(line):
    with pytest.raises(InvalidInput, match="FEATURE=20000, 40000"):
        bins_from([line])


@pytest.mark.slow
def test_the_command_line_takes_orders_and_bins(commands, tmp_path):
    (tmp_path / "loans.csv").write_text(as_csv(graded_book(400)))
    commands.run("import", "loans.csv", "--dataset", "d")
    flags = ["--order", "standing=poor,fair,good,fine", "--bins", "standing=[poor,fair]"]
    commands.run("train", "--dataset", "d", *flags, "--bins", "debt_ratio=0.1234,0.5")
    table = commands.run("models", "export", "default", "1", "--format", "csv").stdout
    assert "poor; fair" in table
    assert "0.1234" in table


def test_groups_that_take_away_a_natural_order_draw_a_warning():
    options = TrainingOptions(bins={"grade": [["A1", "C3"]]}, svm={"C": 0.03}, refit=False)
    trained = run_pipeline(training_data_of(graded_book(600)), options)
    assert "grade" not in trained.orders
    assert "order_given_up" in codes(trained.warnings)
