"""Deciding one application that is typed in: as a dry run, or for the record."""

from functools import partial
from typing import Annotated, Any

from fastapi import Response

from service.access.keys import DRY_RUN, READ_DECISIONS, READ_MODELS, Scope
from service.console.application_form import fields_of, read_application
from service.console.forms import given
from service.console.page_context import INPUT_ERRORS, PageContext
from service.console.page_route import page_context, page_router
from service.console.pages.decisions import other_decisions
from service.console.policy_form import STAKES
from service.db.paging import every
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.decisions.schemas import Prediction
from service.domain.application import Application
from service.domain.fields import Name, new_id
from service.http.auth import authorise
from service.http.dependencies import VersionInQuery
from service.models.versions import list_models

router = page_router()
# This form has no field for them.
FORMULAS = {f"cost_formula.{each}": f"the model's formula for the {each}" for each in STAKES}


@router.api_route("/console/try", methods=["GET", "POST"])
def try_application(
    page: Annotated[PageContext, page_context(Scope.PREDICT, *DRY_RUN)],
    model: Name | None = None,
    version: VersionInQuery = None,
) -> Response:
    # A key that may only predict learns no more here than /predict would tell it.
    may_read = page.may(*READ_MODELS, *READ_DECISIONS)
    with page.database.read() as connection:
        models = list(every(partial(list_models, connection))) if may_read else []
    live = [each.name for each in models if each.active_version]
    model = model or (live[0] if len(live) == 1 else "")
    shown: dict[str, Any] = dict.fromkeys(("fields", "answer", "others"))
    shown |= {"live": live, "model": model, "may_read": may_read, "labels": {}}
    if not model:
        return page.render("try", **shown)
    try:
        number, artefact = page.registry.get(model, version)
        fields = fields_of(artefact, may_read)
        shown |= {"version": number, "fields": fields, "labels": FORMULAS | artefact.labels}
        answer = page.reply(Prediction)
        if page.form:
            answer = _decide(page, model, number, read_application(page.form, fields))
    except INPUT_ERRORS as error:
        return page.render("try", error, **shown)
    if answer and page.form and not answer.dry_run:
        return page.done("/console/try", **given({"model": model, "version": version}))
    if answer and page.may(*READ_DECISIONS):
        [own] = answer.decisions
        shown["others"] = other_decisions(page, own.application_id, own.decision_id)
    return page.render("try", **shown | {"answer": answer})


def _decide(page: PageContext, model: str, version: int, application: Application) -> Prediction:
    assert page.caller
    stores = bool(page.form.text("store"))
    authorise(page.request, page.caller, (Scope.PREDICT,) if stores else DRY_RUN)
    application.application_id = application.application_id or f"typed-{new_id()}"
    request = PredictRequest(
        model,
        version,
        [application.to_stored()],
        page.caller_name,
        page.idempotency.key_for() if stores else None,
        rows=[0],  # so that a fault names only its field
        explain=True,
        dry_run=not stores,
        governed=page.governed,
    )
    return predict(page.database, page.registry, request)
