"""How often alerts are false, and how often they catch a real change, on synthetic loans.

python -m benchmarks.alerts [--trainings 20] [--samples 10]

Each simulation decides new applicants in its own copy of a database, and reports their outcomes.
"""

import json
import shutil
import tempfile
from collections import Counter
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import typer

from service.cli.common import as_command_line
from service.cli.train import train_and_wait
from service.core.application import Application
from service.data.reading.options import UploadOptions
from service.data.synthetic import loan_book
from service.data.upload import UploadRequest, process_upload
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.models.registry import Registry
from service.platform.db.backups import back_up
from service.platform.db.engine import Database
from service.platform.migrate import open_database
from service.portfolio.monitoring.figures import current_figures
from service.portfolio.outcomes import report_outcomes
from service.portfolio.schemas import OutcomesRequest
from service.training.schemas import TrainingRequest

DECISIONS = 1000
SHIFTED = ("amount", "interest_rate", "income", "debt_ratio", "years_employed")
SETTINGS = [(rows, kernel) for rows in (2000, 5000) for kernel in ("scorecard", None)]

Loans = list[dict[str, Any]]


def loans_with_sex(rows: int, seed: int) -> Loans:
    loans = loan_book(rows, seed)
    rng = np.random.default_rng([seed, 1])
    for loan in loans:
        loan["features"]["sex"] = "FM"[rng.integers(2)]
    return loans


def train(folder: Path, seed: int, rows: int, kernel: str | None) -> Path:
    with closing(open_database(f"sqlite:///{folder}/training.db")) as database:
        body = json.dumps({"applications": loans_with_sex(rows, seed)}).encode()
        upload = UploadRequest("loans", UploadOptions(), is_json=True)
        process_upload(as_command_line(database), upload, body)
        options = {"svm": {"kernel": kernel}, "protected": ["sex"]}
        train_and_wait(database, TrainingRequest.model_validate({"dataset": "loans", **options}))
        back_up(database, folder / "trained.db")
    return folder / "trained.db"


def simulate(trained: Path, loans: Loans, doubled: bool = False) -> set[tuple[str, str]]:
    """The alerts' kinds and subjects. `doubled` makes as many more approved loans bad."""
    copy = shutil.copy(trained, trained.with_name("simulation.db"))
    with closing(Database(f"sqlite:///{copy}")) as database:
        registry = Registry(database)
        sent = [Application(**loan).to_stored() for loan in loans]
        decisions = predict(
            as_command_line(database), registry, PredictRequest("default", None, sent, "me")
        ).decisions
        pairs = zip(loans, decisions, strict=True)
        ended = {e["application_id"]: e["outcome"] for e, d in pairs if d.decision == "approve"}
        if doubled:
            good = [key for key, outcome in ended.items() if outcome == "good"]
            ended |= dict.fromkeys(good[: len(ended) - len(good)], "bad")
        endings = [{"application_id": key, "outcome": outcome} for key, outcome in ended.items()]
        report_outcomes(
            as_command_line(database), OutcomesRequest.model_validate({"outcomes": endings})
        )
        return {
            (alert.kind, alert.subject)
            for alert in current_figures(database, registry, "default").alerts
        }


def shifted(loans: Loans, name: str) -> Loans:
    values = np.array([loan["features"][name] for loan in loans], float)
    moved = [
        None if np.isnan(value) else value for value in (values + np.nanstd(values) / 2).tolist()
    ]
    return [e | {"features": e["features"] | {name: v}} for e, v in zip(loans, moved, strict=True)]


def main(trainings: int = 20, samples: int = 10) -> None:
    found = Counter[str]()
    names = cycle(SHIFTED)
    for seed, setting in zip(range(trainings), cycle(SETTINGS)):
        with tempfile.TemporaryDirectory() as folder:
            trained = train(Path(folder), seed, *setting)
            for sample in range(samples):
                loans = loans_with_sex(DECISIONS, 1000 + seed * samples + sample)
                name = next(names)
                false = simulate(trained, loans)
                found["any alert without a change"] += bool(false)
                found.update(f"false alerts of {kind}" for kind, _ in false)
                found["shifts caught"] += ("drift", name) in simulate(trained, shifted(loans, name))
                caught = "bad_rate" in dict(simulate(trained, loans, doubled=True))
                found["doubled bad rates caught"] += caught
    for what, count in found.items():
        print(f"{what}: {count} of {trainings * samples}")


if __name__ == "__main__":
    typer.run(main)
