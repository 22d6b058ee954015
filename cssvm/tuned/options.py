"""The choices that the tuned model offers. Importing them loads no estimator."""

from typing import TYPE_CHECKING, Literal

from cssvm.scoring import KERNELS
from cssvm.tuned.ensemble.parts import PARTS

ENSEMBLE = "ensemble"
# The options that an ensemble has no use for, with the values that it takes.
NOT_FOR_ENSEMBLES = {"norm": (None, 2), "gamma": (None,), "scaling": (None,)}
LANDMARKS = 800
MAX_EXACT_ROWS = 60_000

if TYPE_CHECKING:  # a type checker cannot read the table
    Kernel = str
    PartName = str
else:
    Kernel = Literal[(*KERNELS, ENSEMBLE)]
    PartName = Literal[tuple(PARTS)]
Scaling = Literal["even", "importance"]
Weighting = Literal["tempered", "exact"]
Rule = Literal["expected_cost", "svm_sign"]
SolverName = Literal["auto", "smo", "low_rank"]


def solver_for(asked: str, rows: int) -> str:
    """The solver asked for, or for "auto" the one that suits this many rows."""
    if asked != "auto":
        return asked
    return "smo" if rows <= MAX_EXACT_ROWS else "low_rank"
