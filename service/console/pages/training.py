"""Starting a training, afresh or with the options of an earlier one."""

from functools import partial
from typing import Annotated, get_args

from fastapi import Response

from cssvm.scorecard import Direction
from cssvm.tuned import PartName
from service.console.forms import Form
from service.console.option_fields import OptionFields
from service.console.page_context import INPUT_ERRORS, PageContext, go_to
from service.console.page_route import page_context, page_router
from service.console.special_value_form import CodeTick, found_codes, tick_labels
from service.console.training_form import (
    features_with_settings,
    filled_training_form,
    read_training,
    rule_labels,
    rule_rows,
)
from service.core.application import ENDED
from service.core.callers import Scope
from service.core.derived import split_named_formula
from service.core.errors import NotFound
from service.core.fields import Name, Text
from service.data.catalog import list_applications, list_datasets
from service.data.snapshots import find_snapshot
from service.models.versions import get_version
from service.platform.db.paging import Paging, every
from service.platform.http.bodies import body_limit
from service.platform.http.dependencies import VersionInQuery
from service.platform.http.offload import (
    SUBMITTING,
)
from service.platform.jobs.queue import get_job
from service.training.inheritance import options_as_asked, options_of_job
from service.training.job import TRAINING
from service.training.protection import looks_protected
from service.training.schemas import TrainingOptions
from service.training.submission import submit_training

router = page_router()


@router.api_route("/console/train", methods=["GET", "POST"])
@body_limit(16)
def train(
    page: Annotated[PageContext, page_context(Scope.TRAIN)],
    dataset: str = "",
    job: Text | None = None,
    model: Name = "default",
    version: VersionInQuery = None,
) -> Response:
    """The form starts with the options of a `job`, or of a `version` of the `model`."""
    earlier, copied_from = _earlier_options(page, dataset, job, model, version)
    codes = _codes_found(page, dataset, earlier)
    show_form = partial(_form_page, page, dataset, earlier, codes)
    if not page.form:
        page.form = filled_training_form(earlier)
        return show_form()
    if page.form.text("list_derived"):
        return show_form()
    try:
        request = read_training(page.form, dataset, earlier, codes)
        origin = copied_from if request.model == earlier.model else None
        queued = page.offload(submit_training, request, page.idempotency, origin, limits=SUBMITTING)
    except INPUT_ERRORS as error:
        return show_form(error)
    return go_to(f"/console/jobs/{queued.job_id}")


def _earlier_options(
    page: PageContext, dataset: str, job_id: str | None, model: str, version: int | None
) -> tuple[TrainingOptions, int | None]:
    """With the version that they come from, which governed mode counts as an ancestor."""
    with page.database.read() as connection:
        if version:
            record = get_version(connection, model, version)
            options = TrainingOptions(**options_as_asked(record))
            trained_on = record.data["dataset"]
        elif job_id:
            job = get_job(connection, job_id)
            if job.kind != TRAINING.name:
                raise NotFound("This job is no training.")
            options = options_of_job(job.options)
            trained_on = job.dataset
            version = job.version or job.options.get("like")
        else:
            return TrainingOptions(model=model), None
    if dataset != trained_on:
        options.as_of = None  # it would hide the later outcomes of another data set
    return options, version


def _codes_found(page: PageContext, dataset: str, earlier: TrainingOptions) -> list[CodeTick]:
    with page.database.read() as connection:
        snapshot = find_snapshot(connection, dataset)
    if snapshot is None:
        return []
    return found_codes(snapshot.summary, earlier.special_values, snapshot.summary.types)


def _form_page(
    page: PageContext,
    name: str,
    earlier: TrainingOptions,
    codes: list[CodeTick],
    error: Exception | None = None,
) -> Response:
    with page.database.read() as connection:
        datasets = list(every(partial(list_datasets, connection)))
        chosen = next((dataset for dataset in datasets if dataset.name == name), None)
        first = list_applications(connection, name, Paging()).items if chosen else []
    feature_types = {feature.name: feature.type for feature in chosen.features} if chosen else {}
    derived = [name for name in _derived_names(page.form) if name not in feature_types]
    return page.render(
        "train",
        error,
        datasets=datasets,
        dataset=chosen,
        feature_types=feature_types | dict.fromkeys(derived, "number, derived"),
        codes=codes,
        labels=tick_labels(codes) | rule_labels(page.form),
        rule_rows=rule_rows(page.form),
        was_scorecard=earlier.svm.kernel == "scorecard",
        lacking=sorted(
            features_with_settings(earlier) - {*feature_types, *(earlier.derived or ())}
        ),
        lacks_costs=any(loan.outcome in ENDED and not loan.costs for loan in first),
        option_fields=OptionFields(TrainingOptions, feature_types),
        part_names=get_args(PartName),
        looks_protected=looks_protected,
        directions=get_args(Direction),
    )


def _derived_names(form: Form) -> list[str]:
    """Each gets a row in the table of features. It keeps that while its formula has a mistake."""
    named = filter(None, map(split_named_formula, form.lines("derived")))
    return [name for name, _ in named]
