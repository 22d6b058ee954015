"""The type of a record's `fairness`. As in `record`, keys may be added to but never renamed."""

from typing import NotRequired

from typing_extensions import TypedDict

from service.models.evidence import GroupFigures


class Impact(TypedDict):
    """A group's approval rate over the most approved group's. Null if nobody is approved."""

    adverse_impact_ratio: float | None
    ratio_interval: list[float] | None
    flagged: bool


class ProtectedGroup(GroupFigures, Impact):
    pass


class Proxy(TypedDict):
    """`strength` is Cramér's V: 0 if it tells nothing of the group, and 1 if it tells all."""

    feature: str
    strength: float
    in_model: bool


class Alternative(TypedDict):
    """The same training without a proxy, on the same test rows. The ratio is the lowest group's."""

    without: str
    adverse_impact_ratio: NotRequired[float | None]
    ratio_change: NotRequired[float | None]
    profit: NotRequired[float]
    profit_change: NotRequired[float]
    profit_change_interval: NotRequired[list[float]]
    # Instead of the figures, why it could not be trained.
    error: NotRequired[str]


class Fairness(TypedDict):
    """How the decisions on the test rows fell on the groups of one protected feature."""

    feature: str
    groups: list[ProtectedGroup]
    proxies: list[Proxy]
    alternatives: NotRequired[list[Alternative]]
