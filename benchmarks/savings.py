"""How much money does default training save through the service, and do its expectations hold?

python -m benchmarks.savings FILE_OR_FOLDER [--database-url URL] [--no-peers] [--noise]
    [--keep-reversed]

A row's fold is a hash of its id. Each fold is decided, with its own gains and losses, by a model
trained on the other two, and the decisions are pooled. The peers get the same folds. A file with
dates is also trained on whole, for its version's figures on the latest rows.
"""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import httpx2
import numpy as np
import polars as pl
import typer
from numpy.typing import NDArray
from sklearn.metrics import log_loss

from benchmarks import peers
from benchmarks.loans import applications_of, as_peers_see, fold_masks, loan_files, read_loans
from benchmarks.server import decide, serving, train, upload
from cssvm import bayes_decision, savings_score
from service.core.training_data import TrainingData
from service.training.evaluation.actions import Actions
from service.training.evaluation.comparison import paired_leads
from service.training.evaluation.reliability import reliability

# Two of the three folds are then about 2,000 rows.
NOISY_ROWS = 3000
NOISY_FEATURES = 1000


def main(
    path: Path,
    database_url: str = "",
    with_peers: Annotated[bool, typer.Option("--peers/--no-peers")] = True,
    noise: bool = False,
    keep_reversed: bool = False,
) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(database_url or f"sqlite:///{folder}/cssvm.db") as client,
    ):
        files = (with_noise(file, Path(folder)) if noise else file for file in loan_files(path))
        results = [measure(client, file, with_peers, keep_reversed) for file in files]
    means = {name: np.mean([result[name] for result in results]) for name in results[0]}
    print("Mean savings:", ", ".join(f"{name} {mean:.4f}" for name, mean in means.items()))


def with_noise(file: Path, folder: Path) -> Path:
    """A sample of the file's rows, widened with synthetic features that tell nothing."""
    rng = np.random.default_rng(0)
    loans = pl.read_csv(file, infer_schema=False)
    loans = loans[rng.permutation(len(loans))[:NOISY_ROWS]]
    added = rng.normal(size=(len(loans), NOISY_FEATURES - len(read_loans(file)[1].types)))
    loans.hstack(pl.DataFrame(added.round(3))).write_csv(folder / file.name)
    return folder / file.name


def measure(
    client: httpx2.Client, file: Path, with_peers: bool, keep_reversed: bool
) -> dict[str, float]:
    frame, data = read_loans(file)
    options = {"allow": list(data.types)} if keep_reversed else as_peers_see(data)
    approved: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(frame), bool))
    good: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(frame)))
    print(f"{file.stem}: {len(frame):,} rows")
    out_of_range = 0
    for test in fold_masks(frame):
        version, seconds = train(client, upload(client, file, ~test), **options)
        print(f"  trained in {seconds:.0f} s: {version['parameters']['chosen']}", flush=True)
        decisions = decide(client, version, applications_of(frame.filter(test)))
        approved["cssvm"][test] = [decision["decision"] == "approve" for decision in decisions]
        out_of_range += sum(decision["rule"] == "out_of_range" for decision in decisions)
        good["cssvm"][test] = [1 - decision["probability_bad"] for decision in decisions]
        if with_peers:
            rows = data.take(~test), data.take(test)
            for name, chances in peers.probabilities(*rows).items():
                good[name][test] = chances
                approved[name][test] = bayes_decision(chances, rows[1].costs)
            approved["textbook SVM"][test] = peers.textbook_approvals(*rows)

    savings = {
        name: savings_score(data.good, answers, data.own_costs)
        for name, answers in approved.items()
    }
    print(f"  referred as out of range, and counted as declined: {out_of_range:,}")
    print("  savings:", ", ".join(f"{name} {value:.4f}" for name, value in savings.items()))
    print("  log loss:", ", ".join(f"{n} {log_loss(data.good, p):.4f}" for n, p in good.items()))
    if with_peers:
        show_lead(approved["cssvm"], approved["LightGBM"], data)
    actions = Actions(approved["cssvm"])
    show_reliability(reliability(actions, 1 - good["cssvm"], data.costs, data))
    if any(data.dates):
        whole = upload(client, file, np.ones(len(frame), bool))
        show_latest(train(client, whole, **options)[0])
    return savings


def show_lead(ours: NDArray, theirs: NDArray, data: TrainingData) -> None:
    good = data.good
    costs = data.own_costs
    unit = min(costs[good].sum(), costs[~good].sum())
    earned = np.where(good, costs, -costs)
    [lead] = paired_leads((ours.astype(float) - theirs)[None], earned, data.stakes(), seed=0)
    low, high = np.divide(lead["interval"], unit)
    print(f"  over LightGBM: {lead['money'] / unit:+.3f} ({low:+.3f} to {high:+.3f})")


def show_reliability(parts: Mapping[str, Any]) -> None:
    for name, part in parts.items():
        expected = part["expected_cost"]
        realised = part["realised_cost"]
        errors = (realised - expected) / (part["standard_error"] or np.nan)
        print(
            f"  {name}: decile gap {part['decile_gap']:.4f}; cost expected {expected:,.0f}, "
            f"realised {realised:,.0f}, {errors:+.1f} standard errors"
        )


def show_latest(version: dict[str, Any]) -> None:
    metrics = version["metrics"]
    print(f"  Out of time, on {metrics['rows']:,} rows from {metrics['since']}:")
    rivals = [
        f"{name} {baseline['savings']:.3f}" for name, baseline in metrics["baselines"].items()
    ]
    print(f"  savings: cssvm {metrics['savings']:.3f},", ", ".join(rivals))
    show_reliability(metrics["reliability"])
    for warning in version["warnings"]:
        print(f"  warning: {warning}")


if __name__ == "__main__":
    typer.run(main)
