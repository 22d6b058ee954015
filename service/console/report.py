"""A version's validation report: one HTML file that needs nothing else."""

from functools import partial
from typing import Any

from service.console.rendering import model_kind, render_template
from service.models.challenges import challenge_history
from service.models.upgrade import with_rounded_ranges
from service.models.versions import find_model, get_version, list_activations
from service.platform.context import Context
from service.platform.db.paging import every
from service.platform.db.tables import now
from service.training.descriptions import describe_weighting

DECIDER_LABELS = {
    "version": "This version",
    "without_policy": "Without its policy",
    "gradient_boosting": "Gradient boosting",
    "scorecard": "Monotone scorecard",
    "logistic_regression": "Logistic regression",
    "cost_blind_svm": "Cost-blind SVM",
    "approve_all": "Approve everybody",
    "decline_all": "Decline everybody",
}


def validation_report(context: Context, name: str, number: int) -> str:
    """A figure that an earlier release did not record is shown as lacking, and never recomputed."""
    with context.database.snapshot() as connection:
        record = with_rounded_ranges(get_version(connection, name, number).model_dump())
        live = find_model(connection, name).active_version
        activations = list(every(partial(list_activations, connection, name)))
        challenges = challenge_history(connection, name)
    evidence = record.get("evidence", {})
    deciders = _deciders(record["metrics"], evidence)
    return render_template(
        "report/report",
        record=record,
        kind=model_kind(record),
        metrics=record["metrics"],
        evidence=evidence,
        deciders=deciders,
        plots=_plots(record, evidence, deciders),
        weighting=_weighting(record),
        live=live,
        activations=activations,
        challenges=challenges,
        written_at=now(),
    )


def _weighting(record: dict[str, Any]) -> str:
    """In today's words, unless the record is too old to name its kind of weights."""
    parameters = record["parameters"]
    return describe_weighting(parameters) if "costs" in parameters else record["cost_weighting"]


def _deciders(metrics: dict[str, Any], evidence: dict[str, Any]) -> list[dict[str, Any]]:
    """The version, and then its baselines."""
    measured = {"version": metrics, "without_policy": evidence.get("without_policy") or {}}
    measured |= metrics.get("baselines", {})
    intervals = evidence.get("savings_intervals", {})
    return [
        measured[name]
        | {"label": label, "interval": intervals.get(name), "is_constant": name.endswith("_all")}
        for name, label in DECIDER_LABELS.items()
        if measured.get(name)
    ]


def _plots(
    record: dict[str, Any], evidence: dict[str, Any], deciders: list[dict[str, Any]]
) -> dict[str, Any]:
    from service.console import plots  # only here, since Matplotlib is slow to load

    metrics = record["metrics"]
    limits = record["policy"].get("limits", {})
    roc = evidence.get("roc")
    deciles = evidence.get("cost_deciles")
    reliability = metrics.get("reliability")
    is_reweighted = metrics.get("reweighted", False)
    curve = record.get("loan_ages", {}).get("default_curve")
    return {
        "default_curve": plots.default_curve(curve) if curve else None,
        "savings": plots.savings(deciders),
        "cutoffs": plots.cutoffs(evidence, metrics),
        "roc": plots.roc(roc, metrics, limits) if roc else None,
        "calibration": plots.calibration(reliability, is_reweighted) if reliability else None,
        "terms": plots.term_plots(evidence["scorecard"]) if "scorecard" in evidence else None,
        "costs": plots.costs(deciles) if deciles else None,
    }
