"""A version's figures, and a scorecard's table of points, as text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import typer

from cssvm.scoring import kind_of
from service.cli.common import figure, warn
from service.cli.models import headline_figures, served_approval_rate
from service.cli.output import show_table
from service.core.errors import NotFound
from service.core.formatting import format_money
from service.core.notices import Notice
from service.models.blockers import codes_of, unaccepted_blockers
from service.models.evidence import GradeFigures, PointsTable
from service.models.record import Recalibration
from service.models.schemas import Version
from service.models.versions import find_model
from service.platform.db.engine import Database
from service.training.descriptions import (
    LEADING_WARNINGS,
    REWEIGHTED,
    applicants_in_words,
    describe_evidence,
    describe_recalibration,
    limits_in_words,
    loan_ages_in_words,
    offers_in_words,
)

# These follow the headline figures.
FIGURES = ("auc", "ks", "brier", "bad_rate", "mean_probability_bad", "savings")
SERVED = ("approval_rate", "referral_rate", "mean_probability_bad")
NAME_WIDTH = 25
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
    """Print what a new version is, how it did on the test rows, and what to do next."""
    with database.read() as connection:
        model = find_model(connection, version.model)
        blockers = unaccepted_blockers(connection, model, version.version)
    is_live = model.active_version == version.version
    _show_fit(version, is_live)
    if version.recalibration:
        _show_recalibration(version.recalibration)
    warn(notice for notice in version.notices if notice.code in LEADING_WARNINGS)
    for text in applicants_in_words(dict(version)):
        typer.echo(text)
    _show_metrics(version)
    _show_rules(version)
    if "offers" in version.metrics:
        typer.echo(offers_in_words(version.metrics["offers"]))
    if version.evidence and "grades" in version.evidence:
        _show_grades(version.evidence["grades"])
    for tested in version.fairness or ():
        show_fairness(tested)
    warn(
        notice
        for notice in version.notices
        if notice not in blockers and notice.code not in LEADING_WARNINGS
    )
    _show_next_steps(version, is_live, blockers)


def _show_fit(version: Version, is_live: bool) -> None:
    chosen: dict[str, Any] = dict(version.parameters["chosen"])
    settings = ", ".join(f"{name} {value}" for name, value in chosen.items() if name != "shares")
    state = "live" if is_live else "not live"
    typer.echo(f"Version {version.version} of {version.model} is {state}: {settings}.")
    if kind_of(chosen["kernel"]).has_parts:
        parts = " + ".join(f"{share:g} * {name}" for name, share in chosen["shares"].items())
        typer.echo(f"Its score is a sum of SVMs: {parts}.")
    if version.derived_from:
        typer.echo(f"It is a revision of version {version.derived_from}, with the same fit.")
    if version.loan_ages:
        typer.echo(loan_ages_in_words(version.loan_ages, version.data))
    if version.convergence["solver"] == "low_rank":
        typer.echo("The fit is a low-rank approximation; --solver smo gives the exact one.")


def _show_recalibration(done: Recalibration) -> None:
    typer.echo(describe_recalibration(done))
    typer.echo(describe_evidence(done))
    before: Mapping[str, Any] = done["evidence"]["before"]
    after: Mapping[str, Any] = done["evidence"]["after"]
    rows = [[name, figure(before[name]), figure(after[name])] for name in before]
    show_table(["", f"before (version {done['before_version']})", "after"], rows)
    typer.echo(REWEIGHTED)


def _show_metrics(version: Version) -> None:
    metrics: dict[str, Any] = dict(version.metrics)
    typer.echo(
        f"On {metrics['rows']:,} {metrics['split']} applications that the measured fit never saw:"
    )
    refers = metrics.get("referral_rate") or "referral" in version.policy
    names = (*FIGURES, "referral_rate") if refers else FIGURES
    shown = headline_figures(metrics) | {name: figure(metrics.get(name)) for name in names}
    for name, text in shown.items():
        typer.echo(f"  {name:<{NAME_WIDTH}}{text}")
    if "baselines" in metrics:  # an older worker may have taken the job
        _show_money(metrics)
    if served_approval_rate(metrics) is not None:
        _show_served(metrics)
    if "limits" in metrics:
        _show_limits(metrics["limits"])
        typer.echo(limits_in_words(version.decision_rule, version.metrics))
        _show_rules_compared(metrics["limits"])


def _show_served(metrics: dict[str, Any]) -> None:
    served = metrics["served"]
    typer.echo(
        f"The model that serves was refitted with those rows, and decides {served['swapped']:.1%} "
        "of them otherwise:"
    )
    rows = [[name, figure(metrics[name]), figure(served[name])] for name in SERVED]
    show_table(["", "measured", "served"], rows)


def show_cutoffs(version: Version) -> None:
    """Print the table of cut-offs, and then the version's own figures."""
    table = (version.evidence or {}).get("cutoffs")
    if not table:
        raise NotFound(
            f"The release that measured version {version.version} recorded no table of cut-offs. "
            "A revision that changes a limit or a rule has one."
        )
    metrics = version.metrics
    typer.echo(
        f"On {metrics['rows']:,} {metrics['split']} applications that the measured fit never saw, "
        "approving those with probability_bad <= cutoff:"
    )
    rows = [
        [
            f"{row['cutoff']:g}",
            figure(row["approval_rate"]),
            figure(row["bad_rate"]),
            " to ".join(map(figure, row["bad_rate_interval"])),
            format_money(row["profit"]),
        ]
        for row in table
    ]
    own = headline_figures(metrics)
    rows.append(
        ["this version", own["approval_rate"], own["bad_rate_among_approved"], "", own["profit"]]
    )
    show_table(["cutoff", "approval_rate", "bad_rate", "95% interval", "profit"], rows)
    warn(notice for notice in version.notices if notice.code in LEADING_WARNINGS)


