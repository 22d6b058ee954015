"""Reading what callers pass as features and costs."""

import warnings
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from cssvm.costs import example_costs, four_costs
from cssvm.scoring.encoder import BOOLEANS, Category, Encoder, FeatureType, boolean_levels
from cssvm.tuned.named_levels import as_level, is_missing, is_number
from cssvm.validation import checked_costs

TIMES = (date, timedelta, np.datetime64, np.timedelta64)
# A data frame of costs with one of these sets of columns is read by name.
COST_COLUMNS = (["gain", "loss"], ["approve_good", "approve_bad", "decline_good", "decline_bad"])


def has_names(X: Any) -> bool:
    # One sparse format is a mapping too.
    return (isinstance(X, Mapping) and not issparse(X)) or hasattr(X, "columns")


def named_columns(X: Any, names: Collection[str] = (), asker: str = "") -> dict[str, Any]:
    """The columns of a data frame, a mapping or an array. They must be `names`, if given."""
    if not has_names(X):
        # As objects, the numbers in a list's rows stay numbers beside its text.
        dtype = object if isinstance(X, list | tuple) else None
        array = check_array(X, dtype=dtype, ensure_all_finite=False)
        if names and array.shape[1] != len(names):
            raise ValueError(
                f"X has {array.shape[1]} features, but {asker} is expecting {len(names)} "
                "features as input."
            )
        return dict(zip(names or [f"x{i}" for i in range(array.shape[1])], array.T, strict=True))
    given = list(X if isinstance(X, Mapping) else X.columns)
    columns = {str(name): X[name] for name in given}
    if not 0 < len(columns) == len(given):
        raise ValueError("X needs at least one column, and a different name for each.")
    odd = sorted(columns.keys() ^ set(names))
    if names and odd:
        raise ValueError(f"X must have the columns that were fitted, but {odd} are absent or new.")
    if any(np.isscalar(column) or column is None for column in columns.values()):
        raise ValueError("X must map each name to a column; put a single row's values in lists.")
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1 or 0 in lengths:
        raise ValueError(f"X's columns have {sorted(lengths)} rows; they need one length, above 0.")
    return columns


def type_of(name: str, column: Any) -> FeatureType:
    """Text, booleans and a data frame's categoricals are categories."""
    dtype = getattr(column, "dtype", None)
    if str(dtype).lower().startswith("categor"):
        return "category"
    if getattr(dtype, "kind", "O") in "iuf":
        return "number"
    # One value of each type tells enough.
    present = {type(value): value for value in column if not is_missing(value)}.values()
    if any(isinstance(value, TIMES) for value in present):
        raise ValueError(f"Column {name!r} holds times; make them numbers, or leave it out.")
    return "number" if present and all(map(is_number, present)) else "category"


def typed(columns: dict[str, Any], types: Mapping[str, FeatureType]) -> dict[str, NDArray]:
    """Numbers as floats with NaN for missing, and categories as text with None."""
    return {
        name: _numbers(name, columns[name]) if kind == "number" else _levels(columns[name])
        for name, kind in types.items()
    }


def as_fitted(columns: dict[str, NDArray], encoder: Encoder) -> dict[str, NDArray]:
    """Typed columns with each boolean spelled as in the fit. Warns of any level left unknown."""
    categories = (feature for feature in encoder.features if isinstance(feature, Category))
    return columns | {
        category.name: _known_levels(category, columns[category.name]) for category in categories
    }


def _known_levels(feature: Category, column: NDArray) -> NDArray:
    unknown = {level for level in column if level is not None} - feature.places.keys()
    booleans = boolean_levels([*feature.levels, *feature.rare]) if unknown else None
    if booleans:
        spellings = [level for level in unknown if level.lower() in BOOLEANS]
        respelt = {level: booleans[BOOLEANS[level.lower()]] for level in spellings}
        column = np.array([respelt.get(level, level) for level in column], object)
        unknown = {respelt.get(level, level) for level in unknown} - feature.places.keys()
    if unknown:
        warnings.warn(
            f"Column {feature.name!r} holds {min(unknown)!r}, which is not among its fitted "
            "categories and counts as none of them.",
            stacklevel=6,
        )
    return column


