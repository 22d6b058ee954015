"""Warnings for costs that are unlike those with which a version's limits were set."""

from numpy.typing import NDArray

from cssvm import reduce_costs
from service.decisions.schemas import CostSource
from service.models.artefacts import Artefact

# This far outside the range of training is no longer an ordinary large or small loan.
FACTOR = 2
OTHER_KIND = {
    "stated": "These costs are estimated, but the limits were set with each gain and loss known",
    "estimated": "These costs were sent, but the limits were set with estimated ones",
}
OTHER_SIZE = "These costs are far outside the range that the limits were set with"


def cost_warnings(artefact: Artefact, costs: NDArray, sources: list[CostSource]) -> list[list[str]]:
    """A list of at most one warning for each application."""
    kind, seen = artefact.limit_costs, artefact.scorer.cost_model
    if not kind:
        return [[] for _ in sources]
    stakes = reduce_costs(costs)
    outside = (stakes > FACTOR * seen.highest).any(axis=1)
    outside |= FACTOR * stakes.sum(axis=1) < seen.lowest.sum()

    def warnings(source: CostSource, is_outside: bool) -> list[str]:
        other_kind = (source == "estimated") != (kind == "estimated")
        cause = OTHER_KIND[kind] if other_kind else OTHER_SIZE
        unlike = other_kind or is_outside
        return [f"{cause}, so the limits may not hold for such applications."] if unlike else []

    return list(map(warnings, sources, outside))
