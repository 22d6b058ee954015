"""A request for a back-test, and its result."""

from typing import Self

from pydantic import BaseModel, Field, field_validator, model_validator

from service.core.application import ShortText
from service.core.fields import Name, Strict, Time, VersionNumber
from service.core.notices import Notices
from service.decisions.schemas import Action

MAX_GROUPS = 20

Swaps = dict[Action, dict[Action, int]]


class BacktestRequest(Strict):
    versions: list[VersionNumber] = Field(min_length=2, max_length=2, examples=[[1, 2]])
    dataset: Name | None = Field(None, description="Left out, the model's stored decisions.")
    since: Time | None = Field(None, description="For stored decisions. UTC unless it says.")
    before: Time | None = None
    groups: list[ShortText] | None = Field(
        None,
        max_length=MAX_GROUPS,
        description="Features to give figures by. By default, the versions'.",
    )
    amount: ShortText | None = Field(
        None, description="The feature that holds the loan's amount. By default, `amount`."
    )

    @field_validator("versions", mode="before")
    @classmethod
    def _are_two(cls, versions: object) -> object:
        if isinstance(versions, list) and len(versions) != 2:
            raise ValueError("must be two versions, such as [1, 2]")
        return versions

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.dataset and (self.since or self.before):
            raise ValueError("since and before choose among stored decisions; leave dataset out")
        return self


class VersionFigures(BaseModel):
    """Money is at the costs before `adjust`, and against declining everybody."""

    version: int
    approval_rate: float
    referral_rate: float
    expected_profit: float | None = Field(description="Of all rows, by its own probabilities.")
    profit: float | None = Field(description="By the outcomes seen, at the assumed costs.")
    realised_profit: float | None = Field(description="Of the rows that have one.")
    defaulted_so_far: float | None = Field(None, description="Of its approvals that were loans.")
    bad_rate_among_approved: float | None
    in_training: int = Field(description="The rows that its training had.")


class Swap(BaseModel):
    """The applications for which the first version takes one action, and the second another."""

    first: Action
    second: Action
    rows: int
    amount: float | None
    with_amount: int | None = Field(None, description="Those whose amount is known and not 0.")
    gain: float | None = Field(description="What they would earn if all were good.")
    loss: float | None = Field(description="What they would lose if all were bad.")
    with_outcome: int
    defaulted_so_far: float | None = Field(None, description="Of the loans, open or ended.")
    bad_rate: float | None
    with_realised_profit: int | None = None
    realised_profit: float | None = Field(None, description="What those loans really earned.")


class Change(BaseModel):
    """The second version's money less the first's."""

    money: float
    interval: tuple[float, float] = Field(description="At 95%, for chance in who applied.")


class Figures(BaseModel):
    rows: int
    with_outcome: int
    with_realised_profit: int | None = Field(None, description="Null from an earlier release.")
    swaps: Swaps = Field(description="Counts by the first version's action, then the second's.")
    versions: list[VersionFigures]
    swap_set: list[Swap]
    expected_profit_change: Change | None
    profit_change: Change | None = Field(description="At the assumed costs.")
    realised_profit_change: Change | None = None
    rows_behind: dict[str, list[int]] = Field(
        {},
        description="For each kind of profit: how many loans the first version's sum tells of, "
        "then the second's, then the change. They decide which sums are withheld.",
    )


class BacktestGroup(Figures):
    feature: str
    group: str


class BacktestResult(Figures):
    """A sum of money is null where it is withheld, as the notice `sums_withheld` then says.

    Bad rates and profits by outcomes are null where open loans would bias them.
    """

    horizon_months: int | None = Field(None, description="A later default does not count.")
    skipped: int = Field(description="Rows that one of the versions would refuse.")
    groups: list[BacktestGroup]
    notes: list[str]
    notices: Notices = Field([], description="One for each note.")
