"""A request for a revision."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from service.core.fields import Name, Strict
from service.core.notices import notice
from service.core.options import NOT_IN_FORM, Shown, option
from service.core.policy import LIMIT_PERCENT, Policy, Share
from service.training.schemas import (
    CostFormulaOption,
    LabelsOption,
    ReasonCodesOption,
)


class Recalibrate(Strict):
    """What sets the new level of the probabilities. Give exactly one."""

    dataset: Annotated[
        Name | None,
        Shown(
            flag="--recalibrate-dataset",
            label="On a data set",
            input_name="recalibrate-dataset",
        ),
    ] = option(None, "Recalibrate on this data set of later loans. They may still be open.")
    outcomes: Annotated[
        StrictBool,
        Shown(
            flag="--recalibrate-outcomes",
            label="On the model's own loans",
            input_name="recalibrate-outcomes",
            hint="By the outcomes that were reported",
            choices={"": "No", "true": "Yes"},
        ),
    ] = option(False, "Recalibrate on the model's own loans, by their reported outcomes.")
    bad_rate: Annotated[
        Share | None,
        Shown(
            flag="--recalibrate-bad-rate",
            label="To a long-run bad rate",
            input_name="recalibrate-bad-rate",
            hint="It becomes the mean probability of the training rows",
            percent=LIMIT_PERCENT,
        ),
    ] = option(None, "Recalibrate so that the training rows have this mean probability of default.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.dataset, self.outcomes, self.bad_rate))) != 1:
            raise ValueError(notice("conflicting_options.recalibrate"))
        return self


class RevisionRequest(Strict):
    """Each part that is given replaces the old one whole, and null removes it."""

    policy: Annotated[Policy | None, Shown(section="policy")] = None
    cost_formula: CostFormulaOption = None
    labels: LabelsOption = None
    reason_codes: ReasonCodesOption = None
    dataset: Annotated[Name | None, Shown(label="Data set", section="guarantee")] = Field(
        None, description="Later loans, on which to test a guarantee."
    )
    recalibrate: Annotated[Recalibrate | None, Shown(section="recalibrate")] = option(
        None, "Move the probabilities to a new level of risk. Applicants keep their order."
    )
    activate: Annotated[StrictBool, NOT_IN_FORM] = Field(
        False, description="Make the revision live."
    )

    def changes(self) -> dict[str, Any]:
        """The training options that the request replaces, with their new values."""
        given = {name: getattr(self, name) for name in REVISABLE if name in self.model_fields_set}
        if "policy" in given:
            given["policy"] = self.policy or Policy()
        return given


# The training options that a revision may replace.
REVISABLE = tuple(
    name
    for name in RevisionRequest.model_fields
    if name not in ("dataset", "recalibrate", "activate")
)
