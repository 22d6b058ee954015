"""A request for a revision."""

from typing import Any

from pydantic import Field, StrictBool

from service.core.application import ShortText
from service.core.fields import Name, Strict
from service.core.policy import Policy
from service.training.schemas import CostFormulas, ReasonCode

REVISABLE = ("policy", "cost_formula", "labels", "reason_codes")


class RevisionRequest(Strict):
    """Each part that is given replaces the old one whole, and null removes it."""

    policy: Policy | None = None
    cost_formula: CostFormulas | None = None
    labels: dict[ShortText, ShortText] | None = None
    reason_codes: dict[ShortText, ReasonCode] | None = None
    dataset: Name | None = Field(None, description="Later loans, on which to test a guarantee.")
    activate: StrictBool = False

    def changes(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in REVISABLE if name in self.model_fields_set}
        return given | ({"policy": self.policy or Policy()} if "policy" in given else {})
