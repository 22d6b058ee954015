"""Setting up and fitting the library's tuned model."""

from collections.abc import Collection
from functools import partial
from typing import Any, cast

from sklearn.base import clone

from cssvm import ScorecardSVC, TunedCostSVC
from cssvm.scorecard import PAIRS
from cssvm.tuned import Cluster, Report, solver_for
from service.core.errors import Unavailable
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.record import Convergence, FittedPart, SearchRecord
from service.training.evaluation.baselines import Estimator
from service.training.limits import limit_errors
from service.training.schemas import TrainingOptions

# With so many out-of-fold scores, a quarter more would hardly change the calibration.
ROWS_TO_KEEP_CALIBRATION = 18_000
LARGE_NARROW_SHARE = 0.5


def estimator(options: TrainingOptions, data: TrainingData) -> Estimator:
    """`data` has the test rows too, so that the fit and the refit use the same solver."""
    svm, policy = options.svm, options.policy.for_library()
    shared: dict[str, Any] = {
        "C": svm.C,
        "tilt": svm.tilt,
        "weighting": svm.costs,
        "rule": policy.rule,
        "limits": policy.limits,
        "referral": policy.referral,
        "special_values": data.special,
        "max_iter": svm.max_iter or -1,
        "random_state": options.seed,
    }
    if svm.kernel == "scorecard":
        monotone = {n: way for n, way in (options.monotone or {}).items() if n in data.types}
        pairs = PAIRS if svm.pairs is None else svm.pairs
        return ScorecardSVC(monotone=monotone, pairs=pairs, allow=options.allow, **shared)
    return TunedCostSVC(
        **svm.model_dump(include={"kernel", "norm", "gamma", "scaling", "degree"}),
        solver=solver_for(svm.solver, len(data)),
        n_landmarks=svm.landmarks,
        shares=svm.shares,
        drop_reversed=[name for name in data.types if name not in (options.allow or ())],
        **shared,
    )


def fit(
    model: Estimator, data: TrainingData, progress: Report, scheduler: str | None = None
) -> Any:
    """`scheduler` is the address of a Dask cluster for a kernel's search."""
    labelled, elsewhere = (data.columns, data.good, data.own_costs, data.costs), dict[str, Any]()
    if scheduler and isinstance(model, TunedCostSVC):
        elsewhere["cluster"] = _cluster(scheduler)
    with limit_errors():
        return model.fit(*labelled, sampling_weight=data.counts, progress=progress, **elsewhere)


def refit(model: Estimator, data: TrainingData, progress: Report) -> Any:
    """A copy with the same parameters, fitted to all of the data."""
    has_enough = len(model.oof_scores_) >= ROWS_TO_KEEP_CALIBRATION
    if _is_ensemble(model) and has_enough and not model.limits:
        labelled = data.columns, data.good, data.own_costs, data.costs
        return model.refit(*labelled, sampling_weight=data.counts, progress=progress)
    return fit(clone(model).set_params(**model.best_params_), data, progress)


def parameters_of(model: Estimator) -> SearchRecord:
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


def convergence_of(model: Estimator, rows: int) -> Convergence:
    if isinstance(model, ScorecardSVC):
        solver, support = "newton", model.n_support_
        steps, gap, tol = model.n_iter_, model.kkt_gap_, model.tol_
    else:
        solver, support = model.solver, len(model.svm_.support_vectors_)
        steps, gap, tol = model.svm_.n_iter_, model.svm_.kkt_gap_, model.svm_.tol
    convergence: Convergence = {
        "converged": model.converged_,
        "solver": solver,
        "rows": rows - model.n_guarantee_rows_,
        "iterations": steps,
        "kkt_gap": gap,
        "tol": tol,
        "support_vectors": support,
    }
    if _is_ensemble(model):
        convergence["parts"] = cast(list[FittedPart], model.svm_.describe_parts())
    return convergence


def near_twin_warnings(convergence: Convergence) -> list[Notice]:
    return [
        notice("near_twins", share=part["share"])
        for part in convergence.get("parts", [])
        if part["name"] == "narrow" and part["share"] > LARGE_NARROW_SHARE
    ]


def checked_by(model: Estimator) -> Collection[str]:
    """The features that an ensemble would have dropped if their effect were reversed."""
    return (model.get_params()["drop_reversed"] or ()) if _is_ensemble(model) else ()


def _is_ensemble(model: Estimator) -> bool:
    return "shares" in model.best_params_


def _cluster(scheduler: str) -> Cluster:
    try:
        from service.training.cluster import cluster_backend
    except ModuleNotFoundError:
        raise Unavailable(
            "CSSVM_DASK_SCHEDULER is set, but Dask is not installed where the job ran. "
            "Install cssvm with its extra `dask`, or unset it."
        ) from None
    return partial(cluster_backend, scheduler)
