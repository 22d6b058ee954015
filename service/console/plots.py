"""The plots of the validation report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from service.console.drawing import BLUE, GREY, INK, ORANGE, as_money, as_shares, cached, svg

# Heights, in inches.
LOW = 2.1
USUAL = 2.9
TALL = 3.3
SQUARE = 4.3
TERM = "The points of the table above"
POINT: Any = {"marker": "D", "ms": 6, "color": INK, "linestyle": "", "zorder": 3, "clip_on": False}
CUTOFF: Any = {"color": GREY, "markersize": 3.5, "clip_on": False}


@cached
def savings(deciders: Sequence[dict[str, Any]]) -> Markup | None:
    # One constant decision can be so far behind that the rest would look alike.
    shown = [
        decider
        for decider in deciders
        if decider["savings"] is not None and not decider["is_constant"]
    ]

    def draw(axes: Axes) -> None:
        for place, decider in enumerate(shown):
            colour = GREY if "lead" in decider else BLUE
            axes.plot(decider["savings"], place, "o", color=colour, markersize=5)
            if decider["interval"]:
                axes.plot(decider["interval"], [place, place], color=colour, linewidth=2)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set_yticks(range(len(shown)), [decider["label"] for decider in shown])
        axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Savings")
        as_shares(axes.xaxis)

    return svg(draw, "Savings with intervals, as in the table", LOW) if shown else None


@cached
def default_curve(shares: Sequence[float]) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot(shares, color=BLUE)
        axes.set(xlim=(0, len(shares) - 1), ylim=(0, 1.02))
        axes.set(xlabel="The loan's age in months", ylabel="Defaults so far")
        axes.locator_params("x", integer=True)
        as_shares(axes.yaxis)

    return svg(draw, "The share of the defaults that come by each age", LOW)


def cutoffs(evidence: Mapping[str, Any], metrics: Mapping[str, Any]) -> Markup | None:
    """Profit and bad rate against approvals. An earlier release recorded only the profit."""
    curves = evidence.get("profit_curves")
    if not curves:
        return None
    table = evidence.get("cutoffs") or []
    profit = _profit(curves, table, metrics)
    return profit + _bad_rate(table, metrics) if table else profit


@cached
def _profit(
    curves: dict[str, Any], table: list[dict[str, Any]], metrics: Mapping[str, Any]
) -> Markup:
    def draw(axes: Axes) -> None:
        rates = curves["approval_rate"]
        axes.plot(rates, curves["by_risk"], "--", color=GREY, label="Cut-offs on risk")
        axes.plot(rates, curves["by_rule"], color=BLUE, label="In the version's order")
        if curves["realised"]:
            axes.plot(rates, curves["realised"], ":", color=ORANGE, label="Realised profit")
        axes.plot(_column(table, "approval_rate"), _column(table, "profit"), "o", **CUTOFF)
        axes.plot(metrics["approval_rate"], metrics["profit"], label="This version", **POINT)
        axes.set(xlim=(0, 1), xlabel="Approval rate", ylabel="Profit")
        as_shares(axes.xaxis)
        as_money(axes.yaxis)

    return svg(draw, "Profit against approval rate, with this version marked", TALL)


@cached
def _bad_rate(table: list[dict[str, Any]], metrics: Mapping[str, Any]) -> Markup:
    def draw(axes: Axes) -> None:
        rates = _column(table, "approval_rate")
        axes.plot(rates, _column(table, "bad_rate"), "o--", label="Cut-offs on risk", **CUTOFF)
        bad_rate = metrics["bad_rate_among_approved"]
        if bad_rate is not None:
            axes.plot(metrics["approval_rate"], bad_rate, label="This version", **POINT)
        axes.set(xlim=(0, 1), xlabel="Approval rate", ylabel="Bad rate of the approved")
        axes.set_ylim(bottom=0)
        as_shares(axes.xaxis, axes.yaxis)

    return svg(draw, "Bad rate against approval rate, with this version marked", TALL)


def _column(table: list[dict[str, Any]], name: str) -> list[float]:
    return [row[name] for row in table]


@cached
def roc(curve: dict[str, Any], metrics: dict[str, Any], limits: dict[str, Any]) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        axes.plot(
            curve["bad_approved"], curve["good_approved"], color=BLUE, label="Cut-offs on risk"
        )
        axes.plot(
            metrics["bad_approved"], 1 - metrics["good_declined"], label="This version", **POINT
        )
        if limit := limits.get("bad_approved"):
            axes.axvline(limit, color=ORANGE, linestyle="--", label="Limit: bad approved")
        if limit := limits.get("good_declined"):
            axes.axhline(1 - limit, color=ORANGE, linestyle="-.", label="Limit: good declined")
        axes.set(xlim=(0, 1), xlabel="Bad applicants approved")
        axes.set(ylim=(0, 1), ylabel="Good applicants not declined")
        as_shares(axes.xaxis, axes.yaxis)

    return svg(draw, "The ROC curve, with this version and any limits marked", SQUARE)


@cached
def calibration(reliability: dict[str, Any], is_reweighted: bool) -> Markup:
    outcomes = "Reweighted" if is_reweighted else "Observed"
    series = (("all", "o-", BLUE, "All test rows"), ("largest_tenth", "s", ORANGE, "Largest loans"))

    def draw(axes: Axes) -> None:
        top = 0.01
        for name, style, colour, label in series:
            deciles = reliability[name]["deciles"]
            pairs = np.array([(decile["predicted"], decile["observed"]) for decile in deciles])
            axes.plot(*pairs.T, style, color=colour, markersize=4, label=label, clip_on=False)
            top = min(1, max(top, 1.05 * pairs.max()))
        axes.plot([0, top], [0, top], ":", color=GREY)
        axes.set(xlim=(0, top), xlabel="Predicted default rate")
        axes.set(ylim=(0, top), ylabel=f"{outcomes} default rate")
        as_shares(axes.xaxis, axes.yaxis)

    return svg(draw, f"{outcomes} against predicted default rates, by tenths", SQUARE)


@cached
def costs(deciles: list[dict[str, float]]) -> Markup:
    expected, realised, errors = (
        np.array([decile[name] for decile in deciles])
        for name in ("expected_cost", "realised_cost", "standard_error")
    )

    def draw(axes: Axes) -> None:
        places = np.arange(1, len(deciles) + 1)
        cost_bars(axes, places, expected, realised)
        axes.errorbar(places - 0.2, expected, 2 * errors, fmt="none", color=INK, linewidth=1)
        axes.set(xticks=places, xlabel="Tenths of the test rows, by expected cost")

    return svg(draw, "Expected and realised cost, by tenths of the test rows", USUAL)


def cost_bars(axes: Axes, places: np.ndarray, expected: np.ndarray, realised: np.ndarray) -> None:
    axes.bar(places - 0.2, expected, 0.38, color="#b9c2cb", label="Expected")
    axes.bar(places + 0.2, realised, 0.38, color=BLUE, label="Realised")
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.grid(axis="x", visible=False)
    axes.set_ylabel("Cost (a gain is below 0)")
    as_money(axes.yaxis)


def term_plots(table: Any) -> list[Markup]:
    """A plot for each term of a scorecard. Those of one feature share a scale."""
    singles = [term for term in table["terms"] if len(term["features"]) == 1]
    points = [0]
    for term in singles:
        points += [*term["points"], *term.get("with_pairs", ())]
    scale = (min(points) - 3, max(points) + 3)
    return [_single(term, scale) if term in singles else _pair(term) for term in table["terms"]]


@cached
def _single(term: Any, scale: tuple[float, float]) -> Markup:
    """A number's points against its value. Levels go by the table's numbered rows."""
    knots = [cell["knot"] for cell in term["cells"][0] if "knot" in cell]
    is_line = len(knots) > 1
    places = knots if is_line else [f"#{row}" for row in range(1, len(term["points"]) + 1)]

    def draw(axes: Axes) -> None:
        points = term["points"][: len(places)]
        if is_line:
            axes.plot(places, points, "o-", color=BLUE, markersize=3)
            axes.locator_params(nbins=4)
        else:
            axes.bar(places, points, color=BLUE)
            axes.set_xticks(places[:: 1 + len(places) // 10])
        if totals := term.get("with_pairs"):
            style = "x--" if is_line else "x"
            axes.plot(places, totals[: len(places)], style, color=ORANGE, label="With pairs")
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.set(ylim=scale, ylabel="Points")

    # Below the axis go any multiplier, such as 1e6, and the legend.
    bottom = 0.32 if term.get("with_pairs") else 0.2
    margins = {"left": 0.16, "right": 0.93, "top": 0.96, "bottom": bottom}
    return svg(draw, TERM, LOW, margins=margins)


@cached
def _pair(term: Any) -> Markup:
    points = np.array(term["points"])

    def draw(axes: Axes) -> None:
        reach = np.abs(points).max()
        cells = axes.imshow(points, cmap="PuOr", vmin=-reach, vmax=reach, aspect="auto")
        axes.figure.colorbar(cells, label="Points")
        for axis, size in zip((axes.yaxis, axes.xaxis), points.shape, strict=True):
            axis.set_ticks(range(size), [f"#{place + 1}" for place in range(size)])
        axes.grid(visible=False)

    return svg(draw, TERM, LOW)
