"""How often the whole estimator breaks a limit that it promised with 95% confidence."""

from typing import Any

import numpy as np

from benchmarks.guarantees import CONFIDENCE, most_broken
from benchmarks.letter_e import letters
from benchmarks.letter_e.truth import LIMIT
from cssvm import NeymanPearsonSVC

# Half are set aside. Two errors in 61 have a tail of 4.9%, which leaves the guarantee no slack.
ROWS_A_CLASS = 122
FIRST_SEED = 10_000


def run(simulations: int, **options: Any) -> None:
    truth = letters.population()
    rates = np.empty(simulations)
    for index, seed in enumerate(range(FIRST_SEED, FIRST_SEED + simulations)):
        model = NeymanPearsonSVC(LIMIT, "asymmetric", CONFIDENCE, seed, n_jobs=1, **options)
        model.fit(*letters.sample(ROWS_A_CLASS, seed))
        rates[index] = truth.at_zero(model.decision_function(truth.points))[0]
    broken = int((rates > LIMIT).sum())
    chance = 1 - CONFIDENCE
    allowed = most_broken(simulations)
    print(f"A limit of {LIMIT} with confidence {CONFIDENCE}, on {ROWS_A_CLASS} rows a class")
    verdict = "within" if broken <= allowed else "BEYOND"
    print(f"broken in {broken} of {simulations}: {verdict} binomial noise")
    print(f"a chance of {chance:.0%} gives {chance * simulations:.0f} on average, ", end="")
    print(f"and at most {allowed} in 99% of runs")
    print(f"mean true false positive rate {rates.mean():.4f}")
