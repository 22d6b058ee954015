"""How often is a 95% guarantee broken?

python -m benchmarks.guarantees [--simulations 500] [--loans FILE_OR_FOLDER]

Each simulation draws a history from a synthetic population and fits the model that the service
trains, with a linear kernel that cannot get the probabilities right. Every member's true chance of
being good is known, so a rule's true rates are exact sums. With --loans, each file's loans are the
population instead.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from warnings import catch_warnings

import numpy as np
import typer
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import binom

from benchmarks.loans import loan_files, read_loans
from cssvm import Limits, Referral, TunedCostSVC
from cssvm.limits import NEGATIVE, POSITIVE, REFER, Unreachable

CONFIDENCE = 0.95
POPULATION = 10_000
HISTORY = 3000
REVIEWER = Referral(fee=60, accuracy=0.9)
sure = partial(Limits, confidence=CONFIDENCE)
by_profit = partial(sure, method="profit")
POLICIES: dict[str, dict[str, object]] = {
    "bad_approved 0.1": {"limits": sure(0.1)},
    "bad_approved 0.1, profit": {"limits": by_profit(0.1)},
    "bad_approved 0.1, svm_sign": {"limits": sure(0.1), "rule": "svm_sign"},
    "good_declined 0.1": {"limits": sure(None, 0.1)},
    "good_declined 0.1, profit": {"limits": by_profit(None, 0.1)},
    "0.4 and 0.3, which can both hold": {"limits": sure(0.4, 0.3)},
    "0.4 and 0.3, profit": {"limits": by_profit(0.4, 0.3)},
    "0.1 and 0.1, which refer": {"limits": sure(0.1, 0.1)},
    "0.1 and 0.1, with referral": {"limits": sure(0.1, 0.1), "referral": REVIEWER},
    "error_among_decided 0.12": {"limits": sure(None, None, 0.12)},
    "bad_approved 0.1, no confidence": {"limits": Limits(0.1)},
}
ON_LOANS = ("bad_approved 0.1", "bad_approved 0.1, profit", "0.1 and 0.1, which refer")
TRIPLED_GAINS = (3, 1)


class Population(NamedTuple):
    columns: dict[str, NDArray]
    chance_of_good: NDArray
    # The gain and the loss.
    costs: NDArray


def population() -> tuple[NDArray, NDArray, NDArray]:
    """Features, the chance of being good, and the gain and the loss."""
    rng = np.random.default_rng(2**31)
    X = rng.normal(size=(POPULATION, 3))
    good = 1 / (1 + np.exp(-(1.2 + 1.6 * X[:, 0] + 0.6 * X[:, 0] * X[:, 1] - 0.3 * X[:, 2])))
    amount = 1000 * np.exp(0.7 * X[:, 2])
    return X, good, np.column_stack([amount * rng.uniform(0.15, 0.45, POPULATION), 0.6 * amount])


def true_rates(actions: NDArray, good: NDArray) -> dict[str, float]:
    passed = (1 - good) @ (actions == POSITIVE)
    missed = good @ (actions == NEGATIVE)
    return {
        "false_positive_rate": passed / (1 - good).sum(),
        "false_negative_rate": missed / good.sum(),
        "error_among_decided": (passed + missed) / max(1, np.count_nonzero(actions != REFER)),
    }


def most_broken(simulations: int) -> int:
    """A count that chance exceeds once in a hundred runs, if each breaks with probability 5%."""
    return int(binom.ppf(0.99, simulations, 1 - CONFIDENCE))


def simulate(policy: str, people: Population, seed: int) -> list[float] | None:
    """None if the limits are refused. Otherwise three figures.

    They are the largest true rate as a share of its limit, the same with gains tripled, and the
    share referred.
    """
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(people.costs), size=HISTORY)
    history = {name: column[rows] for name, column in people.columns.items()}
    is_good = rng.random(HISTORY) < people.chance_of_good[rows]
    model = TunedCostSVC(kernel="linear", norm=2, C=0.1, tilt=1, n_jobs=1, random_state=seed)
    model.set_params(**POLICIES[policy])
    try:
        model.fit(history, is_good, costs=people.costs[rows])
    except Unreachable:
        return None
    limits = model.get_params()["limits"].given

    def share_of_limit(actions: NDArray) -> float:
        rates = true_rates(actions, people.chance_of_good)
        return max(rates[name] / limits[name] for name in limits)

    with catch_warnings(action="ignore", category=UserWarning):  # a history lacks some categories
        actions = model.decide(people.columns, people.costs)
        repriced = model.decide(people.columns, people.costs * TRIPLED_GAINS)
    return [share_of_limit(actions), share_of_limit(repriced), float(np.mean(actions == REFER))]


def report(policies: Iterable[str], people: Population, simulations: int) -> None:
    for policy in policies:
        runs = (delayed(simulate)(policy, people, seed) for seed in range(simulations))
        results = Parallel(-1)(runs)
        used, repriced, referred = np.array([result for result in results if result]).T
        print(
            f"  {policy}: {np.count_nonzero(used > 1)} broken, "
            f"{np.count_nonzero(repriced > 1)} with gains tripled, {results.count(None)} refused; "
            f"on average {used.mean():.0%} of the limit used, {referred.mean():.1%} referred",
            flush=True,
        )


def main(simulations: int = 500, loans: Path | None = None) -> None:
    print(f"Of {simulations} simulations, chance allows {most_broken(simulations)} to break.")
    if loans is None:
        X, good, costs = population()
        columns = {f"x{place}": column for place, column in enumerate(X.T)}
        report(POLICIES, Population(columns, good, costs), simulations)
        return
    for file in loan_files(loans):
        print(file.stem)
        _, data = read_loans(file)
        people = Population(dict(data.columns), data.good.astype(float), data.stakes())
        report(ON_LOANS, people, simulations)


if __name__ == "__main__":
    typer.run(main)
