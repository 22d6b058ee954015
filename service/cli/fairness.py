"""Rates by protected group as text."""

from collections.abc import Mapping
from typing import Any

import typer

from service.cli.output import figure, show_table
from service.core.formatting import format_money


def show_fairness(tested: Mapping[str, Any]) -> None:
    """Print an entry of a record's `fairness`, or of monitoring's."""
    header = f"By {tested['feature']}", "rows", "approved", "impact ratio", "95% interval", ""
    show_table(header, map(_cells, tested["groups"]))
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
