"""How often alerts are false, and how often they catch a real change, on synthetic loans.

python -m benchmarks.alerts [--trainings 20] [--samples 10]
python -m benchmarks.alerts --vintages [--simulations 200]
python -m benchmarks.alerts --sba FOLDER/sba_national.csv

In the first, each simulation decides new applicants in its own copy of a database, and reports
their outcomes. The others let a book age, and test its bad rate on every day with a default.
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

from benchmarks.aging_books import (
    FIRST_DAY,
    Case,
    SimulatedBook,
    after_months,
    alert_months,
    even_curve,
    first_alerts,
)
from benchmarks.loans import applications_of, read_loans
from service.cli.common import as_command_line
from service.cli.train import train_and_wait
from service.core.application import Application
from service.core.callers import COMMAND_LINE
from service.core.loan_ages import as_days
from service.data.reading.options import UploadOptions
from service.data.synthetic import loan_book
from service.data.upload import UploadRequest, process_upload
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.models.registry import Registry
from service.models.versions import get_version
from service.platform.db.backups import back_up
from service.platform.db.engine import Database
from service.platform.migrate import open_database
from service.portfolio.monitoring.bad_rate_alerts import bad_loans_behind
from service.portfolio.monitoring.figures import current_figures
from service.portfolio.outcomes import report_outcomes
from service.portfolio.schemas import OutcomesRequest
from service.training.schemas import TrainingRequest

DECISIONS = 1000
SHIFTED = ("amount", "interest_rate", "income", "debt_ratio", "years_employed")
SETTINGS = [(rows, kernel) for rows in (2000, 5000) for kernel in ("scorecard", None)]

AGING_CASES = {
    "no change": Case(),
    "doubled": Case(factor=2),
    "no change, exact level": Case(level_is_estimated=False),
    "doubled, exact level": Case(factor=2, level_is_estimated=False),
    "no change, estimated curve": Case(curve="estimated"),
    "doubled, estimated curve": Case(factor=2, curve="estimated"),
    "no change, 100 bad loans in training": Case(bad_in_training=100),
    "doubled, 100 bad loans in training": Case(factor=2, bad_in_training=100),
    "doubled after two healthy years": Case(factor=2, since_month=24, months=60),
    "no change, defaults a month early": Case(months_late=-1),
    "no change, defaults two months early": Case(months_late=-2),
    "doubled, defaults two months late": Case(factor=2, months_late=2),
    "no change, no curve": Case(curve=None),
    "doubled, no curve": Case(factor=2, curve=None),
}
# The file has no end dates. Its defaults get synthetic ones, spread evenly between these ages.
SBA_DEFAULT_AGES = ((4, 24), (6, 60))
SBA_MONTHS = 72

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
            as_command_line(database), registry, PredictRequest("default", None, sent, COMMAND_LINE)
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


def show_aging_books(simulations: int) -> None:
    for name, case in AGING_CASES.items():
        months = first_alerts(case, simulations)
        print(
            f"{name}: {np.sum(months <= 14)} of {simulations} alert by month 14, and "
            f"{np.sum(months <= 36)} by month 36. The median is {np.median(months):.1f}.",
            flush=True,
        )


def replay_sba(file: Path) -> None:
    """Train on the loans before FIRST_DAY, and watch those approved from then on."""
    loans = applications_of(read_loans(file)[0])
    earlier = [loan for loan in loans if loan["applied_at"] < str(FIRST_DAY)]
    later = [loan for loan in loans if loan["applied_at"] >= str(FIRST_DAY)]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(f"sqlite:///{folder}/sba.db")) as database,
    ):
        context = as_command_line(database)
        upload = UploadRequest("loans", UploadOptions(), is_json=True)
        process_upload(context, upload, json.dumps({"applications": earlier}).encode())
        request = {"dataset": "loans", "svm": {"kernel": "scorecard"}}
        train_and_wait(database, TrainingRequest.model_validate(request))
        sent = [Application(**loan).to_stored() for loan in later]
        dry_run = PredictRequest("default", 1, sent, COMMAND_LINE, dry_run=True)
        decided = predict(context, Registry(database), dry_run)
        with database.read() as connection:
            bad_in_training = bad_loans_behind(get_version(connection, "default", 1))
    approved = np.array([decision.decision == "approve" for decision in decided.decisions])
    risks = np.array([decision.probability_bad for decision in decided.decisions])[approved]
    starts = as_days([loan["applied_at"] for loan in later])[approved]
    is_bad = np.array([loan["outcome"] == "bad" for loan in later])[approved]
    print(f"{len(risks)} approvals: {risks.mean():.1%} predicted, {is_bad.mean():.1%} bad")
    for ages in SBA_DEFAULT_AGES:
        months = []
        for seed in range(20):
            drawn = np.random.default_rng(seed).uniform(*ages, len(starts))
            ends = after_months(starts, np.where(is_bad, drawn, 2 * SBA_MONTHS))
            book = SimulatedBook(starts, risks, is_bad, ends)
            alerts = alert_months(book, even_curve(*ages), bad_in_training, SBA_MONTHS)
            months.append(next(alerts, np.inf))
        median = np.median(months)
        approvals = np.sum(starts <= after_months(FIRST_DAY, median))
        print(
            f"Defaults at ages {ages}: the first alert came after {min(months):.1f} to "
            f"{max(months):.1f} months. The median is {median:.1f}, after {approvals} approvals."
        )


def main(
    trainings: int = 20,
    samples: int = 10,
    vintages: bool = False,
    simulations: int = 200,
    sba: Path | None = None,
) -> None:
    if vintages:
        show_aging_books(simulations)
    elif sba:
        replay_sba(sba)
    else:
        show_fresh_samples(trainings, samples)


def show_fresh_samples(trainings: int, samples: int) -> None:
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
