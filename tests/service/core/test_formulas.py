import pytest

from service.core.formulas import Formula

FEATURES = {"amount": 1000, "term": 36, "grade": "A", "Loan rate": 0.1, "max": 3, "income": None}
FEATURES |= {"owner": "false", "branch": "1"}


@pytest.mark.parametrize(
    ("text", "inputs", "result"),
    [
        ("amount * term / 12 - 2 ** 3", {"amount", "term"}, 2992),
        ('max(0, amount * feature("Loan rate") - 150)', {"amount", "Loan rate"}, 0),
        ("amount * (0.4 if grade == 'A' and term < 60 else 0.7)", {"amount", "grade", "term"}, 400),
        (" min(max, 5)", {"max"}, 3),
        ("25", set(), 25),
        ("9 if owner else 1", {"owner"}, 1),
        ("9 if owner == False and owner == 'FALSE' and not owner else 1", {"owner"}, 9),
        ("9 if branch == 1 and branch != 2 else 1", {"branch"}, 9),
    ],
)
def test_a_formula_computes_from_named_features(text, inputs, result):
    formula = Formula(text)
    assert (formula.inputs, formula(FEATURES)) == (inputs, result)


@pytest.mark.parametrize(
    "text",
    ["", "amount *", "amount.real", "open('x')", "[1]", "a = 1", "feature(grade)", "f'{amount}'",
     "amount ^ 2", "(lambda: 1)()", "-" * 1500 + "1", "(" * 900 + "1" + ")" * 900],
)  # fmt: skip
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a formula|may hold only|too long"):
        Formula(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("income", "'income' is missing"),
        ("term - amount", "gives -964"),
        ("amount / 0", "no result"),
        ("9 ** 9 ** 9", "no result"),
        ("(-8) ** 0.5", "no result"),
        ("1e308 * 10", "gives inf"),
        ("grade * 1000000", "text as a number"),
        ("1 if grade else 2", "no condition"),
        ("grade", "text as a number"),
    ],
)
def test_an_unusable_result_gives_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        Formula(text)(FEATURES)
