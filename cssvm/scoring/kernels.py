"""The table of kernels. The estimators, the search and the service all take their choices from it.

A new kernel needs a line here. If it is a new function K, it also needs an `Expansion` for scoring
and its arithmetic in `cssvm.solver.kernels` for fitting.
"""

from typing import NamedTuple

from cssvm.scoring.expansions import Expansion, Laplace, Linear, Polynomial, Rbf

# The weight of the additive kernel beside an RBF, whose values are at most 1.
SHARE_BESIDE_RBF = 0.03


class KernelSpec(NamedTuple):
    """A kernel is the expansion's K, plus `additive_weight` times the additive kernel."""

    # None for a kernel that is purely additive.
    expansion: type[Expansion] | None
    additive_weight: float = 0.0


KERNELS = {
    "rbf": KernelSpec(Rbf),
    "linear": KernelSpec(Linear),
    "poly": KernelSpec(Polynomial),
    "additive": KernelSpec(None, additive_weight=1.0),
    "rbf+additive": KernelSpec(Rbf, additive_weight=SHARE_BESIDE_RBF),
    "laplace": KernelSpec(Laplace),
}


class UnknownKernel(ValueError):
    """A name that is not in the table."""


def kernel_spec(name: str) -> KernelSpec:
    if name not in KERNELS:
        raise UnknownKernel(f"kernel must be one of {', '.join(KERNELS)}, not {name!r}.")
    return KERNELS[name]


def expansion_of(name: str) -> type[Expansion]:
    """A purely additive kernel counts as linear, since it is linear in its ramps."""
    return kernel_spec(name).expansion or Linear
