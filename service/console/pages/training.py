"""Starting a training, and following it."""

from functools import partial
from typing import Annotated, get_args
from urllib.parse import unquote

from fastapi import Response

from cssvm.tuned import Kernel
from service.access.keys import READ_DATA, Scope
from service.applications.datasets import list_datasets
from service.console.forms import Form, given
from service.console.visits import REFUSALS, Visit, go_to, page_router, visitor
from service.fields import Text
from service.paging import every
from service.training import jobs
from service.training.schemas import LIMIT_NAMES, TrainingRequest
from service.training.submission import submit

router = page_router()
Modeller = Annotated[Visit, visitor(Scope.TRAIN)]


@router.get("/console/train")
def training_form(visit: Modeller, dataset: str = "") -> Response:
    return _form_page(visit, dataset)


@router.post("/console/train")
def train(visit: Modeller, dataset: str = "") -> Response:
    assert visit.caller
    try:
        job = submit(visit.database, _request(visit.form, dataset), visit.caller)
    except REFUSALS as error:
        return _form_page(visit, dataset, error)
    return go_to(f"/console/jobs/{job.job_id}")


@router.get("/console/jobs/{job_id}")
def job(visit: Annotated[Visit, visitor(*READ_DATA)], job_id: Text) -> Response:
    with visit.database.read() as connection:
        found = jobs.get_job(connection, job_id)
    return visit.page("job", job=found, is_running=found.status in jobs.UNFINISHED)


@router.post("/console/jobs/{job_id}/cancel")
def cancel(visit: Modeller, job_id: Text) -> Response:
    with visit.database.write() as connection:
        cancelled = jobs.cancel(connection, job_id, visit.name)
    return go_to(f"/console/jobs/{cancelled.job_id}")


def _form_page(visit: Visit, name: str, error: Exception | None = None) -> Response:
    with visit.database.read() as connection:
        datasets = list(every(partial(list_datasets, connection)))
    chosen = next((each for each in datasets if each.name == name), None)
    return visit.page("train", error, datasets=datasets, dataset=chosen, kernels=get_args(Kernel))


def _request(form: Form, dataset: str) -> TrainingRequest:
    limits = {name: form.share(name, 0.01, 99.99) for name in LIMIT_NAMES}
    limits["confidence"] = form.share("confidence", 50, 99.99)
    referral = {"fee": form.number("fee"), "accuracy": form.share("accuracy", 50, 100)}
    fields = {
        "dataset": dataset,
        "model": form.text("model"),
        # Sent quoted, since a browser would change a line break in a name.
        **{name: list(map(unquote, form.all(name))) for name in ("exclude", "groups")},
        "cost_formula": given({name: form.text(name) for name in ("gain", "loss")}),
        "svm": given({"kernel": form.text("kernel"), "C": form.number("C")}),
        "policy": given({"limits": given(limits), "referral": given(referral)}),
    }
    # In the console, going live is always a step of its own, after reading the report.
    return TrainingRequest(**given(fields), activate=False)
