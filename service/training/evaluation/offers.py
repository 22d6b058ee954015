"""How a policy's offers did on the test rows, and which features they leave at a stale value."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions, Inputs, decide
from service.decisions.offers import find_offers
from service.models.artefacts import Artefact
from service.models.metrics import OfferFigures
from service.training.evaluation.intervals import standard_error_of_sum
from service.training.schemas import CostFormulas

# Two features move together from this correlation on.
STRONG_CORRELATION = 0.8
# One follows the other from these on: alone, and with the other features held fixed.
FOLLOWS_ALONE = 0.9
FOLLOWS_BESIDE_OTHERS = 0.98
SAMPLED_ROWS = 5000
# With fewer rows for each feature, a partial correlation could be large by chance.
ROWS_PER_FEATURE = 10
# Keeps the correlations invertible if a feature is an exact function of others.
RIDGE = 1e-4


def offer_figures(
    measured: Artefact, formula: CostFormulas | None, test: TrainingData, decisions: Decisions
) -> OfferFigures:
    """`measured` is the fit that left out the test rows, and `decisions` are its own of them.

    A row is taken to end on the offer's terms as it did on its own.
    """
    assert formula
    version = replace(measured, cost_formula=formula.model_dump())
    inputs = Inputs(test.columns, test.policy_rows, test.costs, None, test.read_for_offers)
    by_row = find_offers(version, inputs, decisions, decide)
    first = {row: offers[0] for row, offers in by_row.items() if offers}
    rows = np.array(list(first), int)

    risks = np.array([offer["probability_bad"] for offer in first.values()])
    gains = np.array([offer["costs"]["gain"] for offer in first.values()])
    losses = np.array([offer["costs"]["loss"] for offer in first.values()])
    counts = test.counts[rows]
    is_bad = ~test.good[rows]
    profits = np.zeros(len(test))
    profits[rows] = counts * np.where(is_bad, -losses, gains)
    return {
        "declined": len(by_row),
        "offered": len(rows),
        "bad": int(is_bad.sum()),
        "share": float(counts.sum() / test.counts[list(by_row)].sum()) if by_row else None,
        "bad_rate": float(np.average(is_bad, weights=counts)) if first else None,
        "mean_probability_bad": float(np.average(risks, weights=counts)) if first else None,
        "profit": float(profits.sum()),
        "standard_error": standard_error_of_sum(profits),
        "expected_profit": float(counts @ ((1 - risks) * gains - risks * losses)),
    }


def stale_feature_warnings(version: Artefact, loans: TrainingData) -> list[Notice]:
    """Warn of the features that move with a varied one in the data, but that no offer moves.

    An instalment follows the amount plainly. That it follows the term shows only beside the amount,
    in their partial correlation.
    """
    varied = version.overlay.offers.names
    if not varied:
        return []
    columns = dict(_standardised_columns(version, loans))
    if len(columns) < 2:
        return []
    names = np.array(list(columns))
    table = np.array(list(columns.values()))
    plain = np.corrcoef(table)
    has_enough_rows = table.shape[1] >= ROWS_PER_FEATURE * len(names)
    partial = _partial_correlations(plain) if has_enough_rows else plain

    is_fixed = ~np.isin(names, varied)
    is_priced = is_fixed & np.isin(names, version.needed_for_costs)
    follows = (abs(plain) >= FOLLOWS_ALONE) & (abs(partial) >= FOLLOWS_BESIDE_OTHERS)
    warnings = []
    for place in (~is_fixed).nonzero()[0]:
        if mispriced := names[is_priced & follows[place]].tolist():
            warnings.append(notice("offer_mispriced", str(names[place]), features=mispriced))
        is_stale = is_fixed & (abs(plain[place]) >= STRONG_CORRELATION)
        if not is_stale.any():
            is_stale = is_fixed & (abs(partial[place]) >= STRONG_CORRELATION)
        if is_stale.any():
            stale = names[is_stale].tolist()
            warnings.append(notice("offer_leaves_stale", str(names[place]), features=stale))
    return warnings


def _standardised_columns(version: Artefact, loans: TrainingData) -> Iterator[tuple[str, NDArray]]:
    """The sent features that a decision reads, as numbers, on a sample of the rows."""
    sample = loans.take(np.random.default_rng(0).permutation(len(loans))[:SAMPLED_ROWS])
    known = {**sample.columns, **sample.read_for_offers(slice(None))}
    varied = version.overlay.offers.names
    read = [*varied, *version.model_inputs, *version.formula_inputs, *version.overlay.types]
    codes: Mapping[str, list[float]] = {**version.overlay.codes, **sample.special}
    for name in version.derived.sources(read):
        column = known.get(name)
        if column is None or (column.dtype == object and name not in varied):
            continue
        values = _as_numbers(column, codes.get(name, []))
        is_known = ~np.isnan(values)
        if len(np.unique(values[is_known])) > 1:
            yield name, np.where(is_known, values - values[is_known].mean(), 0)


def _as_numbers(column: NDArray, codes: list[float]) -> NDArray:
    """Logarithms where it can, since they turn products into sums. NaN where it is unknown."""
    if column.dtype == object:
        levels = sorted(set(column) - {None})
        places = {level: place for place, level in enumerate(levels)}
        return np.array([places.get(level, np.nan) for level in column], float)
    values = np.where(np.isin(column, codes), np.nan, column)
    return (
        scipy.stats.rankdata(values, nan_policy="omit") if (values <= 0).any() else np.log(values)
    )


def _partial_correlations(correlations: NDArray) -> NDArray:
    """Of each pair, with all the other features held fixed."""
    precision = np.linalg.inv(correlations + RIDGE * np.eye(len(correlations)))
    scales = np.sqrt(np.diag(precision))
    return -precision / np.outer(scales, scales)
