"""What a revision is asked to change, and whether that can be done."""

from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError
from sqlalchemy import Connection

from cssvm.scoring import kind_of
from service.core.errors import Fault, InvalidInput, invalid, validation_faults
from service.core.grades import RISK_GRADE
from service.core.notices import notice
from service.core.overlay import Overlay
from service.models.schemas import Version
from service.models.upgrade import FIRST_SAFE_FORMAT, upgrade_parameters
from service.models.versions import get_version, retired_error
from service.training.revisions.schemas import REVISABLE, Recalibrate, RevisionRequest
from service.training.schemas import TrainingOptions
from service.training.version_settings import have_same_options

# These change no decision. Any other option is assumed to, so that the revision is measured anew.
WORDING_ONLY = {"labels", "reason_codes"}
NEEDS_LATER_LOANS = (
    "is required, since a guarantee needs rows that neither the fit nor an earlier guarantee has "
    "used. Name a data set of later loans, or leave the confidence out"
)


@dataclass(frozen=True)
class Plan:
    parent: Version
    # The version whose training fitted the model.
    root: Version
    options: TrainingOptions
    # The later loans for a guarantee.
    dataset: str | None
    recalibrate: Recalibrate | None

    @classmethod
    def of(cls, connection: Connection, name: str, number: int, request: RevisionRequest) -> Self:
        parent = get_version(connection, name, number)
        root = get_version(connection, name, parent.fitted_in) if parent.fitted_in else parent
        if not (request.changes() or request.dataset or request.recalibrate):
            raise InvalidInput(notice("nothing_to_revise"))
        try:
            # Whether the model was refitted is settled, and the record's metrics say so.
            asked = {"refit": False, "activate": request.activate, **request.changes()}
            options = TrainingOptions(**(parent.options | asked))
        except ValidationError as error:
            raise invalid(validation_faults(error.errors())) from None
        plan = cls(parent, root, options, request.dataset, request.recalibrate)
        plan._check()
        return plan

    @property
    def fit_options(self) -> TrainingOptions:
        return TrainingOptions(**self.root.options)

    @property
    def decides_alike(self) -> bool:
        """Whether no decision changes, so that the rule and the metrics stand."""
        before = TrainingOptions(**self.parent.options)
        # Grades that no rule reads only label the decisions. Their figures join the evidence.
        if self.parent.evidence and not (_reads_grades(before) or _reads_grades(self.options)):
            before.policy.grades = self.options.policy.grades
        compared = RevisionRequest.model_fields.keys() & TrainingOptions.model_fields.keys()
        compared -= {*WORDING_ONLY, "activate"}
        is_same = all(getattr(before, name) == getattr(self.options, name) for name in compared)
        return is_same and not (self.dataset or self.recalibrate)

    @property
    def is_copy(self) -> bool:
        """Whether the revision would only repeat its parent."""
        if self.dataset or self.recalibrate:
            return False
        # Even with the same options, it adopts today's safeguards and leaves erased loans out.
        if self.parent.artefact_format < FIRST_SAFE_FORMAT or self.parent.erased_rows:
            return False
        before = TrainingOptions(**self.parent.options)
        revised = {name: getattr(self.options, name) for name in REVISABLE}
        return have_same_options(before, before.model_copy(update=revised))

    @property
    def inherited_shift(self) -> float | None:
        """Of the parent's log odds against the root's. None if it was never recalibrated."""
        return self.parent.recalibration["shift"] if self.parent.recalibration else None

    @property
    def is_recalibrated(self) -> bool:
        return bool(self.recalibrate or self.parent.recalibration)

    @property
    def recalibration_dataset(self) -> tuple[str, int | None] | None:
        """The data set that sets the level, if one does. A new one has no snapshot yet."""
        if self.recalibrate:
            return (self.recalibrate.dataset, None) if self.recalibrate.dataset else None
        kept = self.parent.recalibration or {}
        return (kept["dataset"], kept["snapshot"]) if "dataset" in kept else None

    @property
    def changes_grades(self) -> bool:
        return self.parent.policy.get("grades") != self.options.policy.grades

    def _check(self) -> None:
        if self.parent.retired:
            raise retired_error(self.parent.model, self.parent.version)
        policy = self.options.policy
        if policy.guaranteed and not (self.dataset or self.decides_alike):
            raise invalid([Fault(None, "dataset", NEEDS_LATER_LOANS)])
        if self.dataset and not policy.guaranteed:
            raise invalid([Fault(None, "dataset", notice("conflicting_options.dataset"))])
        if self.dataset and self.recalibrate and self.dataset == self.recalibrate.dataset:
            raise invalid([Fault(None, "dataset", notice("cannot_recalibrate.guarantee"))])
        if policy.rule == "svm_sign" and self.is_recalibrated:
            raise InvalidInput(notice("cannot_recalibrate.svm_sign"))
        fitted_for_sign = self.root.policy["rule"] == "svm_sign"
        if policy.rule == "svm_sign" and not (fitted_for_sign or self._sign_follows_the_money()):
            raise InvalidInput(
                "This model's score was not fitted so that its sign follows the money. "
                "For the rule svm_sign, train a new version."
            )

    def _sign_follows_the_money(self) -> bool:
        parameters = upgrade_parameters(self.root.parameters)
        kind = kind_of(parameters["chosen"]["kernel"])
        return parameters["costs"] == "exact" and not kind.has_points


def _reads_grades(options: TrainingOptions) -> bool:
    conditions = Overlay.of(options.policy, {}, options.meanings).conditions
    return any(RISK_GRADE in condition.read_figures for condition in conditions)
