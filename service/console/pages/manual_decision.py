"""Deciding one application that is typed in: as a dry run, or for the record."""

from functools import partial
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import Response

from service.console.application_form import FeatureField, fields_of, read_application
from service.console.forms import Form, given
from service.console.page_context import INPUT_ERRORS, PageContext
from service.console.page_route import page_context, page_router
from service.console.pages.decisions import other_decisions
from service.core.application import Application
from service.core.callers import DRY_RUN, READ_DECISIONS, READ_MODELS, Scope
from service.core.errors import Conflict
from service.core.fields import Name, new_id
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.decisions.schemas import Prediction
from service.models.serving import find_serving
from service.models.versions import find_model, list_models
from service.platform.db.paging import every
from service.platform.http.auth import authorise
from service.platform.http.bodies import body_limit
from service.platform.http.dependencies import VersionInQuery

router = page_router()
# This form has no field for them.
FORMULAS = {
    "cost_formula.gain": "the model's formula for the gain",
    "cost_formula.loss": "the model's formula for the loss",
}
OTHER_FEATURES = "A version with other features serves now. Check the fields, and send them again."


@router.api_route("/console/try", methods=["GET", "POST"])
@body_limit(16)
def try_application(
    page: Annotated[PageContext, page_context(Scope.PREDICT, *DRY_RUN)],
    model: Name | None = None,
    version: VersionInQuery = None,
) -> Response:
    # A key that may only predict learns no more here than /predict would tell it.
    may_read = page.may(*READ_MODELS, *READ_DECISIONS)
    with page.database.read() as connection:
        models = list(every(partial(list_models, connection))) if may_read else []
    live = [listed.name for listed in models if listed.active_version]
    only_live = live[0] if len(live) == 1 else ""
    model = model or only_live
    shown: dict[str, Any] = dict.fromkeys(("fields", "answer", "others"))
    shown |= {"live": live, "model": model, "may_read": may_read, "labels": {}}
    if not model:
        return page.render("try", **shown)
    try:
        with page.database.read() as connection:
            serving = find_serving(connection, model, version, dry_run=True)
        artefacts = page.registry.load_all(serving)
        with page.database.read() as connection:
            fields = fields_of(connection, model, artefacts, may_read)
        shown |= {"serving": serving, "named": version, "fields": fields}
        shown |= {"labels": FORMULAS | artefacts[serving.version].labels}
        answer = page.reply(Prediction)
        if page.form:
            _check_is_current(page, fields)
            answer = _decide(page, model, version, read_application(page.form, fields))
    except INPUT_ERRORS as error:
        return page.render("try", error, **shown)
    if answer and page.form and not answer.dry_run:
        return page.done("/console/try", **given({"model": model, "version": version}))
    if answer and page.may(*READ_DECISIONS):
        [own] = answer.decisions
        shown["others"] = other_decisions(page, own.application_id, own.decision_id)
    return page.render("try", **shown | {"answer": answer})


def _check_is_current(page: PageContext, fields: list[FeatureField]) -> None:
    """A field is known by its place, which means another feature once the features have changed."""
    shown = page.form.text("names").split()
    if not shown or shown == [quote(field.name) for field in fields]:
        return
    typed = {unquote(name): page.form.text(f"feature-{place}") for place, name in enumerate(shown)}
    values = [(field.key, typed.get(field.name, "")) for field in fields]
    page.form = Form([*values, *page.form.typed()])
    raise Conflict(OTHER_FEATURES)


def _decide(
    page: PageContext, model: str, version: int | None, application: Application
) -> Prediction:
    """A stored decision is by whichever version serves the application now, as for /predict."""
    stores = bool(page.form.text("store"))
    authorise(page.request, page.context.caller, (Scope.PREDICT,) if stores else DRY_RUN)
    if stores and version:
        with page.database.read() as connection:
            if find_model(connection, model).active_version != version:
                raise Conflict(f"Version {version} is not live, so it can only be tried.")
        version = None
    application.application_id = application.application_id or f"typed-{new_id()}"
    request = PredictRequest(
        model,
        version,
        [application.to_stored()],
        page.context.caller,
        page.idempotency.key_for() if stores else None,
        rows=[0],  # so that a fault names only its field
        explain=True,
        dry_run=not stores,
        governed=page.settings.governed,
    )
    return predict(page.context, page.registry, request)
