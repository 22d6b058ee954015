"""The plot of the vintages' defaults by age."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from service.console.drawing import BLUE, GREY, INK, ORANGE, as_shares, cached, svg
from service.portfolio.monitoring.schemas import VintageCurve

HEIGHT = 3.4
# From the latest curve back. The markers tell them apart without colour.
COLOURS = (ORANGE, BLUE, "#2b7a4b", "#7b4b9e", INK, GREY)
MARKERS = "osD^vx"


@cached
def vintage_plot(curves: Sequence[VintageCurve]) -> Markup | None:
    """None until some loans are a month old."""
    aged = [curve for curve in curves if len(curve.default_rates) > 1]
    if not aged:
        return None
    description = "The share of loans that had defaulted by each age, against the expected share"
    return svg(lambda axes: draw_vintages(axes, aged), description, HEIGHT)


def draw_vintages(axes: Axes, curves: Sequence[VintageCurve]) -> None:
    for place, curve in enumerate(curves, 1):
        colour = COLOURS[len(curves) - place]
        marker = MARKERS[len(curves) - place]
        axes.plot(curve.default_rates, color=colour, marker=marker, ms=2.5, label=_label(curve))
        axes.plot(curve.expected_rates, color=colour, linestyle="--", linewidth=1)
    axes.plot([], color=GREY, linestyle="--", linewidth=1, label="Expected of each")
    axes.set(xlim=(0, None), ylim=(0, None), xlabel="Age in months", ylabel="Defaulted so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6, 10]))
    as_shares(axes.yaxis)


def _label(curve: VintageCurve) -> str:
    if curve.first_month == curve.last_month:
        return curve.first_month
    return f"{curve.first_month} to {curve.last_month}"