def _show_rules(version: Version) -> None:
    metrics: dict[str, Any] = dict(version.metrics)
    for rule in metrics.get("rules", ()):
        verb = "saved" if rule["saved"] >= 0 else "cost"
        typer.echo(
            f"The rule {rule['name']} caught {rule['caught']:,} test rows and changed "
            f"{rule['changed']:,} decisions. That {verb} {format_money(abs(rule['saved']))} "
            f"(standard error {format_money(rule['standard_error'])})."
        )
    if metrics.get("rules") and metrics["referral_rate"] and "referral" not in version.policy:
        typer.echo("A referral counts as a coin toss, unless you give --referral-accuracy.")


def _show_grades(grades: list[GradeFigures]) -> None:
    rows = [
        [
            grade["grade"],
            f"{grade['highest_probability_bad']:g}",
            f"{grade['rows']:,}",
            figure(grade["share"]),
            figure(grade["mean_probability_bad"]),
            figure(grade["bad_rate"]),
            figure(grade["p_value"]),
        ]
        for grade in grades
    ]
    show_table(["Grade", "up to", "rows", "share", "predicted", "observed", "p-value"], rows)


def _show_next_steps(version: Version, is_live: bool, blockers: list[Notice]) -> None:
    if kind_of(version.parameters["chosen"]["kernel"]).has_points:
        typer.echo(f"To read its table: cssvm models export {version.model} {version.version}")
    if "cutoffs" in (version.evidence or {}):
        typer.echo(f"To choose a cut-off: cssvm models cutoffs {version.model} {version.version}")
    activate = f"cssvm models activate {version.model} {version.version}"
    if blockers:
        warn(blockers, "Blocker")
        flags = "".join(f" --accept {code}" for code in codes_of(blockers))
        typer.echo(
            f"It is blocked. Make a version without that, or if you are sure: {activate}{flags}"
        )
    elif not is_live:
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
            typer.echo(f"  {name:<{NAME_WIDTH}}{format_money(amount + 0.0)}")
    for baseline in metrics["baselines"].values():
        typer.echo(baseline["verdict"])


