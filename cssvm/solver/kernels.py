"""Kernel matrices that are computed piece by piece."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cssvm.parallel import Threads
from cssvm.solver import tiles
from cssvm.solver.block import LANES
from cssvm.solver.packing import GROUP, Packed, aligned, cheapest_layout, padded
from cssvm.solver.triangle import Triangle

# The exponential takes about as long as this many columns of the dot product.
LINK_WORK = 16
# Past these numbers, float32 loses too much to cancellation.
FLOAT32_REACH = {"rbf": 1e3, "laplace": 1e2, "poly": 1e6}
FLOAT32_SMALLEST_TOL = 1e-4
# The root turns a rounding error of 1e-6 between near-duplicate rows into one of 1e-3.
FLOAT32_SMALLEST_LAPLACE_TOL = 1e-2


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def link(self) -> int:
        """The `degree` that `tiles` takes."""
        links = {"rbf": tiles.EXPONENTIAL, "laplace": tiles.ROOT_EXPONENTIAL, "linear": 1}
        return links.get(self.name, self.degree)

    @property
    def is_radial(self) -> bool:
        """Whether it depends on the distance alone. Its values are then from 0 to 1."""
        return self.name in ("rbf", "laplace")

    def factors(self, X: NDArray, centre: NDArray) -> tuple[NDArray, NDArray]:
        """The left and right rows whose dot products `tiles` turns into kernel values."""
        ones = np.ones(len(X))
        if self.name == "linear":
            return X - centre, X - centre
        if self.name == "poly":
            return np.column_stack([self.gamma * X, self.coef0 * ones]), np.column_stack([X, ones])
        if not self.is_radial:
            raise ValueError(f"The solver has no arithmetic for the kernel {self.name!r}.")
        rate = self.gamma / np.log(2)
        scaled = (X - centre) * np.sqrt(2 * rate if self.name == "rbf" else 2 * rate**2)
        norms = -0.5 * np.einsum("ij,ij->i", scaled, scaled)
        return np.column_stack([scaled, norms, ones]), np.column_stack([scaled, ones, norms])

    def checked_factors(self, X: NDArray, centre: NDArray) -> tuple[NDArray, NDArray, float]:
        """The factors, and the largest number that their arithmetic can reach."""
        with np.errstate(over="ignore", invalid="ignore"):
            left, right = self.factors(X, centre)
            if self.is_radial:
                largest = -4 * left[:, -2].min()
            else:
                largest = np.einsum("ij,ij->i", np.abs(left), np.abs(right)).max() ** self.link
        if not largest < 1e150:
            raise ValueError("The kernel overflows on these features; scale them or lower gamma.")
        return left, right, float(largest)


class Products:
    """Kernel values between rows of `left` and of `right`, which are a `Kernel`'s factors."""

    def __init__(self, left: NDArray, right: NDArray, link: int, threads: Threads) -> None:
        self._layout = cheapest_layout(right)
        self._left = Packed(left, self._layout)
        self._right = Packed(right, self._layout)
        self._link = link
        self._threads = threads
        self._work = self._right.values.shape[1] + LINK_WORK

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        """Left rows in the form that `times` and `fill` take."""
        return self._left.tiles(rows, dtype)

    def prepare_others(self, left: NDArray, dtype: DTypeLike) -> NDArray:
        """As `prepare`, for left factors that are not among its own."""
        return Packed(left, self._layout).tiles(np.arange(len(left)), dtype)

    def times(self, prepared: NDArray, columns: NDArray, weights: NDArray) -> NDArray:
        """K[prepared, columns] @ weights, with padding after the last row."""
        out = np.zeros((len(prepared), prepared.shape[2]))
        self._threads.share(
            tiles.add_sums,
            (prepared, out),
            *self._right.groups(columns, prepared.dtype),
            padded(weights, GROUP, prepared.dtype),
            self._link,
            work=out.size * len(columns) * self._work,
        )
        return out.ravel()

    def triangle(self, cache_megabytes: float) -> Triangle:
        return Triangle(self._left, self._right, self._link, cache_megabytes, self._threads)

    def fill(self, out: NDArray, rows: NDArray, prepared: NDArray, shared: bool = True) -> None:
        """Write K[rows, prepared] to `out`, which has room for the padding of both."""
        self._threads.share(
            tiles.fill,
            (*self._right.groups(rows, out.dtype), out.reshape(-1, GROUP, out.shape[1])),
            prepared,
            self._link,
            work=2 * out.size * self._work if shared else 0,
        )


class KernelMatrix(Protocol):
    """What SMO needs of K. Rows and columns are given as arrays of indices."""

    # The smallest tolerance that float32 can meet.
    float32_tol: float
    # What cancellation may cost a kernel value even in float64.
    uncertainty: float

    def block(self, rows: NDArray) -> NDArray:
        """K[rows, rows] in float64, padded to a multiple of LANES. The next call may reuse it."""

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> Any:
        """The rows in the form that `times` takes."""

    def times(self, prepared: Any, columns: NDArray, weights: NDArray) -> NDArray:
        """K[rows, columns] @ weights, perhaps with padding after the last row."""


