"""How often is a 95% guarantee broken?

python -m benchmarks.guarantees [--simulations 500]

Each simulation draws a history from a synthetic population and fits the model that the service
trains, with a linear kernel that cannot get the probabilities right. Every member's true chance of
being good is known, so a rule's true rates are exact sums.
"""

from functools import partial

import numpy as np
import typer
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import binom

from cssvm import Limits, Referral, TunedCostSVC
from cssvm.limits import NEGATIVE, POSITIVE, REFER, Unreachable

CONFIDENCE = 0.95
POPULATION = 10_000
HISTORY = 3000
REVIEWER = Referral(fee=60, accuracy=0.9)
sure = partial(Limits, confidence=CONFIDENCE)
POLICIES: dict[str, dict[str, object]] = {
    "bad_approved 0.1": {"limits": sure(0.1)},
    "good_declined 0.1": {"limits": sure(None, 0.1)},
    "0.4 and 0.3, which can both hold": {"limits": sure(0.4, 0.3)},
    "0.1 and 0.1, which refer": {"limits": sure(0.1, 0.1)},
    "error_among_decided 0.12": {"limits": sure(None, None, 0.12)},
    "0.1 and 0.1, with referral": {"limits": sure(0.1, 0.1), "referral": REVIEWER},
    "bad_approved 0.1, svm_sign": {"limits": sure(0.1), "rule": "svm_sign"},
    "bad_approved 0.1, no confidence": {"limits": Limits(0.1)},
}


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


def simulate(policy: str, seed: int) -> tuple[float, float] | None:
    """The largest true rate as a share of its limit, and the share referred. None if refused."""
    X, good, costs = population()
    rng = np.random.default_rng(seed)
    rows = rng.integers(POPULATION, size=HISTORY)
    model = TunedCostSVC(kernel="linear", norm=2, C=0.1, tilt=1, n_jobs=1, random_state=seed)
    model.set_params(**POLICIES[policy])
    try:
        model.fit(X[rows], rng.random(HISTORY) < good[rows], costs=costs[rows])
    except Unreachable:
        return None
    actions = model.decide(X, costs)
    rates = true_rates(actions, good)
    limits = model.get_params()["limits"].given
    return max(rates[name] / limits[name] for name in limits), float(np.mean(actions == REFER))


def main(simulations: int = 500) -> None:
    print(f"Of {simulations} simulations, chance allows {most_broken(simulations)} to break.")
    with Parallel(-1) as parallel:
        for policy in POLICIES:
            results = parallel(delayed(simulate)(policy, seed) for seed in range(simulations))
            used, referred = np.array([result for result in results if result]).T
            print(
                f"{policy}: {np.count_nonzero(used > 1)} broken, {results.count(None)} refused; "
                f"on average {used.mean():.0%} of the limit used, {referred.mean():.1%} referred",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
