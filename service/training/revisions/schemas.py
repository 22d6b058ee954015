"""A request for a revision."""

from typing import Annotated, Any

from pydantic import Field, StrictBool

from service.core.fields import Name, Strict
from service.core.options import NOT_IN_FORM, Shown
from service.core.policy import Policy
from service.training.schemas import (
    CostFormulaOption,
    LabelsOption,
    ReasonCodesOption,
)


class RevisionRequest(Strict):
    """Each part that is given replaces the old one whole, and null removes it."""

    policy: Annotated[Policy | None, Shown(section="policy")] = None
    cost_formula: CostFormulaOption = None
    labels: LabelsOption = None
    reason_codes: ReasonCodesOption = None
    dataset: Annotated[Name | None, Shown(label="Data set", section="guarantee")] = Field(
        None, description="Later loans, on which to test a guarantee."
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
    name for name in RevisionRequest.model_fields if name not in ("dataset", "activate")
)
