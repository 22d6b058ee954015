"""Finding the features whose effect in a model runs against what they show alone.

Beside related features, a fit can end up rewarding what is plainly a risk, such as a bankruptcy.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import Value
from cssvm.tuned.evidence import (
    CLEAR_EVIDENCE,
    ordered_levels,
    ordered_values,
    rank_evidence,
    turns_alone,
)
from cssvm.tuned.prepared_table import PreparedTable
from cssvm.tuned.table import LabelledTable

ROWS = 300
# An effect is reversed if more than this share of the rows move the wrong way, and their mean does.
MAX_AGAINST = 2 / 3
# A feature is moved between the first of these quantiles that differ. A rare flag needs the last.
TAILS = (0.1, 0.01, 0.0)
# A smaller move of the log odds or of the score is rounding.
MIN_MOVE = 1e-9


class Probe(NamedTuple):
    """Two values of a feature. Taken alone, the positive class is commoner at the `better` one."""

    worse: Value
    better: Value


class ReversalTest:
    def __init__(self, table: LabelledTable, names: Collection[str], seed: int) -> None:
        """Of the `names`, it tests those with an order that clearly point one way."""
        probes = {name: _probe(table, name) for name in sorted(names)}
        self._probes = {name: probe for name, probe in probes.items() if probe}
        self._rows = table.sample(ROWS, seed)

    def drop_from(self, prepared: PreparedTable, score: Callable[[NDArray], NDArray]) -> set[str]:
        """Drop the features that are reversed in a fit, and return them.

        `score` is that fit's. It takes encoded rows, and is high for the positive class.
        """

        def scores_at(name: str, value: Value) -> NDArray:
            moved = np.full(len(self._rows), value, self._rows.columns[name].dtype)
            return score(prepared.encoder.encode(self._rows.columns | {name: moved}))

        def is_reversed(name: str, probe: Probe) -> bool:
            moves = scores_at(name, probe.better) - scores_at(name, probe.worse)
            return bool(np.mean(moves < -MIN_MOVE) > MAX_AGAINST and moves.mean() < 0)

        remaining = self._probes.keys() - prepared.dropped
        found = {name for name in remaining if is_reversed(name, self._probes[name])}
        prepared.drop(found)
        return found


def _probe(table: LabelledTable, name: str) -> Probe | None:
    values = ordered_values(table, name)
    evidence = rank_evidence(values, table.positive, table.counts)
    if abs(evidence) <= CLEAR_EVIDENCE or turns_alone(values, table.positive, table.counts):
        return None
    ends: Sequence[Value] = _ends(values)
    if table.types[name] == "category":
        levels = ordered_levels(table, name)
        ends = [levels[int(place)] for place in _ends(values)]
    return Probe(*ends) if evidence > 0 else Probe(*ends[::-1])


def _ends(values: NDArray) -> tuple[float, float]:
    for tail in TAILS:
        low, high = np.nanquantile(values, [tail, 1 - tail], method="nearest").tolist()
        if low < high:
            break
    return low, high
