"""cssvm referrals and cssvm letter: what a reviewer does."""

from typing import Annotated, Literal

import typer
from pydantic import TypeAdapter
from sqlalchemy import Row

from service.cli.common import as_key_holder, connect_existing, utf8_output, warn
from service.core.callers import READ_DECISIONS, Scope
from service.core.fields import Text
from service.core.notices import notice
from service.decisions import letters, referrals, reviews
from service.decisions.schemas import ReviewRequest

valid_id = TypeAdapter[str | None](Text | None).validate_python


def list_referrals() -> None:
    database = connect_existing()
    as_key_holder(database, *READ_DECISIONS)
    with database.read() as connection:
        claims = referrals.current_claims(connection)
        lines = (
            _queue_line(entry, claims.get(entry.application_id))
            for entry in referrals.whole_queue(connection)
        )
        utf8_output().writelines(lines)


def _queue_line(entry: referrals.QueueEntry, held: Row | None) -> str:
    # Quoted, since an id may hold tabs or a terminal's control characters.
    cells = [entry.decision_id, repr(entry.application_id)]
    if entry.created_at:
        cells += [entry.model, f"{entry.created_at:%Y-%m-%d %H:%M} UTC"]
    else:
        cells.append("damaged")
    if held:
        cells.append(f"claimed by {held.claimed_by}")
    return "\t".join(cells) + "\n"


def claim_next(
    skip: Annotated[
        str | None, typer.Option(help="Pass over this decision id, to a later one.")
    ] = None,
) -> None:
    database = connect_existing()
    context = as_key_holder(database, Scope.REVIEW)
    with database.write() as connection:
        claim = referrals.claim_next(context, connection, valid_id(skip))
    utf8_output().write(claim.model_dump_json(indent=2) + "\n")


def claim_referral(decision_id: str) -> None:
    database = connect_existing()
    context = as_key_holder(database, Scope.REVIEW)
    valid_id(decision_id)
    with database.write() as connection:
        claim = referrals.claim_referral(context, connection, decision_id)
    utf8_output().write(claim.model_dump_json(indent=2) + "\n")


def review(
    decision_id: str,
    decision: Literal["approve", "decline"],
    note: Annotated[str | None, typer.Option(help="For the record.")] = None,
    reason: Annotated[
        list[str] | None, typer.Option(help="For a decline: what the applicant is told. Repeat it.")
    ] = None,
) -> None:
    request = ReviewRequest(decision=decision, note=note, reasons=reason)
    database = connect_existing()
    context = as_key_holder(database, Scope.REVIEW)
    valid_id(decision_id)
    with database.write() as connection:
        stored = reviews.review(context, connection, decision_id, request)
        unfit = letters.unfit_reasons(connection, stored)
    typer.echo(f"Stored the review of {stored.application_id!r}: {decision}.")
    warn(
        notice("review_replaced", reviewer=earlier.created_by, decision=earlier.decision)
        for earlier in stored.reviews[-2:-1]
    )
    if decision == "decline" and letters.why_no_letter(stored, unfit):
        warn([notice("reasons_needed.for_letter")])


def letter(decision_id: str) -> None:
    database = connect_existing()
    context = as_key_holder(database, *READ_DECISIONS)
    template = letters.load_letter_template(context.settings)
    valid_id(decision_id)
    utf8_output().write(letters.write_letter(database, template, decision_id))
