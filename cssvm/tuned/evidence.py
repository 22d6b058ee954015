"""Which way a feature points when it is looked at alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import boolean_levels, places_in_order
from cssvm.tuned.table import LabelledTable

# In standard errors.
CLEAR_EVIDENCE = 1.0
CLEAR_TURN = 3.0


def rank_evidence(values: NDArray, positive: NDArray, counts: NDArray) -> float:
    """The rank correlation with the positive class, in standard errors. NaN is left out."""
    known = ~np.isnan(values) & (counts > 0)
    if not known.any():
        return 0.0
    places = np.unique(values[known], return_inverse=True)[1]
    weights = counts[known]
    masses = np.bincount(places, weights)
    ranks = (masses.cumsum() - masses / 2)[places] / masses.sum() - 0.5
    residuals = weights * (positive[known] - np.average(positive[known], weights=weights))
    error = np.sqrt(np.average(ranks**2, weights=weights) * (residuals @ residuals))
    return float(ranks @ residuals / error) if error > 1e-9 else 0.0


def turns_alone(values: NDArray, positive: NDArray, counts: NDArray) -> bool:
    """Whether the lower and the upper half of the values clearly point opposite ways, as in a U."""
    if np.isnan(values).all():
        return False
    middle = np.nanmedian(values)
    lower = rank_evidence(values, positive, counts * (values <= middle))
    upper = rank_evidence(values, positive, counts * (values >= middle))
    return lower * upper < 0 and min(abs(lower), abs(upper)) > CLEAR_TURN


def ordered_values(table: LabelledTable, name: str) -> NDArray:
    """A number without its codes, or a level's place in its order. All else is NaN."""
    column = table.columns[name]
    if table.types[name] == "number":
        return np.where(np.isin(column, table.special.get(name, [])), np.nan, column)
    return places_in_order(ordered_levels(table, name), column)


def ordered_levels(table: LabelledTable, name: str) -> Sequence[str]:
    """A category's order, or a boolean's false and true. Any other has none."""
    return table.orders.get(name) or boolean_levels(set(table.columns[name])) or ()
