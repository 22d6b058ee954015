"""One call for decisions: checking it while it is still small, and answering it."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select

from service.decisions.engine import Action
from service.decisions.inference.checks import check_names, check_size, check_values
from service.decisions.inference.metadata import deciding_artefacts
from service.decisions.inference.translation import (
    TensorInputs,
    from_predict,
    read_tensors,
    to_predict,
)
from service.decisions.predict import answer_body
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.idempotency import IdempotencyHeader, earlier_replies
from service.platform.db.tables import versions


@dataclass(frozen=True)
class Call:
    """All that a request says outside its body."""

    model: str
    version: int | None
    json_bytes: int | None
    idempotency: IdempotencyHeader | None


class InferenceAnswer(NamedTuple):
    head: bytes
    binary: bytes
    # The actions that were stored.
    stored: list[Action]


class Checked(NamedTuple):
    """Inputs with the artefacts that will decide them. No tensor's values are read yet."""

    inputs: TensorInputs
    artefacts: list[Artefact]


def check_call(context: Context, call: Call, registry: Registry, data: bytes) -> Checked:
    database = context.database
    inputs = read_tensors(data, call.json_bytes)
    if _is_repeat(call, database):  # it gets its first reply, whichever version is live by now
        artefacts = []
        check_names(inputs, _names_of_all_versions(database, call.model))
    else:
        artefacts = deciding_artefacts(
            context, registry, call.model, call.version, inputs.request.dry_run
        )
        known_to_any = set.union(*(artefact.known_names for artefact in artefacts))
        needed_by_all = set.intersection(*({*artefact.always_needed} for artefact in artefacts))
        check_names(inputs, known_to_any, needed_by_all)
    check_size(inputs, len(data))
    return Checked(inputs, artefacts)


def answer_in_child(context: Context, call: Call, data: bytes) -> InferenceAnswer:
    registry = Registry(context.database)
    checked = check_call(context, call, registry, data)
    return answer_checked(context, call, checked, registry)


def answer_checked(
    context: Context, call: Call, checked: Checked, registry: Registry
) -> InferenceAnswer:
    inputs, artefacts = checked
    columns = inputs.columns()
    check_values(columns, artefacts)
    body = to_predict(call.model, call.version, inputs.request.dry_run, columns)
    decided = answer_body(context, registry, call.idempotency, body)
    head, binary = from_predict(inputs.request, decided.reply)
    return InferenceAnswer(head, binary, decided.stored)


def _is_repeat(call: Call, database: Database) -> bool:
    if call.idempotency is None:
        return False
    with database.read() as connection:
        return bool(earlier_replies(connection, [call.idempotency.key_for()]))


def _names_of_all_versions(database: Database, model: str) -> set[str]:
    """From the records, since a retired version has no artefact."""
    query = select(versions.c.record["features"], versions.c.record["unused"])
    names: set[str] = set()
    with database.read() as connection:
        for features, unused in connection.execute(query.where(versions.c.model == model)):
            names.update(feature["name"] for feature in features)
            names.update(unused or ())
    return names
