"""A version's figures as text."""

from typing import Any

import typer

from service.cli.common import figure, warn
from service.cli.fairness import show_fairness
from service.core.formatting import format_money
from service.models.blockers import codes_of, unaccepted_blockers
from service.models.schemas import Version
from service.models.versions import find_model
from service.platform.db.engine import Database

FIGURES = (
    "savings",
    "auc",
    "gini",
    "ks",
    "brier",
    "approval_rate",
    "bad_rate",
    "mean_probability_bad",
)
RULES = {
    "with_limits": "with limits",
    "probability_cutoff": "plain cut-off",
    "without_limits": "no limits",
}
SHARES = (
    "approval_rate",
    "referral_rate",
    "bad_approved",
    "good_declined",
    "bad_rate_among_approved",
    "share_of_losses_approved",
)


def show_version(database: Database, version: Version) -> None:
    with database.read() as connection:
        model = find_model(connection, version.model)
        blockers = unaccepted_blockers(connection, model, version.version)
    live = model.active_version == version.version
    metrics: dict[str, Any] = dict(version.metrics)
    settings: dict[str, Any] = dict(version.parameters["chosen"])
    shares = settings.pop("shares", {})
    chosen = ", ".join(f"{name} {value}" for name, value in settings.items())
    state = "live" if live else "not live"
    typer.echo(f"Version {version.version} of {version.model} is {state}: {chosen}.")
    if shares:
        parts = " + ".join(f"{share:g} * {name}" for name, share in shares.items())
        typer.echo(f"Its score is a sum of SVMs: {parts}.")
    if version.derived_from:
        typer.echo(f"It is a revision of version {version.derived_from}, with the same fit.")
    if version.convergence["solver"] == "low_rank":
        typer.echo("The fit is a low-rank approximation; --solver smo gives the exact one.")
    typer.echo(
        f"On {metrics['rows']:,} {metrics['split']} applications that the measured fit never saw:"
    )
    refers = metrics.get("referral_rate") or "referral" in version.policy
    for name in (*FIGURES, "referral_rate") if refers else FIGURES:
        typer.echo(f"  {name:<22}{figure(metrics.get(name))}")
    if "baselines" in metrics:  # an older worker may have taken the job
        _show_money(metrics)
    if "limits" in metrics:
        _show_limits(metrics["limits"])
    for rule in metrics.get("rules", ()):
        typer.echo(
            f"The rule {rule['name']} caught {rule['caught']:,} test rows and changed "
            f"{rule['changed']:,} decisions. That {'saved' if rule['saved'] >= 0 else 'cost'} "
            f"{format_money(abs(rule['saved']))} (standard error "
            f"{format_money(rule['standard_error'])})."
        )
    if metrics.get("rules") and metrics["referral_rate"] and "referral" not in version.policy:
        typer.echo("A referral counts as a coin toss, unless you give --referral-accuracy.")
    for tested in version.fairness or ():
        show_fairness(tested)
    warn(each for each in version.notices if each not in blockers)
    if version.monotone is not None:
        typer.echo(f"To read its table: cssvm models export {version.model} {version.version}")
    activate = f"cssvm models activate {version.model} {version.version}"
    if blockers:
        warn(blockers, "Blocker")
        flags = "".join(f" --accept {code}" for code in codes_of(blockers))
        typer.echo(
            f"It is blocked. Make a version without that, or if you are sure: {activate}{flags}"
        )
    elif not live:
        typer.echo(f"To make it live: {activate}")


def _show_money(metrics: dict[str, Any]) -> None:
    promised = metrics["reliability"]["all"]
    amounts = {
        "cost of mistakes": metrics["cost"],
        "expected net gain": -promised["expected_cost"],
        "net gain": -promised["realised_cost"],
        "realised profit": metrics["realised_profit"],
    }
    for name, amount in amounts.items():
        if amount is not None:
            typer.echo(f"  {name:<22}{format_money(amount + 0.0)}")
    for baseline in metrics["baselines"].values():
        typer.echo(baseline["verdict"])


def _show_limits(limits: dict[str, Any]) -> None:
    confidence = limits["confidence"]
    promise = f"guaranteed with confidence {confidence:g}" if confidence else "not guaranteed"
    for name, each in limits["reached"].items():
        low, high = each["interval"]
        typer.echo(
            f"The limit on {name} is {each['limit']:g}, {promise}. The test rows gave "
            f"{figure(each['rate'])} (95% interval {low:.3f} to {high:.3f})."
        )
    typer.echo(
        f"Limits changed {limits['overridden']:.1%} of their decisions, at a cost of "
        f"{format_money(limits['cost_of_limits'])} "
        f"(standard error {format_money(limits['standard_error'])})."
    )
    rules = {label: limits[key] for key, label in RULES.items() if limits[key]}
    lines = {"": list(rules)}
    lines |= {name: [figure(each[name]) for each in rules.values()] for name in SHARES}
    for name in ("profit", "realised_profit"):
        if limits["with_limits"][name] is not None:
            lines[name] = [format_money(each[name]) for each in rules.values()]
    for name, cells in lines.items():
        typer.echo(f"  {name:<24}" + "".join(f"{cell:>16}" for cell in cells))