def _show_limits(limits: dict[str, Any]) -> None:
    confidence = limits["confidence"]
    promise = f"guaranteed with confidence {confidence:g}" if confidence else "not guaranteed"
    for name, reached in limits["reached"].items():
        low, high = reached["interval"]
        kind = "lower limit" if name == "approval_rate" else "limit"
        typer.echo(
            f"The {kind} on {name} is {reached['limit']:g}, {promise}. The test rows gave "
            f"{figure(reached['rate'])} (95% interval {low:.3f} to {high:.3f})."
        )
    typer.echo(
        f"Limits changed {limits['overridden']:.1%} of their decisions, at a cost of "
        f"{format_money(limits['cost_of_limits'])} "
        f"(standard error {format_money(limits['standard_error'])})."
    )


def _show_rules_compared(limits: dict[str, Any]) -> None:
    """The rule that meets the limits, beside a plain cut-off and the rule without limits."""
    rules = {label: limits[key] for key, label in RULES.items() if limits[key]}
    rows = [[name, *(figure(rule[name]) for rule in rules.values())] for name in SHARES]
    for name in ("profit", "realised_profit"):
        if limits["with_limits"][name] is not None:
            rows.append([name, *(format_money(rule[name]) for rule in rules.values())])
    show_table(["", *rules], rows)


def show_points(table: PointsTable) -> None:
    """Print a scorecard, one table for each term."""
    typer.echo(f"Base points: {table['base_points']:.1f}")
    for term in table["terms"]:
        # A term has one feature, or a second one whose cells are the columns.
        labels, *second = ([cell["label"] for cell in cells] for cells in term["cells"])
        headings = second[0] if second else ["points"]
        points = np.reshape(term["points"], (len(labels), -1))
        if "with_pairs" in term:
            headings.append("with its pairs, on average")
            points = np.column_stack([points, term["with_pairs"]])
        rows = [
            [label, *(f"{value:z.1f}" for value in row)]
            for label, row in zip(labels, points, strict=True)
        ]
        typer.echo()
        show_table([" \\ ".join(term["features"]), *headings], rows, indent=1)
    described = [
        [name, feature["label"], feature["reason_code"]]
        for name, feature in table["features"].items()
    ]
    typer.echo()
    show_table(["feature", "label", "reason code"], described, indent=1, text_columns=range(3))
    if "derived" in table:
        typer.echo()
        formulas = table["derived"].items()
        show_table(["derived feature", "formula"], formulas, indent=1, text_columns=range(2))
    typer.echo(f"\n{table['note']}")


def show_fairness(tested: Mapping[str, Any]) -> None:
    """Print an entry of a record's `fairness`, or of monitoring's."""
    header = f"By {tested['feature']}", "rows", "approved", "impact ratio", "95% interval", ""
    show_table(header, map(_cells, tested["groups"]))
    if "sampled_from" in tested:
        typer.echo(f"The rows are a random sample of {tested['sampled_from']:,} decisions.")
    if "proxies" in tested:
        proxies = [f"{proxy['feature']} {proxy['strength']:.2f}" for proxy in tested["proxies"]]
        typer.echo(f"Proxies for {tested['feature']}, from 0 to 1: {', '.join(proxies) or 'none'}.")
    for alternative in tested.get("alternatives", ()):
        found = alternative.get("error") or (
            f"the lowest ratio is {figure(alternative['adverse_impact_ratio'])}, "
            f"and the profit changes by {format_money(alternative['profit_change'])}."
        )
        typer.echo(f"Without {alternative['without']}: {found}")


def _cells(group: Mapping[str, Any]) -> list[str]:
    return [
        group["group"],
        f"{group['rows']:,}",
        figure(group["approval_rate"]),
        figure(group["adverse_impact_ratio"]),
        " to ".join(map(figure, group["ratio_interval"] or ())),
        "under 0.8" if group["flagged"] else "",
    ]
