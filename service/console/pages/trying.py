"""Deciding one application that is typed in."""

from functools import partial
from typing import Annotated, Any

from fastapi import Response

from cssvm.scoring import Category, Number
from service.access.keys import READ_MODELS, Scope
from service.applications.schemas import Application
from service.applications.uploads import Upload
from service.console.forms import Form, given
from service.console.visits import REFUSALS, Visit, page_router, visitor
from service.decisions.answering import Question, predict
from service.decisions.schemas import Decision
from service.errors import InvalidInput, ServiceError
from service.fields import Name, new_id
from service.idempotency import Once
from service.models.artefacts import Artefact
from service.models.versions import list_models
from service.paging import every
from service.web import VersionInQuery

router = page_router()


@router.api_route("/console/try", methods=["GET", "POST"])
def try_application(
    visit: Annotated[Visit, visitor(Scope.PREDICT)],
    model: Name | None = None,
    version: VersionInQuery = None,
) -> Response:
    # A key that may only predict learns no more here than /predict would tell it.
    may_read = visit.may(*READ_MODELS)
    with visit.database.read() as connection:
        models = list(every(partial(list_models, connection))) if may_read else []
    live = [each.name for each in models if each.active_version]
    shown: dict[str, Any] = {"live": live, "fields": None, "decision": None, "ticket": new_id()}
    shown["model"] = model = model or (live[0] if len(live) == 1 else "")
    if not model:
        return visit.page("try", **shown)
    try:
        number, artefact = visit.registry.get(model, version)
    except ServiceError as error:
        return visit.page("try", error, **shown)
    shown |= {"version": number, "fields": _fields(artefact, may_read)}
    if not visit.form:
        return visit.page("try", **shown)
    try:
        shown["decision"] = _decide(visit, model, number, _application(visit.form, shown["fields"]))
    except REFUSALS as error:
        return visit.page("try", error, **shown)
    return visit.page("try", **shown)


def _decide(visit: Visit, model: str, version: int, application: Application) -> Decision:
    """Each showing of the form has a ticket, so that reloading its answer decides nothing."""
    ticket = f"{visit.form.text('ticket')} {model} {version} {application.model_dump_json()}"
    application.application_id = application.application_id or f"try-{new_id()}"
    # With no row, a fault names only its field.
    upload, once = Upload([application], [0]), Once.of(visit.name, "/console/try", ticket)
    question = Question(model, version, upload, visit.name, once)
    return predict(visit.database, visit.registry, question).decisions[0]


def _fields(artefact: Artefact, with_hints: bool) -> list[dict[str, Any]]:
    """The form names a field by its place, since a feature's name may be any text."""
    encoder = artefact.scorer.encoder
    known = {each.name: each for each in encoder.features} if with_hints else {}
    fields = []
    for place, name in enumerate(encoder.types | artefact.formula_inputs):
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
