"""A feature whose name looks protected is kept out of the model without being asked."""

import pytest

from service.training.protection import looks_like_age, looks_protected
from tests.service.support import applicant, book, codes, refusal


def loans_with_sex():
    """Women default far more often here, so a model would use it."""
    loans = book(600)
    for place, loan in enumerate(loans):
        is_female = place % 10 < (8 if loan["outcome"] == "bad" else 3)
        loan["features"] |= {"sex": "female" if is_female else "male", "age": 20 + place % 50}
    return loans


def probabilities(api, **body):
    sent = [applicant(sex=sex, age=40) for sex in ("female", "male")]
    return [decision["probability_bad"] for decision in api.decide(*sent, dry_run=True, **body)]


@pytest.mark.parametrize(
    "name",
    [
        *("SEX", "applicantGender", "is_female", "MARRIAGE", "Marital", "NAME_FAMILY_STATUS"),
        *("Black", "Hispanic", "race_2", "is_white", "Non-White", "asian_flag", "Divorced"),
        *("SEXCODE", "applicantsex", "RACECD", "isfemale", "asian_american", "nh_black"),
        *("religion", "country_of_birth", "foreign_worker", "has_disability", "Disabled"),
    ],
)
def test_names_that_look_protected(name):
    assert looks_protected(name)


@pytest.mark.parametrize(
    "name",
    [
        *("mortgage", "Essex", "grace_days", "blacklisted", "black_book_value", "white_goods"),
        *("autopay_disabled", "single_payment", "senior_citizen", "Age", "date_of_birth", "收入"),
    ],
)
def test_names_that_do_not(name):
    assert not looks_protected(name)


def test_only_a_persons_age_looks_like_one():
    assert all(map(looks_like_age, ["Age", "applicant_age_years", "date_of_birth", "DOB"]))
    assert not any(map(looks_like_age, ["account_age", "wage", "mortgage"]))


def test_sex_is_protected_unasked_and_age_stays_an_input(api):
    api.store(loans_with_sex())
    version = api.train()
    female, male = probabilities(api)
    assert female == pytest.approx(male, abs=1e-12)
    assert api.decide(applicant(age=40)), "callers need not send it"
    assert [comparison["feature"] for comparison in version["fairness"]] == ["sex"]
    about = {(notice["code"], notice["subject"]) for notice in version["notices"]}
    assert {("protected_by_name", "sex"), ("looks_protected", "age")} <= about
    assert api.revise(labels={"age": "Age"})["options"]["protected"] == ["sex"]

    allowed = api.train(like=1, allow=["sex"])
    female, male = probabilities(api, version=allowed["version"])
    assert female > 1.5 * male
    assert "drops_safeguard" in codes(allowed["blockers"])
    api.store(book(), "without")
    assert "protected" not in api.train(like=1, dataset="without")["options"]


@pytest.mark.parametrize("exclude", [[], ["sex"]])
def test_no_price_may_read_it_either(idle_api, exclude):
    idle_api.store(loans_with_sex())
    adjust = {"adjust": {"loss": "2 * loss if sex == 'female' else loss"}}
    refused = refusal(idle_api.post_train(policy=adjust, exclude=exclude))
    assert codes(refused["errors"]) == ["reads_protected"]
    assert idle_api.post_train(policy=adjust, allow=["sex"]).status_code == 202


def test_allow_takes_only_features_that_are_not_also_protected(idle_api):
    idle_api.store(loans_with_sex())
    assert "'sx' is not a feature" in refusal(idle_api.post_train(allow=["sx"]))["detail"]
    assert "in both" in refusal(idle_api.post_train(allow=["sex"], protected=["sex"]))["detail"]
