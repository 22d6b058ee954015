"""The options that a request takes from an earlier version with `like`, and those that it drops."""

from typing import Any

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection

from service.domain.errors import invalid, validation_faults
from service.domain.policy import LIMIT_NAMES, Policy
from service.models.versions import get_version
from service.training.schemas import TrainingOptions, TrainingRequest

SAFEGUARDS = ("labels", "cost_formula", "weight_feature")
OF_POLICY = ("referral", "adjust")
BY_FEATURE = ("monotone", "special_values", "reason_codes")


def options_and_dataset(
    connection: Connection, request: TrainingRequest
) -> tuple[TrainingOptions, str | None]:
    """The data set is None for inline applications."""
    given = {
        name: value
        for name, value in _given(request).items()
        if name in TrainingOptions.model_fields
    }
    if request.like is None:
        return TrainingOptions(**given), request.dataset
    version = get_version(connection, request.model, request.like)
    # Going live is asked for each time.
    earlier: dict[str, Any] = version.options | {"activate": None}
    if earlier.get("refit") != Policy(**earlier["policy"]).guaranteed:
        earlier["refit"] = None  # it was the default, which another policy may change
    if request.svm.kernel and request.svm.kernel != version.parameters["chosen"]["kernel"]:
        earlier |= {"svm": {}, "monotone": None}
    parts = {name: earlier[name] | _given(getattr(request, name)) for name in ("svm", "policy")}
    try:
        options = TrainingOptions(**(earlier | given | parts))
    except ValidationError as error:
        raise invalid(validation_faults(error.errors())) from None
    return options, None if request.applications else request.dataset or version.data["dataset"]


def dropped_safeguards(before: dict[str, Any], options: TrainingOptions) -> str:
    """Lists what an earlier version's options have, and these lack."""
    return ", ".join(sorted(_safeguards(before) - _safeguards(options.model_dump())))


def _safeguards(options: dict[str, Any]) -> set[str]:
    policy = options["policy"]
    named = {name: options.get(name) for name in SAFEGUARDS}
    named |= {f"policy.{name}": policy.get(name) for name in OF_POLICY}
    limits = policy.get("limits") or {}
    named |= {f"policy.limits.{name}": limits.get(name) for name in LIMIT_NAMES}
    protected = options.get("protected") or []
    named["a guarantee"] = limits.get("confidence")
    return {
        *(name for name, value in named.items() if value),
        *(f"the exclusion of {name!r}" for name in (*options["exclude"], *protected)),
        *(f"the protection of {name!r}" for name in protected),
        *(f"the rule {rule['name']!r}" for rule in policy.get("rules") or ()),
        *(f"{option} for {name!r}" for option in BY_FEATURE for name in options.get(option) or ()),
    }


def _given(options: BaseModel) -> dict[str, Any]:
    return {name: getattr(options, name) for name in options.model_fields_set}
