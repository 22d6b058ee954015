"""How much longer /predict takes with 12 combinations of offers, on synthetic loans.

python -m benchmarks.offers [--rows 25000] [--turns 200]

The peer is the same version without offers. The two take turns, and store their decisions.
"""

import statistics
import tempfile
import time
from itertools import product
from typing import Any

import httpx2
import typer

from benchmarks.policy import POLICY
from benchmarks.server import post, revise, serving, train
from benchmarks.timing import row
from service.data.synthetic import loan_book

COST_FORMULA = {
    "gain": "0.55 * amount * interest_rate * term_months / 12",
    "loss": "0.65 * amount",
}
OFFERS = {
    "amount": ["0.75 * amount", "0.5 * amount"],
    "term_months": ["36"],
    "interest_rate": ["interest_rate + 0.02"],
}
KERNELS = {"scorecard": "scorecard", "default": None}
POLICIES: dict[str, dict[str, Any]] = {"none": {}, "rules, adjust": POLICY}
APPLICANTS = 3000
SIZES = (1, 100)

Application = dict[str, Any]
Version = dict[str, Any]


def by_decision(
    client: httpx2.Client, version: Version, applications: list[Application]
) -> dict[str, list[Application]]:
    """The declined and the approved applications."""
    body = {"model": version["model"], "version": version["version"], "dry_run": True}
    decisions = post(client, "/predict", json=body | {"applications": applications})["decisions"]
    pairs = list(zip(applications, decisions, strict=True))
    return {
        action: [application for application, decided in pairs if decided["decision"] == action]
        for action in ("decline", "approve")
    }


def median_milliseconds(
    client: httpx2.Client, versions: list[Version], pool: list[Application], size: int, turns: int
) -> list[float]:
    """For each version. The first turn only warms them up."""
    seconds: dict[int, list[float]] = {version["version"]: [] for version in versions}
    for turn in range(turns + 1):
        applications = [pool[(turn * size + place) % len(pool)] for place in range(size)]
        for version in versions if turn % 2 else reversed(versions):
            body = {"model": version["model"], "version": version["version"]}
            request = client.build_request(
                "POST", "/predict", json=body | {"applications": applications}
            )
            start = time.perf_counter()
            client.send(request).raise_for_status()
            seconds[version["version"]].append(time.perf_counter() - start)
    return [1000 * statistics.median(times[1:]) for times in seconds.values()]


def main(rows: int = 25_000, turns: int = 200) -> None:
    applications = [{"features": loan["features"]} for loan in loan_book(APPLICANTS, 1)]
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        row("Model", "Policy", "Decision", "Applications", "Without offers", "With", "Ratio")
        for name, kernel in KERNELS.items():
            history = {"applications": loan_book(rows, 0)}
            post(client, f"/datasets/{name}/applications", json=history)
            trained, _ = train(client, name, svm={"kernel": kernel}, cost_formula=COST_FORMULA)
            for label, policy in POLICIES.items():
                plain = revise(client, trained, policy=policy) if policy else trained
                offering = revise(client, trained, policy=policy | {"offers": OFFERS})
                pools = by_decision(client, offering, applications)
                for action, size in product(pools, SIZES):
                    without, with_offers = median_milliseconds(
                        client, [plain, offering], pools[action], size, turns
                    )
                    times = f"{without:.2f} ms", f"{with_offers:.2f} ms"
                    row(name, label, action, size, *times, f"{with_offers / without:.2f}")


if __name__ == "__main__":
    typer.run(main)
