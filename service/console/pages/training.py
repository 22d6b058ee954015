"""Starting a training, and following it."""

from functools import partial
from typing import Annotated, get_args
from urllib.parse import unquote

from fastapi import Response

from cssvm.scorecard import Direction
from cssvm.tuned import Kernel
from service.access.keys import READ_DATA, Scope
from service.console.forms import Form, given
from service.console.page_context import INPUT_ERRORS, PageContext, go_to, page_context, page_router
from service.console.policy_form import read_policy, read_reason_codes
from service.datasets.catalog import list_datasets
from service.db.paging import every
from service.domain.errors import InvalidInput
from service.domain.fields import Text
from service.jobs import queue
from service.training.schemas import TrainingRequest, special_values_from
from service.training.submission import submit_body

router = page_router()
Modeller = Annotated[PageContext, page_context(Scope.TRAIN)]


@router.get("/console/train")
def training_form(page: Modeller, dataset: str = "") -> Response:
    return _form_page(page, dataset)


@router.post("/console/train")
def train(page: Modeller, dataset: str = "") -> Response:
    assert page.caller
    try:
        body = _request(page.form, dataset).model_dump_json(exclude_unset=True).encode()
        job = page.in_child(partial(submit_body, page.caller, page.governed, None), body)
    except INPUT_ERRORS as error:
        return _form_page(page, dataset, error)
    return go_to(f"/console/jobs/{job.job_id}")


@router.get("/console/jobs/{job_id}")
def job(page: Annotated[PageContext, page_context(*READ_DATA)], job_id: Text) -> Response:
    with page.database.read() as connection:
        found = queue.get_job(connection, job_id)
    if found.result:
        return go_to(f"/console/backtests/{found.job_id}")
    return page.render("job", job=found, is_running=found.status in queue.UNFINISHED)


@router.post("/console/jobs/{job_id}/cancel")
def cancel(page: Modeller, job_id: Text) -> Response:
    with page.database.write() as connection:
        cancelled = queue.cancel(connection, job_id, page.caller_name)
    return go_to(f"/console/jobs/{cancelled.job_id}")


def _form_page(page: PageContext, name: str, error: Exception | None = None) -> Response:
    with page.database.read() as connection:
        datasets = list(every(partial(list_datasets, connection)))
    chosen = next((each for each in datasets if each.name == name), None)
    return page.render(
        "train",
        error,
        datasets=datasets,
        dataset=chosen,
        kernels=get_args(Kernel),
        directions=get_args(Direction),
    )


def _request(form: Form, dataset: str) -> TrainingRequest:
    kernel = form.text("kernel")
    if form.text("scorecard") and kernel:
        raise InvalidInput("A scorecard has no other kernel; untick it, or set Kernel to Tuned.")
    kernel = "scorecard" if form.text("scorecard") else kernel
    fields = {
        "dataset": dataset,
        "model": form.text("model"),
        # Sent quoted, since a browser would change a line break in a name.
        **{name: list(map(unquote, form.all(name))) for name in ("exclude", "groups")},
        "cost_formula": given({name: form.text(name) for name in ("gain", "loss")}),
        "svm": given({"kernel": kernel, "C": form.number("C"), "pairs": form.number("pairs")}),
        "like": form.number("like"),
        "weight_feature": form.text("weight_feature"),
        "monotone": form.by_name("direction-"),
        "special_values": special_values_from(form.lines("special_values")),
        "reason_codes": read_reason_codes(form),
        "policy": read_policy(form),
    }
    # In the console, going live is always a step of its own, after reading the report.
    return TrainingRequest(**given(fields), activate=False)
