"""Fitting the library's tuned model to a history, and turning it into plain numbers."""

from functools import partial
from typing import Any

import numpy as np

from cssvm import Referral, TunedCostSVC
from cssvm.limits import Unreachable
from cssvm.tuned import Cluster, Report, solver_for
from service.errors import InvalidInput, Unavailable
from service.models.scoring import Calibration, Line, Scorer, Svm
from service.training.history import History
from service.training.schemas import TrainingOptions


def estimator(options: TrainingOptions, rows: int) -> TunedCostSVC:
    """All the `rows` of the history pick the solver, so that what is measured is what is served."""
    svm, policy = options.svm, options.policy
    return TunedCostSVC(
        **svm.model_dump(include={"kernel", "norm", "C", "gamma", "scaling", "tilt", "degree"}),
        weighting=svm.costs,
        rule=policy.rule,
        limits=policy.limits.for_library() if policy.limits else None,
        referral=Referral(**dict(policy.referral)) if policy.referral else None,
        solver=solver_for(svm.solver, rows),
        n_landmarks=svm.landmarks,
        max_iter=svm.max_iter or -1,
        random_state=options.seed,
    )


def fit(
    model: TunedCostSVC, history: History, report: Report, scheduler: str | None = None
) -> TunedCostSVC:
    """`scheduler` is the address of a Dask cluster for the search."""
    cluster = _cluster(scheduler) if scheduler else None
    labelled = history.columns, history.good, history.own_costs, history.costs
    try:
        return model.fit(*labelled, progress=report, cluster=cluster)
    except Unreachable as error:
        verb = "guaranteed" if error.limits.confidence else "met"
        more = f"about {error.times} times as many" if error.times else "more"
        raise InvalidInput(
            f"With this data, policy.limits could be {verb} only by referring everyone, or nearly. "
            f"Loosen the limits, or train on {more} applications or on more telling features."
        ) from None


def convergence_of(model: TunedCostSVC, rows: int) -> dict[str, Any]:
    svm = model.svm_
    return {
        "converged": model.converged_,
        "solver": model.solver,
        "rows": rows - model.n_guarantee_rows_,
        "iterations": svm.n_iter_,
        "kkt_gap": svm.kkt_gap_,
        "tol": svm.tol,
        "support_vectors": len(svm.support_vectors_),
    }


def scorer_of(model: TunedCostSVC) -> Scorer:
    fitted = model.calibrator_
    score, log_ratio = fitted.coef_.tolist()
    calibration = Calibration(
        score, log_ratio, fitted.intercept_, fitted.knots_.tolist(), fitted.bend_coef_.tolist()
    )
    return Scorer(model.encoder_, _svm_of(model), model.cost_model_, calibration)


def _svm_of(model: TunedCostSVC) -> Svm:
    svm = model.svm_
    kernel, vectors, weights = svm.kernel, svm.support_vectors_, svm.dual_coef_[0]
    intercept, slopes, lines = float(svm.intercept_[0]), None, []
    if "additive" in kernel:
        intercept += svm.effects_.constant
        lines = [Line(column, *line.tolist()) for column, line in svm.effects_.lines.items()]
    if kernel == "linear":
        vectors, weights = svm.coef_, np.ones(1)
    elif kernel == "additive":
        kernel, vectors, weights = "linear", svm.effects_.slopes[None], np.ones(1)
    elif kernel == "rbf+additive":
        kernel, slopes = "rbf", svm.effects_.slopes
    shape = (kernel, svm.gamma_, svm.degree, svm.coef0)
    return Svm(*shape, vectors, weights, intercept, model.scales_, slopes, lines)


def _cluster(scheduler: str) -> Cluster:
    try:
        from service.training.cluster import cluster_backend
    except ModuleNotFoundError:
        raise Unavailable(
            "CSSVM_DASK_SCHEDULER is set, but Dask is not installed where the job ran. "
            "Install cssvm with its extra `dask`, or unset it."
        ) from None
    return partial(cluster_backend, scheduler)
