"""A cost model that asks for few features, and holds no example's own costs."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cssvm.scoring import CostModel, Encoder
from cssvm.scoring.rounding import round_outwards
from cssvm.tuned.cost_regression import fit_cost_model
from cssvm.tuned.table import LabelledTable

MAX_ROWS = 5000
# A feature that moves the estimates by less than this share is not worth asking for.
MIN_EFFECT = 0.03


def fit_costs(encoder: Encoder, table: LabelledTable, seed: int) -> CostModel:
    """A cost model whose bounds are rounded, so that they reveal no example's costs."""
    sample = table.sample(MAX_ROWS, seed)
    model = fit_cost_model(encoder.encode(sample.columns), encoder.rank_columns, sample)
    usual = np.where(table.extreme_stakes(), np.nan, table.stakes())
    return replace(
        model,
        lowest=np.array([round_outwards(stake, -1) for stake in model.lowest]),
        highest=np.array([round_outwards(stake, 1) for stake in np.nanmax(usual, axis=0)]),
    )


def needed_features(
    encoder: Encoder,
    model: CostModel,
    table: LabelledTable,
    with_points: Collection[str],
    seed: int,
) -> Encoder:
    """An encoder of the features that have points or predict the costs. It has at least one."""
    X = encoder.encode(table.sample(MAX_ROWS // 2, seed).columns)
    spreads = []
    for coefficients in model.coefficients.T:
        by_column = model.effects_from(X.mean(axis=0), coefficients)(X)
        by_feature = np.add.reduceat(by_column, encoder.starts[:-1], axis=1)
        spreads.append(by_feature.std(axis=0))
    sizes = np.max(spreads, axis=0)
    needed = [
        feature
        for feature, size in zip(encoder.features, sizes, strict=True)
        if feature.name in with_points or size > MIN_EFFECT
    ]
    return Encoder(needed or [encoder.features[sizes.argmax()]])
