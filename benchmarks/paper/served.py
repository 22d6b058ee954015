"""Does the running service, with no options, come as close to the Bayes rule?

It is told only each applicant's own cost in training, and no costs when it decides.
"""

import tempfile
from functools import partial
from typing import Any

import httpx2
import numpy as np
from numpy.typing import NDArray

from benchmarks.paper.worlds import OVERLAPPING, TARGET_ROWS, Sample, mean_and_error, verdict
from benchmarks.server import post, serving

BATCH = 4000
# The service stores every decision, so its grid is coarser. That moves a risk by about 0.0001.
STEP = 0.1


def applications(X: NDArray) -> list[dict[str, Any]]:
    return [{"features": {"x1": x1, "x2": x2}} for x1, x2 in X.tolist()]


def train(client: httpx2.Client, model: str, sample: Sample) -> None:
    data = [
        application | {"outcome": "good" if y > 0 else "bad", "costs": {"misclassification": cost}}
        for application, y, cost in zip(applications(sample.X), sample.y, sample.costs, strict=True)
    ]
    job = post(client, "/train?wait=300", json={"model": model, "applications": data})
    if job["status"] != "succeeded":
        raise SystemExit(f"Training is {job['status']}: {job['error']}")


def predict(client: httpx2.Client, model: str, X: NDArray) -> NDArray:
    answers = []
    for start in range(0, len(X), BATCH):
        asked = {"model": model, "applications": applications(X[start : start + BATCH])}
        decisions = post(client, "/predict", json=asked)["decisions"]
        answers += [1 if decision["decision"] == "approve" else -1 for decision in decisions]
    return np.array(answers)


def run(samples: int) -> None:
    print(f"True risk through the service: mean of {samples} samples ± standard error", flush=True)
    risks = []
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        for seed in range(samples):
            model = f"sample-{seed}"
            train(client, model, OVERLAPPING.sample(TARGET_ROWS, seed))
            risks.append(OVERLAPPING.risk(partial(predict, client, model), STEP))
    name = f"default training, {TARGET_ROWS} rows"
    print(f"  {name:32}{mean_and_error(risks)}  {verdict(risks)}")
