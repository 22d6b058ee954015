"""A cost model that asks for few features, and holds no example's own costs."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cssvm.scoring import CostModel, Encoder
from cssvm.scoring.attribution import on_log_stakes
from cssvm.scoring.rounding import round_outwards
from cssvm.tuned.cost_regression import fit_cost_model
from cssvm.tuned.table import Table

MAX_ROWS = 5000
# A feature that moves the estimates by less than this share is not worth asking for.
MIN_EFFECT = 0.03


def fit_costs(encoder: Encoder, table: Table, seed: int) -> CostModel:
    sample = table.sample(MAX_ROWS, seed)
    model = fit_cost_model(encoder.encode(sample.columns), encoder.rank_columns, sample)
    usual = np.where(table.extreme_stakes(), np.nan, table.stakes())
    return replace(
        model,
        lowest=np.array([round_outwards(each, -1) for each in model.lowest]),
        highest=np.array([round_outwards(each, 1) for each in np.nanmax(usual, axis=0)]),
    )


def needed_features(
    encoder: Encoder, model: CostModel, table: Table, with_points: Collection[str], seed: int
) -> Encoder:
    """Those with points, and those that tell of the costs. There is always one."""
    X = encoder.encode(table.sample(MAX_ROWS // 2, seed).columns)
    effects = (on_log_stakes(model, X, X.mean(axis=0), each) for each in model.coefficients.T)
    sizes = np.max(
        [np.add.reduceat(each, encoder.starts[:-1], axis=1).std(axis=0) for each in effects], axis=0
    )
    needed = [
        each
        for each, size in zip(encoder.features, sizes, strict=True)
        if each.name in with_points or size > MIN_EFFECT
    ]
    return Encoder(needed or [encoder.features[sizes.argmax()]])
