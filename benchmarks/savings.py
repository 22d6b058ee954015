"""How much money does default training save through the service, and do its expectations hold?

python -m benchmarks.savings FILE_OR_FOLDER [--database-url URL]

A row's fold is a hash of its id. Each fold is decided, with its own gains and losses, by a model
trained on the other two, and the decisions are pooled. The peers get the same folds. A file with
dates is also trained on whole, for its version's figures on the latest rows.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks import peers
from benchmarks.loans import applications_of, fold_masks, loan_files, read_loans
from benchmarks.server import decide, serving, train, upload
from cssvm import savings_score
from service.domain.training_data import TrainingData
from service.evaluation.actions import Actions
from service.evaluation.comparison import paired_leads
from service.evaluation.reliability import reliability


def main(path: Path, database_url: str = "") -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(database_url or f"sqlite:///{folder}/cssvm.db") as client,
    ):
        results = [measure(client, file) for file in loan_files(path)]
    means = {name: np.mean([each[name] for each in results]) for name in results[0]}
    print("Mean savings:", ", ".join(f"{name} {mean:.4f}" for name, mean in means.items()))


def measure(client: httpx2.Client, file: Path) -> dict[str, float]:
    frame, data = read_loans(file)
    approved: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(frame), bool))
    probability_bad = np.zeros(len(frame))
    print(f"{file.stem}: {len(frame):,} rows")
    for test in fold_masks(frame):
        version, seconds = train(client, upload(client, file, ~test))
        print(f"  trained in {seconds:.0f} s: {version['parameters']['chosen']}", flush=True)
        decisions = decide(client, version, applications_of(frame.filter(test)))
        approved["cssvm"][test] = [each["decision"] == "approve" for each in decisions]
        probability_bad[test] = [each["probability_bad"] for each in decisions]
        for name, answers in peers.approvals(data.take(~test), data.take(test)).items():
            approved[name][test] = answers

    savings = {
        name: savings_score(data.good, answers, data.own_costs)
        for name, answers in approved.items()
    }
    print("  savings:", ", ".join(f"{name} {value:.4f}" for name, value in savings.items()))
    show_lead(approved["cssvm"], approved["LightGBM"], data)
    actions = Actions(approved["cssvm"])
    show_reliability(reliability(actions, probability_bad, data.costs, data))
    if any(data.dates):
        show_latest(train(client, upload(client, file, np.ones(len(frame), bool)))[0])
    return savings


def show_lead(ours: NDArray, theirs: NDArray, data: TrainingData) -> None:
    good, costs = data.good, data.own_costs
    unit, earned = min(costs[good].sum(), costs[~good].sum()), np.where(good, costs, -costs)
    [lead] = paired_leads((ours.astype(float) - theirs)[None], earned, data.stakes(), seed=0)
    low, high = np.divide(lead["interval"], unit)
    print(f"  over LightGBM: {lead['money'] / unit:+.3f} ({low:+.3f} to {high:+.3f})")


def show_reliability(parts: dict[str, dict[str, Any]]) -> None:
    for name, part in parts.items():
        expected, realised = part["expected_cost"], part["realised_cost"]
        errors = (realised - expected) / (part["standard_error"] or np.nan)
        print(
            f"  {name}: decile gap {part['decile_gap']:.4f}; cost expected {expected:,.0f}, "
            f"realised {realised:,.0f}, {errors:+.1f} standard errors"
        )


def show_latest(version: dict[str, Any]) -> None:
    metrics = version["metrics"]
    print(f"  Out of time, on {metrics['rows']:,} rows from {metrics['since']}:")
    rivals = [f"{name} {each['savings']:.3f}" for name, each in metrics["baselines"].items()]
    print(f"  savings: cssvm {metrics['savings']:.3f},", ", ".join(rivals))
    show_reliability(metrics["reliability"])
    for warning in version["warnings"]:
        print(f"  warning: {warning}")


if __name__ == "__main__":
    typer.run(main)
