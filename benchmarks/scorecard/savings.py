"""What scorecards save through the service, on the folds of `benchmarks.savings`.

python -m benchmarks.scorecard.savings FILE_OR_FOLDER [--no-peers]
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray
from sklearn.metrics import log_loss

from benchmarks.loans import applications_of, as_peers_see, fold_masks, loan_files, read_loans
from benchmarks.server import decide, serving, train, upload
from cssvm import bayes_decision, savings_score
from service.core.training_data import TrainingData

CODES = {"heloc": {"-7": "Condition not met", "-8": "No usable trades", "-9": "No bureau record"}}


def options_for(file: Path) -> dict[str, Any]:
    return {"svm": {"kernel": "scorecard"}, "special_values": {"*": CODES.get(file.stem, {})}}


def main(path: Path, peers: bool = True) -> None:
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        results = [measure(client, file, peers) for file in loan_files(path)]
    means = {name: np.mean([result[name] for result in results]) for name in results[0]}
    print("Mean savings:", ", ".join(f"{name} {mean:.4f}" for name, mean in means.items()))


def measure(client: httpx2.Client, file: Path, with_peers: bool) -> dict[str, float]:
    frame, data = read_loans(file)
    if codes := [float(code) for code in CODES.get(file.stem, ())]:
        data = replace(data, special={n: codes for n in data.types if data.types[n] == "number"})
    good: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(frame)))
    print(f"{file.stem}: {len(frame):,} rows")
    options = options_for(file) | as_peers_see(data)
    for test in fold_masks(frame):
        version, seconds = train(client, upload(client, file, ~test), **options)
        sizes = [len(term["features"]) for term in version["evidence"]["scorecard"]["terms"]]
        print(f"  trained in {seconds:.0f} s: {sizes.count(1)} features, {sizes.count(2)} pairs")
        decisions = decide(client, version, applications_of(frame.filter(test)))
        good["scorecard"][test] = [1 - decision["probability_bad"] for decision in decisions]
        if with_peers:
            for name, found in _peers(
                data.take(~test), data.take(test), version["monotone"]
            ).items():
                good[name][test] = found
    savings = {}
    for name, probability in good.items():
        savings[name] = savings_score(
            data.good, bayes_decision(probability, data.costs), data.own_costs
        )
        print(
            f"  {name}: {savings[name]:.4f}, log loss {log_loss(data.good, probability):.4f}",
            flush=True,
        )
    return savings


def _peers(
    train: TrainingData, test: TrainingData, directions: dict[str, str]
) -> dict[str, NDArray]:
    from benchmarks.scorecard import peers  # only here, since they are installed by hand

    return {
        "optbinning": peers.optbinning(train, test),
        "EBM": peers.ebm(train, test),
        "monotone LightGBM": peers.monotone_lightgbm(train, test, directions),
    }


if __name__ == "__main__":
    typer.run(main)
