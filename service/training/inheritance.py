"""The options that a request takes from an earlier version with `like`."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection

from service.core.errors import InvalidInput, invalid, validation_faults
from service.core.notices import notice
from service.core.policy import Policy
from service.models.exports.table import bins_by_feature
from service.models.schemas import Version
from service.models.versions import get_version
from service.training.data import hidden_features
from service.training.levels import Bins
from service.training.schemas import TrainingOptions, TrainingRequest

# What a job stores beside its options.
ORIGIN_KEYS = ("like", "edit_of", "bins_from_data")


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
        return TrainingOptions(**given | _merged_bins({}, request)), request.dataset
    version = get_version(connection, request.model, request.like)
    earlier = _options_to_inherit(version, request)
    given |= _merged_bins(earlier, request)
    # A group of options, such as `svm`, is inherited option by option.
    groups = {
        name: earlier.get(name, {}) | _given(getattr(request, name))
        for name, field in TrainingOptions.model_fields.items()
        if isinstance(field.default, BaseModel)
    }
    try:
        options = TrainingOptions(**(earlier | given | groups))
    except ValidationError as error:
        raise invalid(validation_faults(error.errors())) from None
    if request.applications:
        return options, None
    return options, request.dataset or version.data["dataset"]


def _merged_bins(earlier: Mapping[str, Any], request: TrainingRequest) -> dict[str, Any]:
    """Bins are inherited feature by feature, so that one edit does not undo another."""
    if request.bins is None:
        return {}
    merged = (earlier.get("bins") or {}) | request.bins
    bins = {name: own for name, own in merged.items() if own is not None}
    return {"bins": bins or None}


def earlier_bins(connection: Connection, request: TrainingRequest) -> Bins:
    """Those of the version that the request is `like`, whoever chose them."""
    if request.like is None:
        return {}
    version = get_version(connection, request.model, request.like)
    table = (version.evidence or {}).get("scorecard")
    return (bins_by_feature(table) if table else {}) | (version.options.get("bins") or {})


def origin_of_job(connection: Connection, request: TrainingRequest) -> dict[str, Any]:
    """What the job must know of the earlier version. It is stored beside the options."""
    if request.like is None:
        return {}
    version = get_version(connection, request.model, request.like)
    origin: dict[str, Any] = {"like": request.like}
    if request.bins is not None and "scorecard" in (version.evidence or {}):
        origin["edit_of"] = request.like
        origin["bins_from_data"] = [name for name, bins in request.bins.items() if bins is None]
    return origin


def options_of_job(stored: Mapping[str, Any]) -> TrainingOptions:
    fields = {name: value for name, value in stored.items() if name not in ORIGIN_KEYS}
    return TrainingOptions(**fields)


def _options_to_inherit(version: Version, request: TrainingRequest) -> dict[str, Any]:
    earlier = options_as_asked(version)
    earlier["activate"] = None  # going live is asked for each time
    earlier["as_of"] = None  # it would hide every outcome that has come in since
    if earlier.get("refit") != Policy(**earlier["policy"]).guaranteed:
        earlier["refit"] = None  # it was the default, which another policy may change
    if request.svm.kernel and request.svm.kernel != version.parameters["chosen"]["kernel"]:
        earlier |= {"svm": {}, "monotone": None, "bins": None}  # these belong to the old kernel
    if earlier.get("bins"):
        hidden = hidden_features(request)
        kept = {name: bins for name, bins in earlier["bins"].items() if name not in hidden}
        earlier["bins"] = kept or None
    return earlier


def check_inherited_features(
    request: TrainingRequest, options: TrainingOptions, features: Collection[str]
) -> None:
    """An import of outcomes may have withheld a protected feature, and its author should know."""
    if request.like is None or "protected" in request.model_fields_set:
        return
    for name in options.protected or ():
        if name not in features and name not in (options.derived or ()):
            raise InvalidInput(notice("protected_left_out.like", name, version=request.like))


def options_as_asked(version: Version) -> dict[str, Any]:
    """Without the features that were protected by their name, which a training finds anew."""
    by_name = version.protected_by_name or ()
    named = [name for name in version.options.get("protected") or () if name not in by_name]
    return version.options | {"protected": named or None}


def _given(options: BaseModel) -> dict[str, Any]:
    return {name: getattr(options, name) for name in options.model_fields_set}
