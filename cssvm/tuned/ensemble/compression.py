"""Fewer vectors for nearly the same decision values, so that scoring stays quick."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cssvm.parallel import Threads
from cssvm.scoring.kernels import expansion_of
from cssvm.solver.kernels import Kernel, expansion
from cssvm.svm.exact import CostSensitiveSVC

# Vectors that are nearly alike would otherwise get vast weights of opposite sign.
JITTER = 1e-5


def compress(svm: CostSensitiveSVC, count: int, seed: int) -> None:
    """Keep `count` support vectors at random, with weights that give the same values at them.

    Among the sums of the kernel at those vectors, that is the nearest to the fit in its own norm.
    """
    vectors = svm.support_vectors_
    kind = expansion_of(svm.kernel)
    if len(vectors) <= count:
        return
    kept = np.sort(np.random.default_rng(seed).permutation(len(vectors))[:count])
    few = vectors[kept]
    with Threads(svm.n_jobs) as threads:
        values = expansion(Kernel(kind.name, svm.gamma_), few, vectors, svm.dual_coef_[0], threads)
    among = kind(svm.gamma_, 1, 0, few, values).kernel_values(few)
    among[np.diag_indices(count)] += JITTER
    factor = cho_factor(among.T, overwrite_a=True, check_finite=False)
    svm.dual_coef_ = cho_solve(factor, values)[None]
    svm.support_ = svm.support_[kept]
    svm.support_vectors_ = few
