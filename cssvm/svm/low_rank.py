"""The example-cost support vector classifier for sets too large to solve exactly."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from cssvm.parallel import Threads
from cssvm.scoring import KERNELS
from cssvm.solver.bases import AdditiveBasis, Basis, ConstantBasis, LandmarkBasis, LinearBasis
from cssvm.solver.newton import minimise
from cssvm.solver.problem import Callback, StoppingRule
from cssvm.svm.base import FitData, KernelClassifier
from cssvm.validation import positive

HINGE_WIDTH = 0.02


class LowRankSVC(KernelClassifier):
    """`CostSensitiveSVC` with its solution confined to a few landmarks, in time linear in the rows.

    It minimises the same objective, with the same meaning of `C` and of the costs, among weighted
    sums of the kernel at `n_landmarks` rows drawn at random. Linear and additive parts need no
    landmarks. With ``norm=1``, the hinge's corner is rounded over 0.02 of the margin.

    Parameters
    ----------
    C, gamma, norm, degree, n_jobs
        As in `CostSensitiveSVC`.
    kernel : {"rbf", "linear", "poly", "additive", "rbf+additive"}, default="rbf"
    coef0 : float, default=0.0
        Zero or more.
    tol : float, default=1e-3
        The fit ends at a Newton step that moves no decision value by more than this.
    n_landmarks : int, default=800
        More come closer to the exact fit; time grows with their square. Copies count once.
    max_iter : int, default=-1
        The most Newton steps to take. The solver's own limit, 1,200 at most, holds in any case.
    random_state : int, RandomState or None, default=0
        Draws the landmarks.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    support_ : ndarray
        The indices of the landmarks among the rows given to `fit`.
    support_vectors_ : ndarray of shape (n_vectors, n_features)
        The landmarks, the unit vectors for a linear kernel, or none for "additive".
    dual_coef_ : ndarray of shape (1, n_vectors)
        Their weights, which unlike alphas have no bounds.
    intercept_ : ndarray of shape (1,)
    effects_ : Effects
    gamma_ : float
    n_iter_ : int
    kkt_gap_ : float
        The most that the last Newton step moved a decision value. It says nothing of how far the
        exact solution is.
    converged_ : bool
        Whether ``kkt_gap_ <= tol``. If not, `fit` gave a ``ConvergenceWarning``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(5000, 2))
    >>> inside = (X**2).sum(axis=1) < 1
    >>> LowRankSVC(n_landmarks=50).fit(X, inside).predict([[0, 0], [2, 0]]).tolist()
    [True, False]
    """

    _kernels = tuple(KERNELS)
    _method = "Newton's method"
    _gap_name = "a last step"

    def __init__(  # noqa: PLR0913
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        norm: int = 1,
        tol: float = 1e-3,
        *,
        n_landmarks: int = 800,
        degree: int = 3,
        coef0: float = 0.0,
        max_iter: int = -1,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.norm = norm
        self.tol = tol
        self.n_landmarks = n_landmarks
        self.degree = degree
        self.coef0 = coef0
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _solve(self, examples: FitData, threads: Threads, callback: Callback | None) -> None:
        X = self._costly_rows(examples)
        basis: Basis
        landmarks = np.empty(0, np.intp)
        if self.kernel == "linear":
            basis = LinearBasis(X)
            vectors = np.eye(X.shape[1])
            origin = basis.origin
        elif self.kernel == "additive":
            basis = ConstantBasis()
            vectors = X[:0]
            origin = np.zeros(0)
        else:
            landmarks = self._landmarks(X)
            basis = LandmarkBasis(self._kernel(), X, landmarks, threads)
            vectors = X[landmarks]
            origin = np.zeros(len(landmarks))
        if ramps := self._ramps(X):
            basis = AdditiveBasis(ramps, X, basis)
        stopping = StoppingRule(self.tol, int(self.max_iter), callback)
        primal = minimise(examples.problem, basis, threads, stopping, last_width=HINGE_WIDTH)
        additive, weights, intercept = np.split(primal.weights, [-1 - len(vectors), -1])
        if ramps:
            self.effects_ = ramps.effects(additive)
        self.support_ = examples.kept[landmarks]
        self.support_vectors_ = vectors
        self.dual_coef_ = weights[None]
        self.intercept_ = intercept - self.dual_coef_ @ origin
        self.n_iter_ = primal.n_iter
        self.kkt_gap_ = primal.gap

    def _landmarks(self, X: NDArray) -> NDArray:
        drawn = check_random_state(self.random_state).permutation(len(X))[: self.n_landmarks]
        return drawn[np.unique(X[drawn], axis=0, return_index=True)[1]]

    def _rules(self) -> dict[str, tuple[bool, str]]:
        rules = super()._rules()
        # Below zero the kernel is no inner product, and the objective has no minimum.
        rules["coef0"] = (rules["coef0"][0] and self.coef0 >= 0, "a finite number, zero or more")
        return rules | {"n_landmarks": (positive(self.n_landmarks, Integral), "a positive integer")}
