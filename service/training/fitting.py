"""Setting up and fitting the library's tuned model."""

from functools import partial

from cssvm import Referral, TunedCostSVC
from cssvm.limits import Unreachable
from cssvm.tuned import Cluster, Report, solver_for
from service.domain.errors import InvalidInput, Unavailable
from service.domain.training_data import TrainingData
from service.models.record import Convergence, SearchRecord
from service.training.schemas import TrainingOptions


def estimator(options: TrainingOptions, rows: int) -> TunedCostSVC:
    """`rows` counts the test rows too, so that the fit and the refit use the same solver."""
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
    model: TunedCostSVC, data: TrainingData, progress: Report, scheduler: str | None = None
) -> TunedCostSVC:
    """`scheduler` is the address of a Dask cluster for the search."""
    cluster = _cluster(scheduler) if scheduler else None
    labelled = data.columns, data.good, data.own_costs, data.costs
    try:
        return model.fit(*labelled, progress=progress, cluster=cluster)
    except Unreachable as error:
        verb = "guaranteed" if error.limits.confidence else "met"
        more = f"about {error.times} times as many" if error.times else "more"
        raise InvalidInput(
            f"With this data, policy.limits could be {verb} only by referring everyone, or nearly. "
            f"Loosen the limits, or train on {more} applications or on more telling features."
        ) from None


def parameters_of(model: TunedCostSVC) -> SearchRecord:
    search = model.search_
    return {
        "chosen": search["chosen"],
        "search_rows": search["search_rows"],
        "folds": search["folds"],
        "ran_on": "local" if search["ran_on"] == "local" else "dask",
        "screened": search["screened"],
        "tried": search["tried"],
        "costs": model.weighting_,
    }


def convergence_of(model: TunedCostSVC, rows: int) -> Convergence:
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


def _cluster(scheduler: str) -> Cluster:
    try:
        from service.training.cluster import cluster_backend
    except ModuleNotFoundError:
        raise Unavailable(
            "CSSVM_DASK_SCHEDULER is set, but Dask is not installed where the job ran. "
            "Install cssvm with its extra `dask`, or unset it."
        ) from None
    return partial(cluster_backend, scheduler)
