"""How much of a core does a server use while nobody calls it?

python -m benchmarks.serving.idle [--models 10] [--decisions 2000] [--seconds 120]

Each model is live, and has made that many decisions on synthetic applicants.
"""

import tempfile
import time

import psutil
import typer

from benchmarks.server import decide, post, serving, train
from service.data.synthetic import loan_book

ONE_FIT = {"kernel": "rbf", "norm": 2, "C": 1.0, "gamma": 0.03}
# For monitoring to take in the decisions.
SETTLE_SECONDS = 60


def main(models: int = 10, decisions: int = 2000, seconds: int = 120) -> None:
    applicants = loan_book(decisions, 1)
    history = {"applications": loan_book(400, 0)}
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/idle.db") as client:
        for number in range(models):
            name = f"model-{number}"
            post(client, f"/datasets/{name}/applications", json=history)
            version, _ = train(client, name, svm=ONE_FIT)
            if not client.get(f"/models/{name}").json()["active_version"]:
                raise SystemExit(f"{name} did not go live, so it would not be monitored.")
            decide(client, version, applicants)
        time.sleep(SETTLE_SECONDS)
        before = server_seconds()
        time.sleep(seconds)
        print(f"Idle: {(server_seconds() - before) / seconds:.1%} of a core")


def server_seconds() -> float:
    """The CPU time of the server and all its children, including those that have ended."""
    times = [process.cpu_times() for process in psutil.Process().children(recursive=True)]
    return sum(own.user + own.system + own.children_user + own.children_system for own in times)


if __name__ == "__main__":
    typer.run(main)
