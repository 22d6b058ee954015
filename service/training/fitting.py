"""Setting up and fitting the library's tuned model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from cssvm import ScorecardSVC, TunedCostSVC
from cssvm.scorecard import PAIRS, Monotony
from cssvm.scoring import kind_of
from cssvm.tuned import Cluster, FittedRule, Report, solver_for
from service.core.errors import Unavailable
from service.core.notices import Notice, notice
from service.core.policy import Limits, Policy
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.record import Convergence, FittedPart, SearchRecord
from service.training.derived_directions import held_directions
from service.training.evaluation.actions import version_of
from service.training.evaluation.baselines import Estimator
from service.training.evaluation.held_out import OutOfFoldScores
from service.training.levels import bins_to_fit, orders_to_fit
from service.training.limits import limit_errors, place_limits
from service.training.schemas import TrainingOptions

# With so many out-of-fold scores, a quarter more would hardly change the calibration.
# An open loan's two rows both count, since new folds would have to fit both.
ROWS_TO_KEEP_CALIBRATION = 18_000
LARGE_NARROW_SHARE = 0.5


@dataclass(frozen=True)
class ModelFit:
    """A fitted estimator, the rows that it was given, and the rule that meets the policy."""

    model: Estimator
    rows: TrainingData
    rule: FittedRule
    # The same as the engine takes it.
    version: Artefact

    @classmethod
    def of(cls, model: Estimator, rows: TrainingData, policy: Policy, will_serve: bool) -> Self:
        version = version_of(model.scorer_, model.decision_rule_, rows, model.dropped_)
        rule = FittedRule(model.decision_rule_, model.cutoff_, model.n_guarantee_rows_)
        if policy.limits and _needs_placing(policy.limits, rows):
            fitted_to = rows.take(~model.guarantee_mask_)
            aside = rows.take(model.guarantee_mask_) if policy.guaranteed else None
            scores = out_of_fold_scores(model, rows)
            rule = place_limits(policy, version, fitted_to, scores, aside, will_serve)
        return cls(model, rows, rule, replace(version, rule=rule.rule))

    @property
    def monotony(self) -> dict[str, Monotony]:
        """A scorecard's directions. Other models have none."""
        return getattr(self.model, "monotone_", {})


def _needs_placing(limits: Limits, rows: TrainingData) -> bool:
    """The estimator knew nothing of rules, adjustments, own approvals or limits on approvals."""
    return bool(rows.overlay or rows.is_selected is not None or limits.for_library().on_positives)


def estimator(options: TrainingOptions, data: TrainingData) -> Estimator:
    """The unfitted model that the options ask for. This is where its kind is chosen.

    `data` has the test rows too, so that the fit and the refit use the same solver.
    """
    svm = options.svm
    policy = options.policy.for_library()
    shared: dict[str, Any] = {
        "C": svm.C,
        "tilt": svm.tilt,
        "weighting": svm.costs,
        "rule": policy.rule,
        "limits": policy.limits and policy.limits.on_errors_only(),
        "referral": policy.referral,
        "special_values": data.special,
        "order": orders_to_fit(options, data),
        "max_iter": svm.max_iter or -1,
        "random_state": options.seed,
    }
    if kind_of(svm.kernel).has_points:
        monotone = held_directions(options.monotone or {}, data)
        pairs = PAIRS if svm.pairs is None else svm.pairs
        bins = bins_to_fit(options, data)
        return ScorecardSVC(
            monotone=monotone, bins=bins, pairs=pairs, allow=options.allow, **shared
        )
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
    arguments: dict[str, Any] = {"for_guarantee": data.for_guarantee, "progress": progress}
    arguments |= data.sampling
    if scheduler and isinstance(model, TunedCostSVC):
        arguments["cluster"] = _cluster(scheduler)
    with limit_errors():
        return model.fit(data.columns, data.good, data.own_costs, data.costs, **arguments)


def refit(
    model: Estimator, data: TrainingData, policy: Policy, progress: Report, **changes: Any
) -> Any:
    """A copy with the same parameters, but for a scorecard's `changes`, fitted to all the data."""
    has_enough = len(model.oof_scores_) >= ROWS_TO_KEEP_CALIBRATION
    if model.scorer_.kind.has_parts and has_enough and not policy.limits:
        labelled = data.columns, data.good, data.own_costs, data.costs
        return model.refit(*labelled, **data.sampling, progress=progress)
    return fit(clone(model).set_params(**model.best_params_, **changes), data, progress)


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


def out_of_fold_scores(model: Estimator, rows: TrainingData) -> OutOfFoldScores:
    """`rows` are all that the model was given. Those set aside for a guarantee have no score."""
    fitted_to = rows.take(~model.guarantee_mask_)
    log_odds = logit(model.oof_probabilities_)
    chances = fitted_to.chance_bad
    if chances is not None:
        # The scores outlive an erasure, so they must hold no outcome.
        chances = np.where(np.isin(chances, (0, 1)), np.nan, chances)
    return OutOfFoldScores(fitted_to.places, model.oof_scores_, log_odds, chance_bad=chances)


def convergence_of(fitted: ModelFit) -> Convergence:
    model = fitted.model
    rows = len(fitted.rows.distinct) - model.n_guarantee_rows_
    if isinstance(model, ScorecardSVC):
        return {
            "converged": model.converged_,
            "solver": "newton",
            "rows": rows,
            "iterations": model.n_iter_,
            "kkt_gap": model.kkt_gap_,
            "tol": model.tol_,
            "support_vectors": model.n_support_,
        }
    convergence: Convergence = {
        "converged": model.converged_,
        "solver": model.solver,
        "rows": rows,
        "iterations": model.svm_.n_iter_,
        "kkt_gap": model.svm_.kkt_gap_,
        "tol": model.svm_.tol,
        "support_vectors": len(model.svm_.support_vectors_),
    }
    if model.scorer_.kind.has_parts:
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
    if not model.scorer_.kind.has_parts:
        return ()
    return model.get_params()["drop_reversed"] or ()


def _cluster(scheduler: str) -> Cluster:
    try:
        from service.training.cluster import cluster_backend
    except ModuleNotFoundError:
        raise Unavailable(
            "CSSVM_DASK_SCHEDULER is set, but Dask is not installed where the job ran. "
            "Install cssvm with its extra `dask`, or unset it."
        ) from None
    return partial(cluster_backend, scheduler)
