"""cssvm models list."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import typer

from service.cli.common import (
    connect,
    figure,
)
from service.core.formatting import format_money
from service.models import versions
from service.models.blockers import blocked_versions
from service.models.schemas import ModelSummary, VersionSummary
from service.platform.db.paging import every


def list_models() -> None:
    with connect().read() as connection:
        for model in every(partial(versions.list_models, connection)):
            blocked = blocked_versions(connection, model.name)
            for version in model.versions:
                cells = [
                    model.name,
                    str(version.version),
                    f"{version.created_at:%Y-%m-%d}",
                    *_figures(version),
                    *_states(model, version, blocked.get(version.version, [])),
                ]
                if version.erased_rows:
                    cells.append(f"{version.erased_rows:,} of its loans erased")
                typer.echo("\t".join(cells))


def _figures(version: VersionSummary) -> list[str]:
    shown = headline_figures(version.metrics)
    served = served_approval_rate(version.metrics)
    if served is not None:
        shown["approval_rate"] += f" ({figure(served)} as served)"
    shown["savings"] = figure(version.metrics["savings"])
    return [f"{name} {text}" for name, text in shown.items()]


def _states(model: ModelSummary, version: VersionSummary, blockers: list[str]) -> list[str]:
    if version.retired:
        return ["retired"]
    states = []
    if model.challenger and model.challenger.version == version.version:
        states.append(f"challenger {model.challenger.share:g}")
    elif version.version == model.active_version:
        states.append("live")
    if blockers:
        states.append(f"blocked by {', '.join(blockers)}")
    return states


def headline_figures(metrics: Mapping[str, Any]) -> dict[str, str]:
    """The four that sum a version up. An earlier release's record may lack some."""
    profit = metrics.get("profit")
    auc = metrics["auc"]
    return {
        "approval_rate": figure(metrics["approval_rate"]),
        "bad_rate_among_approved": figure(metrics.get("bad_rate_among_approved")),
        "profit": figure(None) if profit is None else format_money(profit),
        "gini": figure(None if auc is None else 2 * auc - 1),
    }


def served_approval_rate(metrics: Mapping[str, Any]) -> float | None:
    """None unless a refit made the model that serves another one than the measured fit."""
    if "served" in metrics and metrics["measured_on"] != "served_fit":
        return metrics["served"]["approval_rate"]
    return None
