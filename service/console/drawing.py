"""Drawing one plot as SVG that goes inside a page. Users' text never enters a plot."""

import io
import threading
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

BLUE = "#1f5a96"
ORANGE = "#b3540a"
GREY = "#78828c"
INK = "#1c2530"
STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "text.color": INK,
}
# Matplotlib's settings and fonts are shared by all threads.
_lock = threading.Lock()


def svg(
    draw: Callable[..., None], description: str, size: tuple[float, float], panels: int = 1
) -> Markup:
    """`draw` gets the axes of each panel, from the left.

    `description` is read out in place of the picture. `size` is in inches.
    """
    file = io.StringIO()
    with _lock, matplotlib.rc_context(STYLE):
        figure = Figure(size, layout="constrained")
        draw(*figure.subplots(1, panels, squeeze=False)[0])
        if figure.axes[0].get_legend_handles_labels()[0]:
            figure.legend(loc="outside lower center", ncols=2 if size[0] < 6 else 4)
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    _, _, rest = file.getvalue().partition("<svg ")
    opening = Markup('<svg class="plot" role="img" aria-label="{}" ').format(description)
    return opening + Markup(rest)


def as_shares(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%".replace("-", "\u2212"))


def as_money(axis: Any) -> None:
    """Short, as in 2.5M. Small amounts stay plain, since m would be read as million."""
    short = EngFormatter(sep="")
    axis.set_major_formatter(
        lambda value, _: short(value).replace("G", "bn") if abs(value) >= 1000 else f"{value:.4g}"
    )
