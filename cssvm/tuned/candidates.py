"""The parameters that a search tries."""

from dataclasses import asdict, dataclass, replace
from itertools import chain, product
from math import log
from typing import Any

from cssvm.scoring.expansions import Laplace, Polynomial, Rbf
from cssvm.scoring.kernels import SHARE_BESIDE_RBF, expansion_of, kernel_spec
from cssvm.tuned.ensemble.parts import PARTS
from cssvm.tuned.options import ENSEMBLE

DEFAULT_KERNELS = ("rbf+additive", "additive", "linear")
# A kernel that is not listed gets the default.
DEFAULT_C_VALUES = (0.1, 0.3, 1.0, 3.0, 10.0)
C_VALUES = {
    "linear": (0.01, 0.1, 1.0),
    "poly": (0.01, 0.1, 1.0),
    "additive": (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    "rbf+additive": (0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
}
# Multiples of one over the encoded features' total variance, or for Laplace over its root.
DEFAULT_GAMMA_FACTORS = (0.1, 0.4, 1.6)
GAMMA_FACTORS = {"poly": (0.3, 1.0), "laplace": (0.7, 2.5), "rbf+additive": (0.5, 1.5, 4.5)}
# The two coefficients of `Parameters.complexity_penalty`.
PENALTY_ON_C = 2
PENALTY_ON_ONE_NORM = 4
TILTS = (0.1, 0.3, 3.0, 10.0)


@dataclass(frozen=True)
class Parameters:
    kernel: str
    norm: int
    C: float
    gamma: float | None = None
    degree: int | None = None
    coef0: float | None = None
    max_iter: int | None = None
    # None means "even". It is used for the kernels whose scaling is not tuned.
    scaling: str | None = None
    # A factor on the negative class's weights. None means 1, and is used without limits.
    tilt: float | None = None
    # The weight of each part of an ensemble.
    shares: dict[str, float] | None = None

    @property
    def complexity_penalty(self) -> float:
        """In log likelihood: 2 * ln(C), and 4 more for the 1-norm."""
        # Beside an RBF, the additive part has only a share of C. This puts kernels on one scale.
        is_radial = self.kernel == ENSEMBLE or expansion_of(self.kernel) in (Rbf, Laplace)
        share = 1 if is_radial else SHARE_BESIDE_RBF
        return PENALTY_ON_C * log(self.C / share) + PENALTY_ON_ONE_NORM * (self.norm == 1)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


# Candidates in order of rising flexibility.
Path = list[Parameters]


@dataclass(frozen=True)
class Grid:
    """What the caller fixed. None leaves a parameter to the search."""

    kernel: str | None
    norm: int | None
    C: float | None
    gamma: float | None
    scaling: str | None
    degree: int
    max_iter: int | None
    tilt: float | None
    has_limits: bool
    shares: dict[str, float] | None = None
    # The parts among which the search divides an ensemble's shares.
    parts: tuple[str, ...] = tuple(PARTS)

    @property
    def needs_shares(self) -> bool:
        return self.kernel == ENSEMBLE and not self.shares

    def paths(self, variance: float) -> list[Path]:
        """One path of rising C for each kernel, gamma and scaling. The default norm is 2."""
        tilt = self.tilt or (1.0 if self.has_limits else None)
        if self.kernel == ENSEMBLE:
            fixed = Parameters(ENSEMBLE, 2, self.C or 1.0, max_iter=self.max_iter, tilt=tilt)
            return [[replace(fixed, shares=self.shares)]]
        paths = []
        for kernel in self._kernels():
            is_polynomial = expansion_of(kernel) is Polynomial
            degree, coef0 = (self.degree, 1.0) if is_polynomial else (None, None)
            fixed = Parameters(kernel, self.norm or 2, 1.0, None, degree, coef0, self.max_iter)
            for gamma, scaling in product(self._gammas(kernel, variance), self._scalings(kernel)):
                shared = replace(fixed, gamma=gamma, scaling=scaling, tilt=tilt)
                paths.append([replace(shared, C=C) for C in self._C_values(kernel)])
        return paths

    def only(self) -> Parameters | None:
        """The one candidate, if the caller left nothing to choose."""
        first, *others = chain(*self.paths(variance=1.0))
        has_choice = not self.norm or others or self.tilted(first) or self.needs_shares
        return None if has_choice else first

    def other_norm(self, best: Parameters) -> list[Path]:
        """One path for the 1-norm. It seldom wins, since its scores say less about the odds."""
        if self.norm:
            return []
        return [[replace(best, norm=1, C=C) for C in self._C_values(best.kernel) if best.C <= C]]

    def tilted(self, best: Parameters) -> list[Path]:
        """A path for each tilt. Class weights can improve the fit near a limit's cut-off."""
        if self.tilt or not self.has_limits:
            return []
        return [[replace(best, tilt=tilt)] for tilt in TILTS]

    def _kernels(self) -> tuple[str, ...]:
        if self.kernel:
            return (self.kernel,)
        return ("rbf",) if self.gamma else DEFAULT_KERNELS

    def _C_values(self, kernel: str) -> tuple[float, ...]:
        return (self.C,) if self.C else C_VALUES.get(kernel, DEFAULT_C_VALUES)

    def _gammas(self, kernel: str, variance: float) -> list[float | None]:
        if not expansion_of(kernel).uses_gamma:
            return [None]
        if self.gamma:
            return [self.gamma]
        factors = GAMMA_FACTORS.get(kernel, DEFAULT_GAMMA_FACTORS)
        unit = variance ** expansion_of(kernel).variance_power
        return [float(f"{factor / unit:.3g}") for factor in factors]

    def _scalings(self, kernel: str) -> list[str | None]:
        is_tuned = kernel_spec(kernel).additive_weight and not self.scaling
        return ["even", "importance"] if is_tuned else [self.scaling]
