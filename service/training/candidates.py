"""The parameters that a search tries."""

from itertools import product

from service.training.schemas import SvmOptions
from service.training.solvers import Parameters

C_VALUES = {"rbf": (0.1, 0.3, 1.0, 3.0, 10.0), "linear": (0.01, 0.1, 1.0), "poly": (0.01, 0.1, 1.0)}
# Multiples of one over the encoded features' total variance.
GAMMA_FACTORS = {"rbf": (0.1, 0.4, 1.6), "poly": (0.3, 1.0)}


def paths(svm: SvmOptions, variance: float) -> list[list[Parameters]]:
    """The grid, as lists in which only C differs, rising, so that each fit can start the next."""
    kernels = [svm.kernel] if svm.kernel else ["rbf"] if svm.gamma else ["rbf", "linear"]
    grid = []
    for kernel in kernels:
        degree, coef0 = (svm.degree, 1.0) if kernel == "poly" else (None, None)
        norms = [svm.norm] if svm.norm else [2, 1]
        penalties = [svm.C] if svm.C else C_VALUES[kernel]
        grid += [
            [Parameters(kernel, norm, C, gamma, degree, coef0, svm.max_iter) for C in penalties]
            for norm, gamma in product(norms, _gammas(kernel, svm.gamma, variance))
        ]
    return grid


def _gammas(kernel: str, given: float | None, variance: float) -> list[float | None]:
    if kernel == "linear":
        return [None]
    return [given] if given else [float(f"{f / variance:.3g}") for f in GAMMA_FACTORS[kernel]]
