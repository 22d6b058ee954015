"""On real loans: no step the wrong way, exports that match, and sampling weights that work.

python -m benchmarks.scorecard.promises FILE_OR_FOLDER [--postgres URL]
"""

import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import pandas as pd
import polars as pl
import typer
from numpy.typing import NDArray
from pypmml import Model
from sqlalchemy import create_engine

from benchmarks.loans import applications_of, fold_masks, loan_files, read_loans
from benchmarks.scorecard.savings import options_for
from benchmarks.server import decide, post, serving, train, upload
from cssvm.scoring import Number, boolean_levels
from service.core.training_data import TrainingData
from service.models.registry import Registry
from service.platform.db.engine import Database

APPLICANTS = 1000
# A step smaller than this is the rounding of floats.
ROUNDING = 1e-12


def main(path: Path, postgres: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        url = f"sqlite:///{folder}/a.db"
        client = stack.enter_context(serving(url))
        for file in loan_files(path):
            frame, data = read_loans(file)
            test = fold_masks(frame)[0]
            version, _ = train(client, upload(client, file, ~test), **options_for(file))
            rows = np.random.default_rng(0).permutation(len(data)) < APPLICANTS
            print(f"{file.stem}: {sweep(Registry(Database(url)), version, data.take(rows))}")
            served = decide(client, version, applications_of(frame.filter(rows)))
            for name, found in run_exports(client, version, data.take(rows), postgres).items():
                expected = [
                    [decision["points"], decision["probability_bad"]] for decision in served
                ]
                print(f"  {name} differs by at most {np.abs(found - expected).max():.0e}")
            print(f"  {with_fewer_good_loans(client, file, frame, data)}", flush=True)


def sweep(registry: Registry, version: dict[str, Any], data: TrainingData) -> str:
    """Every held feature over its values and beyond, for each applicant, on the served model."""
    scorer = registry.load(version["model"], version["version"]).scorer
    steps = 0
    wrong = 0
    codes = {
        feature.name: feature.codes
        for feature in scorer.encoder.features
        if isinstance(feature, Number)
    }
    held = {name: way for name, way in version["monotone"].items() if way != "free"}
    for name, way in held.items():
        values: Any
        if name in version.get("orders", {}):
            values = version["orders"][name]["levels"]
        elif data.types[name] == "category":
            values = boolean_levels(set(data.columns[name]))
        else:
            seen = np.nanquantile(data.columns[name], np.linspace(0, 1, 101))
            values = np.setdiff1d([-1e12, *seen, 1e12], codes.get(name, []))
        swept = (data.columns | {name: np.full(len(data), value)} for value in values)
        rises = np.diff(
            [scorer.assess_columns(columns).probability_negative for columns in swept], axis=0
        )
        steps += rises.size
        wrong += int(np.sum((rises if way == "decreasing" else -rises) > ROUNDING))
    return f"{len(held)} features held; {wrong} of {steps:,} steps go the wrong way"


def run_exports(
    client: httpx2.Client, version: dict[str, Any], data: TrainingData, postgres: str
) -> dict[str, NDArray]:
    path = f"/models/{version['model']}/versions/{version['version']}/scorecard"
    sql, pmml = (client.get(path, params={"format": form}).text for form in ("sql", "pmml"))
    table = pd.DataFrame(data.columns)
    outputs = ["points", "probability_bad"]
    found = {"PMML": Model.fromString(pmml).predict(table)[outputs].to_numpy()}
    for url in filter(None, ("sqlite://", postgres)):
        with create_engine(url).begin() as connection:
            table.to_sql(
                "applications", connection, if_exists="replace", index_label="application_id"
            )
            rows = connection.connection.cursor().execute(sql).fetchall()
            found[f"SQL on {connection.dialect.name}"] = np.array(sorted(rows))[:, 1:]
    return found


def with_fewer_good_loans(
    client: httpx2.Client, file: Path, frame: pl.DataFrame, data: TrainingData
) -> str:
    """Each fold is decided whole, by a fit to the others' bad loans and a fifth of their good."""
    table = pl.read_csv(file, infer_schema=False).with_columns(weight=np.where(data.good, 5, 1))
    probabilities = np.zeros(len(data))
    for test in fold_masks(frame):
        kept = ~test & ~data.good
        good = np.flatnonzero(~test & data.good)
        kept[np.random.default_rng(0).permutation(good)[::5]] = True
        name = f"benchmark-{uuid.uuid4().hex[:8]}"
        post(client, f"/datasets/{name}/applications", content=table.filter(kept).write_csv())
        version, _ = train(client, name, weight_feature="weight", **options_for(file))
        decisions = decide(client, version, applications_of(frame.filter(test)))
        probabilities[test] = [decision["probability_bad"] for decision in decisions]
    bad_rate = np.mean(~data.good)
    return f"with weights, mean probability {probabilities.mean():.3f}; bad rate {bad_rate:.3f}"


if __name__ == "__main__":
    typer.run(main)
