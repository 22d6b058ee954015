"""Under a limit on bad applicants approved, what does the service earn over a plain cut-off?

python -m benchmarks.limits FILE_OR_FOLDER [--bad-approved 0.2] [--confidence C] [--tilt 1]

Each fold is decided through the service by a model trained on the other two, and the decisions are
pooled. The cut-off gets the same probabilities and an advantage: it is placed on the decided fold
itself, so it uses up the limit exactly. A second one approves as many bad applicants as the
service did. To compare two trainings free of the luck in their rates, the surcharge is also placed
on the decided fold.
"""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.loans import applications_of, fold_masks, loan_files, read_loans
from benchmarks.server import decide, serving, train, upload
from cssvm.limits import Cases, Limits, fit_rule
from service.core.training_data import TrainingData
from service.training.evaluation.actions import Actions
from service.training.evaluation.metrics import decision_figures

SHARES = ("bad_approved", "approval_rate", "bad_rate_among_approved", "share_of_losses_approved")
RIVALS = ("cut-off at the limit", "cut-off at the service's rate")
# Factors on the gain and the loss of every request.
UNLIKE_COSTS = ((0.5, 0.5), (2, 2), (1, 0.5))
RESAMPLES = 2000


def main(
    path: Path,
    bad_approved: float = 0.2,
    confidence: float | None = None,
    tilt: float | None = None,
) -> None:
    limits = {"bad_approved": bad_approved, "confidence": confidence}
    options = {"policy": {"limits": limits}, "svm": {"tilt": tilt}}
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        for file in loan_files(path):
            measure(client, file, bad_approved, options)


def measure(client: httpx2.Client, file: Path, limit: float, options: dict[str, Any]) -> None:
    frame, data = read_loans(file)
    approved: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(frame), bool))
    print(f"{file.stem}: {len(frame):,} rows")
    for test in fold_masks(frame):
        version, seconds = train(client, upload(client, file, ~test), **options)
        print(f"  trained in {seconds:.0f} s: {version['parameters']['chosen']}", flush=True)
        asked = applications_of(frame.filter(test))
        bad = ~data.good[test]
        decisions = decide(client, version, asked)
        approved["service"][test] = ours = approvals(decisions)
        probability = np.array([decision["probability_bad"] for decision in decisions])
        counts = int(limit * bad.sum()), int(ours[bad].sum())
        for name, count in zip(RIVALS, counts, strict=True):
            approved[name][test] = probability < np.sort(np.append(probability[bad], 2))[count]
        cases = Cases(1 - probability, data.costs[test])
        placed = fit_rule(cases, ~bad, Limits(limit))
        approved["surcharge at the limit"][test] = placed.decide(cases)
        for on_gain, on_loss in UNLIKE_COSTS:
            repriced = [
                application | {"costs": {"gain": on_gain * gain, "loss": on_loss * loss}}
                for application, (gain, loss) in zip(
                    asked, data.stakes()[test].tolist(), strict=True
                )
            ]
            name = f"service, sent gain x {on_gain} and loss x {on_loss}"
            approved[name][test] = approvals(decide(client, version, repriced))
    show(approved, data)


def approvals(decisions: list[dict[str, Any]]) -> NDArray:
    return np.array([decision["decision"] == "approve" for decision in decisions])


def show(approved: dict[str, NDArray], data: TrainingData) -> None:
    earned = {"profit": np.where(data.good, data.own_costs, -data.own_costs)}
    if not np.isnan(data.profits).all():
        earned["realised_profit"] = np.nan_to_num(data.profits)
    for name, answers in approved.items():
        figures: Mapping[str, Any] = decision_figures(Actions(answers), data)
        shares = [f"{key} {figures[key] or 0:.3f}" for key in SHARES]
        print(f"  {name}:", ", ".join(shares + [f"{key} {figures[key]:,.0f}" for key in earned]))
    for rival in RIVALS:
        for key, money in earned.items():
            pair = np.array([approved["service"], approved[rival]]) * money
            print(f"  {key} over the {rival}: {ratio(pair)}")


def ratio(pair: NDArray) -> str:
    """Of two rules' sums over the same rows, with a paired bootstrap's 95% interval."""
    rng = np.random.default_rng(0)
    rows = pair.shape[1]
    draws = [np.divide(*pair[:, rng.integers(rows, size=rows)].sum(1)) for _ in range(RESAMPLES)]
    low, high = np.percentile(draws, [2.5, 97.5])
    return f"{np.divide(*pair.sum(axis=1)):.2f} times ({low:.2f} to {high:.2f})"


if __name__ == "__main__":
    typer.run(main)
