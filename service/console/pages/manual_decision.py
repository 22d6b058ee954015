"""Deciding one application that is typed in."""

from functools import partial
from typing import Annotated, Any

from fastapi import Response

from cssvm.scoring import Category, Number
from service.access.keys import READ_MODELS, Scope
from service.console.forms import Form, given
from service.console.page_context import INPUT_ERRORS, PageContext, page_context, page_router
from service.db.idempotency import IdempotencyHeader
from service.db.paging import every
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.decisions.schemas import Decision
from service.domain.application import Application
from service.domain.errors import InvalidInput, ServiceError
from service.domain.fields import Name, new_id
from service.http.dependencies import VersionInQuery
from service.models.artefacts import Artefact
from service.models.versions import list_models

router = page_router()


@router.api_route("/console/try", methods=["GET", "POST"])
def try_application(
    page: Annotated[PageContext, page_context(Scope.PREDICT)],
    model: Name | None = None,
    version: VersionInQuery = None,
) -> Response:
    # A key that may only predict learns no more here than /predict would tell it.
    may_read = page.may(*READ_MODELS)
    with page.database.read() as connection:
        models = list(every(partial(list_models, connection))) if may_read else []
    live = [each.name for each in models if each.active_version]
    shown: dict[str, Any] = {"live": live, "fields": None, "decision": None, "ticket": new_id()}
    shown["model"] = model = model or (live[0] if len(live) == 1 else "")
    if not model:
        return page.render("try", **shown)
    try:
        number, artefact = page.registry.get(model, version)
    except ServiceError as error:
        return page.render("try", error, **shown)
    shown |= {"version": number, "fields": _fields(artefact, may_read)}
    if not page.form:
        return page.render("try", **shown)
    try:
        shown["decision"] = _decide(page, model, number, _application(page.form, shown["fields"]))
    except INPUT_ERRORS as error:
        return page.render("try", error, **shown)
    return page.render("try", **shown)


def _decide(page: PageContext, model: str, version: int, application: Application) -> Decision:
    """Each showing of the form has a ticket, so that reloading its answer decides nothing."""
    ticket = f"{page.form.text('ticket')} {model} {version} {application.model_dump_json()}"
    application.application_id = application.application_id or f"try-{new_id()}"
    key = IdempotencyHeader(page.caller_name, "/console/try", ticket).key_for()
    # With no row, a fault names only its field.
    request = PredictRequest(
        model,
        version,
        [application.to_stored()],
        page.caller_name,
        key,
        [0],
        governed=page.governed,
    )
    return predict(page.database, page.registry, request).decisions[0]


def _fields(artefact: Artefact, with_hints: bool) -> list[dict[str, Any]]:
    """The form names a field by its place, since a feature's name may be any text."""
    encoder = artefact.scorer.encoder
    known = {each.name: each for each in encoder.features} if with_hints else {}
    fields = []
    for place, name in enumerate(
        {**encoder.types, **artefact.formula_inputs, **artefact.overlay.types}
    ):
        feature = known.get(name)
        fields.append(
            {
                "key": f"feature-{place}",
                "name": name,
                "label": artefact.labels.get(name, name),
                "levels": sorted(filter(None, feature.levels))
                if isinstance(feature, Category)
                else [],
                "range": [feature.knots[0], feature.knots[-1]]
                if isinstance(feature, Number)
                else None,
            }
        )
    return fields


def _application(form: Form, fields: list[dict[str, Any]]) -> Application:
    features = {each["name"]: form.text(each["key"]) or None for each in fields}
    costs = given({name: form.number(name) for name in ("gain", "loss")})
    if not given(features):
        raise InvalidInput("Fill in at least one feature.")
    if len(costs) == 1:
        raise InvalidInput("Give both the gain and the loss, or neither.")
    return Application.model_validate(
        {
            "application_id": form.text("application_id") or None,
            "features": features,
            "costs": costs or None,
        }
    )
