"""A synthetic loan book for the demo, the API's examples and the tests. Nobody in it is real."""

from dataclasses import dataclass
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
# From the best to the worst.
BUREAU_GRADES = ("excellent", "good", "fair", "weak", "poor")
FIRST_START = date(2020, 1, 1)
LAST_START = date(2022, 12, 30)


def loan_book(
    rows: int,
    seed: int = 0,
    odds_factor: float = 1,
    period: tuple[date, date] = (FIRST_START, LAST_START),
) -> list[dict[str, Any]]:
    """Closed personal loans that start within the `period`, in the JSON form of an application.

    Risk rises with debt, late payments and the instalment's share of income, and is highest where
    these meet. The rate follows only part of the risk, so a model has money to save.
    `odds_factor` multiplies every loan's odds of default, as a downturn would.
    """
    rng = np.random.default_rng(seed)
    book = _draw_loans(rng, rows)
    is_bad = rng.random(rows) < book.probability_bad(odds_factor)
    first, last = period
    days = np.sort(rng.integers(0, (last - first).days + 1, rows))

    columns = {name: values.tolist() for name, values in book.features().items()}
    gains = (book.instalment() * book.term - book.amount).round(2).tolist()
    losses = (0.65 * book.amount).round(2).tolist()
    return [
        {
            "application_id": f"synthetic-{seed}-{row + 1}",
            "features": {name: values[row] for name, values in columns.items()},
            "outcome": "bad" if is_bad[row] else "good",
            "costs": {"gain": gains[row], "loss": losses[row]},
            "applied_at": (first + timedelta(int(days[row]))).isoformat(),
        }
        for row in range(rows)
    ]


@dataclass(frozen=True)
class _Loans:
    """Each field has one entry for each loan."""

    # A place in PURPOSES.
    purpose: np.ndarray
    income: np.ndarray
    amount: np.ndarray
    term: np.ndarray
    debt_ratio: np.ndarray
    late_payments: np.ndarray
    years_employed: np.ndarray
    owns_home: np.ndarray
    hides_income: np.ndarray
    rate: np.ndarray

    def instalment(self) -> np.ndarray:
        """The monthly payment of an annuity loan."""
        monthly_rate = self.rate / 12
        return self.amount * monthly_rate / (1 - (1 + monthly_rate) ** -self.term.astype(float))

    def probability_bad(self, odds_factor: float) -> np.ndarray:
        purpose_risks = np.array([risk for _, risk in PURPOSES.values()])
        burden = np.minimum(12 * self.instalment() / self.income, 0.5)
        risk = (
            -3.1
            + 2.5 * self.debt_ratio
            + 0.9 * np.log1p(self.late_payments)
            + burden * (2 + 16 * self.debt_ratio)
            + 1.3 * np.exp(-self.years_employed / 2)
            - 0.6 * self.owns_home
            + 0.7 * self.hides_income
            + purpose_risks[self.purpose]
        )
        return expit(1.3 * risk + 0.1 + np.log(odds_factor))

    def features(self) -> dict[str, np.ndarray]:
        """What the lender sees."""
        return {
            "amount": self.amount,
            "term_months": self.term,
            "interest_rate": self.rate,
            "purpose": np.array(list(PURPOSES))[self.purpose],
            "income": np.where(self.hides_income, None, self.income),  # type: ignore[call-overload]
            "debt_ratio": self.debt_ratio,
            "late_payments": self.late_payments,
            "years_employed": self.years_employed,
            "owns_home": self.owns_home,
        }


def _draw_loans(rng: np.random.Generator, rows: int) -> _Loans:
    """The order of the draws must stay, or a seed would give another book."""
    purpose = rng.choice(len(PURPOSES), rows, p=[share for share, _ in PURPOSES.values()])
    income = rng.lognormal(10.6, 0.45, rows).round(-2)
    amount = np.clip(income * rng.lognormal(-1.6, 0.6, rows), 1000, 60_000).round(-2)
    term = rng.choice([24, 36, 60], rows, p=[0.2, 0.5, 0.3])
    debt_ratio = rng.beta(2.2, 5, rows).round(2)
    late_payments = rng.poisson(rng.gamma(0.6, 0.4 + 2 * debt_ratio))
    years_employed = rng.gamma(1.6, 4, rows).round(1)
    owns_home = rng.random(rows) < expit(0.12 * years_employed - 1)
    hides_income = rng.random(rows) < 0.06
    rate = 0.07 + 0.012 * np.minimum(late_payments, 4) + 0.0007 * term + rng.normal(0, 0.01, rows)
    return _Loans(
        purpose=purpose,
        income=income,
        amount=amount,
        term=term,
        debt_ratio=debt_ratio,
        late_payments=late_payments,
        years_employed=years_employed,
        owns_home=owns_home,
        hides_income=hides_income,
        rate=rate.round(3),
    )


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
        loan | {"features": loan["features"] | {"months_since_arrears": months(loan)}}
        for loan in loans
    ]


def with_bureau_grades(loans: list[dict[str, Any]], seed: int = 0) -> list[dict[str, Any]]:
    """Adds bureau_grade, whose levels have an order that their spelling does not show."""
    rng = np.random.default_rng([seed, 2])

    def grade(loan: dict[str, Any]) -> str:
        chance_of_a_step_down = 0.48 if loan["outcome"] == "bad" else 0.36
        return BUREAU_GRADES[rng.binomial(len(BUREAU_GRADES) - 1, chance_of_a_step_down)]

    return [loan | {"features": loan["features"] | {"bureau_grade": grade(loan)}} for loan in loans]


def with_end_dates(loans: list[dict[str, Any]], seed: int = 0) -> list[dict[str, Any]]:
    """Adds `outcome_at` to a `loan_book`. Defaults end sooner than repayments.

    Defaults are spread evenly over months 4 to 24. Repayments are spread evenly from month 18 to
    the end of the term, or to month 36 if that is sooner.
    """
    rng = np.random.default_rng([seed, 1])

    def end_date(loan: dict[str, Any]) -> str:
        if loan["outcome"] == "bad":
            months = rng.uniform(4, 24)
        else:
            months = rng.uniform(18, min(loan["features"]["term_months"], 36))
        age = timedelta(days=int(months * 365 / 12))
        return (date.fromisoformat(loan["applied_at"]) + age).isoformat()

    return [loan | {"outcome_at": end_date(loan)} for loan in loans]


def as_known_on(loans: list[dict[str, Any]], day: date) -> list[dict[str, Any]]:
    """Loans `with_end_dates`, as they stood on that day. Those that end later are still open."""
    as_of = day.isoformat()
    still_open = {"outcome": None, "outcome_at": None}
    started = [loan for loan in loans if loan["applied_at"] <= as_of]
    return [loan if loan["outcome_at"] <= as_of else loan | still_open for loan in started]


def expit(log_odds: np.ndarray) -> np.ndarray:
    """Not SciPy's, which every API process would then load for its examples."""
    return 1 / (1 + np.exp(-log_odds))


def flattened(application: dict[str, Any]) -> dict[str, Any]:
    """As a row of a file."""
    own = {key: value for key, value in application.items() if key not in ("features", "costs")}
    return own | application["features"] | (application.get("costs") or {})
