"""A synthetic loan book for the demo, the API's examples and the tests. Nobody in it is real."""

from datetime import date, timedelta
from typing import Any

import numpy as np

# Each purpose's share of the book, and what it adds to the log odds of default.
PURPOSES = {
    "car": (0.25, -0.3),
    "debt_consolidation": (0.4, 0.2),
    "home_improvement": (0.2, -0.2),
    "small_business": (0.15, 0.7),
}


def loan_book(rows: int, seed: int = 0) -> list[dict[str, Any]]:
    """Closed personal loans over three years, in the JSON form of an application.

    Risk rises with debt, late payments and the instalment's share of income, and is highest where
    these meet. The rate follows only part of the risk, so a model has money to save.
    """
    rng = np.random.default_rng(seed)
    shares, purpose_risks = zip(*PURPOSES.values(), strict=True)
    purpose = rng.choice(len(PURPOSES), rows, p=shares)
    income = rng.lognormal(10.6, 0.45, rows).round(-2)
    amount = np.clip(income * rng.lognormal(-1.6, 0.6, rows), 1000, 60_000).round(-2)
    term = rng.choice([24, 36, 60], rows, p=[0.2, 0.5, 0.3])
    debt_ratio = rng.beta(2.2, 5, rows).round(2)
    late_payments = rng.poisson(rng.gamma(0.6, 0.4 + 2 * debt_ratio))
    years_employed = rng.gamma(1.6, 4, rows).round(1)
    owns_home = rng.random(rows) < expit(0.12 * years_employed - 1)
    hides_income = rng.random(rows) < 0.06

    rate = (
        0.07 + 0.012 * np.minimum(late_payments, 4) + 0.0007 * term + rng.normal(0, 0.01, rows)
    ).round(3)
    instalment = amount * (rate / 12) / (1 - (1 + rate / 12) ** -term.astype(float))
    burden = np.minimum(12 * instalment / income, 0.5)
    risk = (
        -3.1
        + 2.5 * debt_ratio
        + 0.9 * np.log1p(late_payments)
        + burden * (2 + 16 * debt_ratio)
        + 1.3 * np.exp(-years_employed / 2)
        - 0.6 * owns_home
        + 0.7 * hides_income
        + np.array(purpose_risks)[purpose]
    )
    bad = rng.random(rows) < expit(1.3 * risk + 0.1)
    days = np.sort(rng.integers(0, 3 * 365, rows))

    features = {
        "amount": amount,
        "term_months": term,
        "interest_rate": rate,
        "purpose": np.array(list(PURPOSES))[purpose],
        "income": np.where(hides_income, None, income),  # type: ignore[call-overload]
        "debt_ratio": debt_ratio,
        "late_payments": late_payments,
        "years_employed": years_employed,
        "owns_home": owns_home,
    }
    columns = {name: values.tolist() for name, values in features.items()}
    gain, loss = (instalment * term - amount).round(2).tolist(), (0.65 * amount).round(2).tolist()
    return [
        {
            "application_id": f"synthetic-{seed}-{row + 1}",
            "features": {name: values[row] for name, values in columns.items()},
            "outcome": "bad" if bad[row] else "good",
            "costs": {"gain": gain[row], "loss": loss[row]},
            "applied_at": (date(2020, 1, 1) + timedelta(int(days[row]))).isoformat(),
        }
        for row in range(rows)
    ]


def with_bureau_codes(loans: list[dict[str, Any]], seed: int = 0) -> list[dict[str, Any]]:
    """Adds months_since_arrears, in which -7 is no arrears and -9 no record at the bureau."""
    rng = np.random.default_rng(seed)

    def months(loan: dict[str, Any]) -> int:
        is_bad = loan["outcome"] == "bad"
        if rng.random() < (0.12 if is_bad else 0.03):
            return -9
        if not loan["features"]["late_payments"]:
            return -7
        return min(84, int(rng.exponential(14 if is_bad else 30)))

    return [
        each | {"features": each["features"] | {"months_since_arrears": months(each)}}
        for each in loans
    ]


def expit(log_odds: np.ndarray) -> np.ndarray:
    """Not SciPy's, which every API process would then load for its examples."""
    return 1 / (1 + np.exp(-log_odds))


def flattened(application: dict[str, Any]) -> dict[str, Any]:
    """As a row of a file."""
    own = {key: value for key, value in application.items() if key not in ("features", "costs")}
    return own | application["features"] | (application.get("costs") or {})
