"""Deciding many applications as /predict would, a column at a time and without reasons."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import polars as pl

from cssvm.limits import Referral
from service.backtests.sources import Record
from service.decisions.inputs import REQUIRED, read_any_feature
from service.domain.costs import four_costs
from service.domain.formulas import FormulaError
from service.domain.values import Value
from service.models.artefacts import Artefact

CACHED_VALUES = 1000


def decide_records(artefact: Artefact, records: Sequence[Record]) -> pl.DataFrame:
    """A row for each record. `refused` is why /predict would not decide it, or else null."""
    refused: dict[int, str] = {}
    columns = _read_columns(artefact, records, refused)
    found = artefact.scorer.assess_columns(columns)
    costs = _costs(artefact, records, columns, found.estimated_costs, refused)
    features = _rows(columns, [*artefact.overlay.types], len(records))
    applied = artefact.overlay.apply(found.probability_negative, found.score, costs, features)
    refused |= {row: f"{error.field}: {error}" for row, error in applied.errors.items()}
    actions = artefact.rule.decide(applied.cases)
    expected = replace(applied.cases, costs=costs).expected_costs(
        artefact.rule.referral or Referral()
    )
    return pl.DataFrame(
        {
            "action": actions.astype(int),
            "probability_bad": found.probability_negative,
            "gain": costs[:, 2] - costs[:, 0],
            "loss": costs[:, 1] - costs[:, 3],
            "expected_profit": expected[:, 0] - expected[np.arange(len(records)), actions],
            "refused": pl.Series(map(refused.get, range(len(records))), dtype=pl.String),
        }
    )


def read_column(
    artefact: Artefact, name: str, records: Sequence[Record], refused: dict[int, str]
) -> list[Value]:
    """A value that cannot be read is null, and its row is noted in `refused`."""
    rule = artefact.rules.get(name)
    read = lru_cache(CACHED_VALUES, typed=True)(partial(read_any_feature, artefact, name))
    stay = (float, int) if rule and rule.type == "number" and not rule.codes else ()
    column = [each.features.get(name) for each in records]
    for row, value in enumerate(column):
        if type(value) not in stay:
            try:
                column[row] = read(value)
            except ValueError as error:
                column[row], refused[row] = None, f"{name}: {error}"
    return column


def _read_columns(
    artefact: Artefact, records: Sequence[Record], refused: dict[int, str]
) -> dict[str, list[Value]]:
    always = {*artefact.required, *artefact.overlay.adjust_inputs}
    with_formula = always | artefact.formula_inputs.keys()
    for row, each in enumerate(records):
        needed = always if each.costs else with_formula
        if not needed <= each.features.keys():
            refused[row] = f"{min(needed - each.features.keys())}: {REQUIRED}"
    names = {*artefact.scorer.encoder.types, *artefact.formula_inputs, *artefact.overlay.types}
    return {name: read_column(artefact, name, records, refused) for name in sorted(names)}


def _costs(
    artefact: Artefact,
    records: Sequence[Record],
    columns: dict[str, list[Value]],
    estimates: np.ndarray,
    refused: dict[int, str],
) -> np.ndarray:
    """Each record's own four costs, or else the formula's, or else the estimates."""
    costs = [each.costs and four_costs(each.costs) for each in records]
    lacking = [row for row, each in enumerate(costs) if not each]
    if artefact.formula and lacking:
        features = _rows(columns, [*artefact.formula_inputs], len(records))
        computed = artefact.formula.costs(features[row] for row in lacking)
        for row, each in zip(lacking, computed, strict=True):
            if isinstance(each, FormulaError):
                refused.setdefault(row, f"{each.field}: {each}")
            else:
                costs[row] = each
    return np.array([own or other for own, other in zip(costs, estimates.tolist(), strict=True)])


def _rows(columns: dict[str, list[Value]], names: list[str], count: int) -> list[dict[str, Value]]:
    return [{name: columns[name][row] for name in names} for row in range(count)]
