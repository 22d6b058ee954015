"""Drawing one plot as SVG that goes inside a page. Users' text never enters a plot."""

import io
import pickle
import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

BLUE = "#1f5a96"
ORANGE = "#b3540a"
GREY = "#78828c"
INK = "#1c2530"
STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1,
    "lines.markersize": 4,
    "text.color": INK,
}
# In inches. Every plot is as wide as a phone's screen, so that its text can be read there.
WIDTH = 4.7
# A plot takes about 15 kB.
MAX_CACHED = 1000
# Matplotlib's settings and fonts are shared by all threads.
_lock = threading.Lock()

Arguments = ParamSpec("Arguments")
Plot = TypeVar("Plot", bound=Markup | None)


def cached(plot: Callable[Arguments, Plot]) -> Callable[Arguments, Plot]:
    """For a plot that depends only on its arguments. They are the key, so it is never stale."""

    @wraps(plot)
    def look_up(*arguments: Arguments.args, **options: Arguments.kwargs) -> Plot:
        # Pickled, since lists and dicts cannot be hashed.
        return _drawn(plot, pickle.dumps((arguments, options)))

    return look_up


@lru_cache(MAX_CACHED)
def _drawn(plot: Callable[..., Any], pickled: bytes) -> Any:
    arguments, options = pickle.loads(pickled)
    return plot(*arguments, **options)


def svg(
    draw: Callable[[Axes], None],
    description: str,
    height: float,
    margins: dict[str, float] | None = None,
) -> Markup:
    """`description` is read out in place of the picture. `height` is in inches.

    Without `margins` they are fitted to the labels, which takes as long again.
    """
    file = io.StringIO()
    with _lock, matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH, height), layout=None if margins else "constrained")
        axes = figure.subplots(gridspec_kw=margins)
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside lower center", ncols=2)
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
