"""Are limits met on new loans, and what does each method earn?

python -m benchmarks.limits FILE_OR_FOLDER [--bad-approved 0.2]

Each fold is decided through the service by a model trained on the other two, and the decisions are
pooled. Each policy is a revision of that model, so all have the same probabilities.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.loans import applications_of, fold_masks, loan_files, read_loans
from benchmarks.server import decide, revise, serving, train, upload
from service.core.training_data import TrainingData

RESAMPLES = 2000
# A `bad_rate` that binds on every set, as a share of the one without limits.
TIGHTER = 0.75

Version = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One file's loans, and for each fold a version that never saw it."""

    client: httpx2.Client
    data: TrainingData
    applications: list[dict[str, Any]]
    folds: list[NDArray]
    versions: list[Version]

    def under(self, **limits: Any) -> list[Version]:
        policy = {"limits": limits}
        return [revise(self.client, version, policy=policy) for version in self.versions]

    def actions(self, versions: list[Version], factors: Any = 1) -> NDArray:
        """`factors` multiply each loan's gain and loss."""
        stakes = (self.data.stakes() * factors).tolist()
        actions = np.empty(len(stakes), object)
        for fold, version in zip(self.folds, versions, strict=True):
            asked = [
                self.applications[row] | {"costs": {"gain": stakes[row][0], "loss": stakes[row][1]}}
                for row in np.flatnonzero(fold)
            ]
            actions[fold] = [answer["decision"] for answer in decide(self.client, version, asked)]
        return actions

    def approved(self, versions: list[Version], factors: Any = 1) -> NDArray:
        return self.actions(versions, factors) == "approve"

    def changed_by_scaling(self, versions: list[Version], actions: NDArray) -> int:
        """Each loan's gain and loss get one factor, from 0.1 to 10."""
        factors = 10 ** np.random.default_rng(0).uniform(-1, 1, (len(actions), 1))
        return int((self.actions(versions, factors) != actions).sum())

    @property
    def earned(self) -> NDArray:
        return np.where(self.data.good, self.data.own_costs, -self.data.own_costs)


def main(path: Path, bad_approved: float = 0.2) -> None:
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        for file in loan_files(path):
            print(file.stem, flush=True)
            trial = trial_of(client, file)
            compare_methods(trial, bad_approved)
            check_appetite(trial)


def trial_of(client: httpx2.Client, file: Path) -> Trial:
    frame, data = read_loans(file)
    folds = fold_masks(frame)
    versions = [train(client, upload(client, file, ~fold))[0] for fold in folds]
    return Trial(client, data, applications_of(frame), folds, versions)


def compare_methods(trial: Trial, limit: float) -> None:
    bad = ~trial.data.good
    approved = {}
    for method in ("profit", "cutoff"):
        versions = trial.under(bad_approved=limit, method=method)
        actions = trial.actions(versions)
        approved[method] = actions == "approve"
        tripled = trial.approved(versions, [3, 1])
        print(
            f"  bad_approved {limit}, {method}: {figures(trial, approved[method])}; "
            f"with gains tripled, bad_approved {share(tripled[bad])}; "
            f"scaling changed {trial.changed_by_scaling(versions, actions)}"
        )
    both = np.array(list(approved.values()))
    print(f"  profit over cutoff: {ratio(both * trial.earned)}")
    if not np.isnan(trial.data.profits).all():
        print(f"  the same in realised profit: {ratio(both * np.nan_to_num(trial.data.profits))}")


def check_appetite(trial: Trial) -> None:
    """One limit at a time. Each asks for more than the versions without limits give."""
    free = trial.approved(trial.versions)
    print(f"  no limits: {figures(trial, free)}")
    limits = {
        "bad_rate": TIGHTER * (~trial.data.good[free]).mean(),
        "approval_rate": (1 + free.mean()) / 2,
    }
    for name, exact in limits.items():
        limit = round(float(exact), 3)
        versions = trial.under(**{name: limit})
        actions = trial.actions(versions)
        print(
            f"  {name} {limit}: {figures(trial, actions == 'approve')}; "
            f"scaling changed {trial.changed_by_scaling(versions, actions)}",
            flush=True,
        )


def figures(trial: Trial, approved: NDArray) -> str:
    bad = ~trial.data.good
    losses = trial.data.own_costs * bad
    return (
        f"approval_rate {share(approved)}, bad_rate {share(bad[approved])}, "
        f"bad_approved {share(approved[bad])}, "
        f"share of losses {losses @ approved / losses.sum():.3f}, "
        f"profit {trial.earned @ approved:,.0f}"
    )


def share(mask: NDArray) -> str:
    """With its binomial standard error."""
    rate = mask.mean()
    return f"{rate:.4f} ({np.sqrt(rate * (1 - rate) / len(mask)):.4f})"


def ratio(pair: NDArray) -> str:
    """Of two rules' sums over the same rows, with a paired bootstrap's 95% interval."""
    rng = np.random.default_rng(0)
    rows = pair.shape[1]
    draws = [np.divide(*pair[:, rng.integers(rows, size=rows)].sum(1)) for _ in range(RESAMPLES)]
    low, high = np.percentile(draws, [2.5, 97.5])
    return f"{np.divide(*pair.sum(axis=1)):.2f} times ({low:.2f} to {high:.2f})"


if __name__ == "__main__":
    typer.run(main)