def cost_names(costs: Any) -> list[str] | None:
    """The set of COST_COLUMNS that a data frame has, if any."""
    given = sorted(map(str, getattr(costs, "columns", ())))
    return next((names for names in COST_COLUMNS if sorted(names) == given), None)


def cost_rows(costs: Any) -> NDArray:
    """The costs as a matrix, with a data frame's named columns put in order."""
    names = cost_names(costs)
    values = np.asarray(costs[names] if names else costs, dtype=np.float64)
    if values.ndim < 2 and values.size not in (2, 4):
        raise ValueError(
            f"costs has shape {values.shape}; it needs two or four columns. "
            "Pass each example's own cost to fit as sample_weight."
        )
    return np.atleast_2d(values)


def read_costs(
    positive: NDArray, sample_weight: ArrayLike | None, costs: ArrayLike | None
) -> tuple[NDArray, NDArray]:
    """Each example's own cost, and its four costs or NaN."""
    rows = len(positive)
    if np.asarray(sample_weight).ndim > 1:
        raise ValueError("sample_weight has several columns; pass those as costs=.")
    if cost_names(costs) and positive.mean() < 0.5:
        warnings.warn(
            "The label that sorts last counts as good, but it is the rarer one. "
            "If it means default, swap the labels.",
            stacklevel=4,
        )
    if costs is None and sample_weight is None:
        costs = [1.0, 1.0]
    given = cost_rows([np.nan] * 4 if costs is None else costs)
    if len(given) not in (1, rows):
        raise ValueError(f"costs has {len(given)} rows but X has {rows}; pass one per example.")
    unknown = np.isnan(given).all(axis=1, keepdims=True) & (sample_weight is not None)
    four = np.broadcast_to(four_costs(np.where(unknown, 0, given)), (rows, 4))
    own = example_costs(positive, four) if sample_weight is None else sample_weight
    return checked_costs(own, rows), np.where(unknown, np.nan, four)


def read_counts(sampling_weight: ArrayLike | None, rows: int) -> NDArray:
    counts = np.ones(rows) if sampling_weight is None else np.asarray(sampling_weight, np.float64)
    if counts.shape != (rows,) or not (np.isfinite(counts) & (counts > 0)).all():
        raise ValueError(f"sampling_weight needs a finite number above 0 for each of {rows} rows.")
    return counts


def one_per_row(name: str, given: ArrayLike | None, default: NDArray) -> NDArray:
    values = default if given is None else np.asarray(given)
    if values.shape != default.shape:
        raise ValueError(f"{name} has shape {values.shape}; it needs one value for each row of X.")
    return values


def read_special_values(
    given: Mapping[str, Collection[float | str]], types: Mapping[str, FeatureType]
) -> dict[str, list[float]]:
    """Each number's codes, for those that have any."""
    numbers = [name for name, kind in types.items() if kind == "number"]
    if odd := sorted(given.keys() - {"*", *numbers}):
        raise ValueError(f"special_values names {odd[0]!r}, which is no column of numbers in X.")
    special = {}
    for name in numbers:
        codes = [*given.get("*", ()), *given.get(name, ())]
        if codes:
            special[name] = sorted(set(map(float, codes)))
    return special


def _numbers(name: str, column: Any) -> NDArray:
    values = np.asarray(column)
    if values.dtype == object:
        values = np.array([np.nan if is_missing(value) else value for value in values], object)
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} was fitted as numbers: {error}.") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} is infinite at row {np.isinf(numbers).argmax()}.")
    return numbers


def _levels(column: Any) -> NDArray:
    return np.array([as_level(value) for value in column], object)