class ComputedMatrix:
    """K for a named kernel.

    Centring changes no RBF value. It changes linear values only by terms that cancel when the
    weights sum to zero, apart from a constant: the intercept is then the value at `centre_of(X)`.
    """

    def __init__(self, kernel: Kernel, X: NDArray, threads: Threads) -> None:
        self.kernel = kernel
        self.X = X
        self._centre = centre_of(X)
        left, right, largest = kernel.checked_factors(X, self._centre)
        self.products = Products(left, right, kernel.link, threads)
        self._linear = (left, right) if kernel.link == 1 else None
        self._block = np.empty((0, 0))
        is_laplace = kernel.name == "laplace"
        self.float32_tol = FLOAT32_SMALLEST_LAPLACE_TOL if is_laplace else FLOAT32_SMALLEST_TOL
        if self._linear or largest >= FLOAT32_REACH[kernel.name]:
            self.float32_tol = np.inf
        rounding = float(largest * np.finfo(float).eps)
        self.uncertainty = {"rbf": rounding, "laplace": rounding**0.5}.get(kernel.name, 0.0)
        self.values_computed = 0

    def block(self, rows: NDArray) -> NDArray:
        rows = padded(rows, LANES, np.intp)
        if self._block.size < len(rows) ** 2:
            self._block = aligned((len(rows) ** 2,), np.float64)
        out = self._block[: len(rows) ** 2].reshape(len(rows), -1)
        self.products.fill(out, rows, self.products.prepare(rows, np.float64))
        self.values_computed += out.size
        return out

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        return self._linear[0][rows] if self._linear else self.products.prepare(rows, dtype)

    def prepare_points(self, points: NDArray, dtype: DTypeLike) -> NDArray:
        """Points that need not be rows of X, in the form that `products` takes."""
        return self.products.prepare_others(self.kernel.factors(points, self._centre)[0], dtype)

    def times(self, prepared: NDArray, columns: NDArray, weights: NDArray) -> NDArray:
        if self._linear:
            # The columns add up to a single one. einsum keeps BLAS's threads off our cores.
            total = np.einsum("i,ij->j", weights, self._linear[1][columns])
            return np.einsum("ij,j->i", prepared, total)
        sums = self.products.times(prepared, columns, weights)
        self.values_computed += len(sums) * len(columns)
        return sums


class SumMatrix:
    """Another K, plus the dot products of the rows of Z."""

    def __init__(self, K: KernelMatrix, Z: NDArray) -> None:
        self._K = K
        self._Z = Z
        self.float32_tol = K.float32_tol
        self.uncertainty = K.uncertainty

    def block(self, rows: NDArray) -> NDArray:
        block = self._K.block(rows)
        Z = self._Z[rows]
        block[: len(rows), : len(rows)] += Z @ Z.T
        return block

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> tuple[Any, NDArray]:
        return self._K.prepare(rows, dtype), self._Z[rows].astype(dtype, copy=False)

    def times(self, prepared: tuple[Any, NDArray], columns: NDArray, weights: NDArray) -> NDArray:
        inner, Z = prepared
        sums = self._K.times(inner, columns, weights)
        sums[: len(Z)] += Z @ (weights @ self._Z[columns]).astype(Z.dtype)
        return sums


class PrecomputedMatrix:
    """The rows and columns `kept` of a kernel matrix that the user computed."""

    float32_tol = np.inf
    uncertainty = 0.0

    def __init__(self, K: NDArray, kept: NDArray) -> None:
        if K.shape[0] != K.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {K.shape}.")
        stride = max(1, len(K) // 500)
        sample = K[::stride, ::stride]
        if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
            raise ValueError("A precomputed kernel must be symmetric; pass K(X, X), not X.")
        self._K = K
        self._kept = kept

    def block(self, rows: NDArray) -> NDArray:
        values = self._K[np.ix_(self._kept[rows], self._kept[rows])]
        return np.ascontiguousarray(np.pad(values, (0, -len(rows) % LANES)))

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        return self._kept[rows]

    def times(self, prepared: NDArray, columns: NDArray, weights: NDArray) -> NDArray:
        total = np.zeros(len(self._K))
        for start in range(0, len(columns), tiles.CHUNK):
            part = slice(start, start + tiles.CHUNK)
            total += weights[part] @ self._K[self._kept[columns[part]]]
        return total[prepared]


def expansion(
    kernel: Kernel,
    X: NDArray,
    vectors: NDArray,
    weights: NDArray,
    threads: Threads,
    dtype: DTypeLike = np.float64,
) -> NDArray:
    """sum_j weights[j] K(x, vectors[j]) for each row x of X."""
    if kernel.name == "linear" or not len(vectors):
        return X @ (weights @ vectors)
    centre = centre_of(vectors)
    left = kernel.factors(X, centre)[0]
    right = kernel.factors(vectors, centre)[1]
    products = Products(left, right, kernel.link, threads)
    prepared = products.prepare(np.arange(len(X)), dtype)
    return products.times(prepared, np.arange(len(vectors)), weights)[: len(X)]


def centre_of(X: NDArray) -> NDArray:
    """Each column's median, from a sample of the rows."""
    # One extreme value would drag a mean, and with it every ordinary row, far from the origin.
    # A median also leaves most of a one-hot column at zero.
    return np.median(X[:: max(1, len(X) // 500)], axis=0)
