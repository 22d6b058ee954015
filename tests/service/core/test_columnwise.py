"""A formula gives the same results on whole columns as it does row by row."""

import numpy as np
import pytest

from service.core.columnwise import Columnwise, as_array
from service.core.compiler import Unknown, Vocabulary
from service.core.derived import Derivation

VOCABULARY = Vocabulary(codes={"b": [-7]})
TYPES = {"a": "number", "b": "number", "term": "category"}


@pytest.mark.parametrize(
    "text",
    [
        "0.5 * a - b / 3",
        "-a + +b",
        "a * b / (1 - (1 + b) ** -a)",
        "min(1 / a, 5, b)",
        "1 / (1 / a)",
        "a ** 0 + 1 ** b",
        "max(a, b) * 0",
        "sqrt(a) + log(b) + abs(a) + exp(b)",
        "exp(-exp(a))",
        "a * (3 if term == '36' else 5)",
        "(0 if missing(b) or special(b, -7) else b) + a",
        "a or b",
        "(a > b) + (term in (36, 60))",
        "term * a",
        "min(a)",
        "feature('a') + True",
        "36",
        "'36'",
        "1 / 0",
    ],
)
def test_columns_give_what_rows_give(text):
    rng = np.random.default_rng(0)
    numbers = [None, -7, -2, 0, 0.5, 1, 3, 36, 1000]
    rows = [
        {"a": rng.choice(numbers), "b": rng.choice(numbers), "term": rng.choice([None, "36", "x"])}
        for _ in range(400)
    ]
    formula = Derivation(text, vocabulary=VOCABULARY)
    expected = [np.nan if isinstance(one, Unknown | str) else one for one in map(formula, rows)]

    columns = {name: as_array([row[name] for row in rows], kind) for name, kind in TYPES.items()}
    found = Columnwise(formula.tree, VOCABULARY, {"a", "b"})(columns, len(rows))
    np.testing.assert_allclose(found, expected, rtol=1e-14)
