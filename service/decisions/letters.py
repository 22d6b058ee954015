"""The letter to a declined applicant, which lenders call the adverse action notice.

Its template is plain text with fields such as $reasons, so it can run no code.
"""

import re
from pathlib import Path
from string import Template

from sqlalchemy import Connection

from service.core.errors import Conflict, InvalidInput
from service.decisions.reasons import not_provided, term_in_words
from service.decisions.replies import Reason
from service.decisions.restrictions import OUT_OF_RANGE
from service.decisions.rule_reasons import TERMS
from service.decisions.schemas import StoredDecision
from service.decisions.store import get_decision
from service.models.principal_reasons import MAX_REASONS
from service.models.registry import Registry
from service.models.versions import stored_record
from service.platform.db.engine import Database
from service.platform.db.tables import now
from service.settings import Settings

DEFAULT_TEMPLATE = Template("""\
Our decision on your application for credit

Date of the decision: $date
Your reference: $application_id

Dear applicant,

Thank you for your application. We are sorry to tell you that we have declined it.

Our decision rests principally on the following:

$reasons

If you have a question, or believe that any of this is wrong, please contact us and quote your \
reference.
""")
FIELDS = ("application_id", "date", "decision_id", "offers", "reasons", "today")
OFFERS_LEAD_IN = "We could approve your application on other terms, if nothing else in it changes:"
# Such as {date}, {{ date }} or {% if %}, which would be printed as they are.
OTHER_SYNTAX = re.compile(r"\{[{%]|(?<!\$)\{\w+\}")
# They would let a user's text start a line of its own, or control a terminal.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e]+")
# A referral's reasons with these codes, or with a rule's, only say why a person had to look.
PROCEDURAL_CODES = {OUT_OF_RANGE, TERMS}
# From this `reading` on, no reason of a decline names a rule or a policy.
READING_WITH_TRUE_REASONS = 3


def load_letter_template(settings: Settings) -> Template:
    """The lender's own, or else the default. A server calls this once, as it starts."""
    path = settings.letter_template
    if not path:
        return DEFAULT_TEMPLATE
    try:
        return _checked_template(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeError:
        problem = "is not plain text in UTF-8"
    except ValueError as error:
        problem = str(error)
    raise InvalidInput(f"The file {path!r} in CSSVM_LETTER_TEMPLATE {problem}.")


def _checked_template(text: str) -> Template:
    """Raises ValueError for any mistake that would spoil a letter."""
    known = ", ".join(f"${name}" for name in FIELDS)
    for number, line in enumerate(text.splitlines(), 1):
        if not Template(line).is_valid():
            raise ValueError(f"has a lone $ in line {number}; write $$ for a dollar sign")
        for name in Template(line).get_identifiers():
            if name not in FIELDS:
                raise ValueError(f"has the unknown field ${name} in line {number}; use {known}")
        if found := OTHER_SYNTAX.search(line):
            raise ValueError(f"has {found[0]} in line {number}; write the fields as {known}")
    template = Template(text)
    if "reasons" not in template.get_identifiers():
        raise ValueError("lacks $reasons, which every applicant must be told")
    return template


def write_letter(database: Database, template: Template, decision_id: str) -> str:
    """The letter as plain text. Nothing is stored."""
    with database.read() as connection:
        stored = get_decision(connection, decision_id)
        unfit = unfit_reasons(connection, stored)
    if obstacle := why_no_letter(stored, unfit):
        raise Conflict(obstacle)
    # A correction of the reasons does not move the date.
    decided_at = stored.standing_reviews[0].created_at if stored.reviews else stored.created_at
    reasons = _numbered(_standing_reasons(stored, unfit))
    offers = _offers_in_words(database, stored)
    if offers and "offers" not in template.get_identifiers():
        reasons += f"\n\n{offers}"
    return template.substitute(
        application_id=_on_one_line(stored.application_id),
        date=f"{decided_at:%Y-%m-%d}",
        decision_id=stored.decision_id,
        offers=offers,
        reasons=reasons,
        today=f"{now():%Y-%m-%d}",
    )


def _numbered(texts: list[str]) -> str:
    return "\n".join(f"{number}. {_on_one_line(text)}" for number, text in enumerate(texts, 1))


def _offers_in_words(database: Database, stored: StoredDecision) -> str:
    """Only the terms, and nothing of the lender's costs or probabilities.

    A reviewer may know what the model did not, so a review ends the offers. So does a retirement.
    """
    if not stored.offers or stored.reviews or not stored.replayable:
        return ""
    with database.read() as connection:
        labels = stored_record(connection, stored.model, stored.version)["options"].get("labels")
    rules = Registry(database).training_rules(stored.model, stored.version)
    units = {name: rule.unit for name, rule in rules.items()}
    lines = [OFFERS_LEAD_IN, ""]
    for offer in stored.offers:
        terms = [
            term_in_words(labels or {}, name, value, units.get(name))
            for name, value in offer.changes.items()
        ]
        lines.append(f"- {_on_one_line('; '.join(terms))}")
    return "\n".join(lines)


def unfit_reasons(connection: Connection, stored: StoredDecision) -> list[Reason]:
    """Those of the decision's reasons that tell an applicant nothing of why they were declined."""
    record = stored_record(connection, stored.model, stored.version)
    rules = record["policy"].get("rules") or []
    labels = record["options"].get("labels") or {}
    codes = set()
    if stored.decision == "refer":
        codes |= PROCEDURAL_CODES | {rule["name"] for rule in rules}
    if stored.reading < READING_WITH_TRUE_REASONS:
        # Earlier releases blamed "the lender's policy", and named a rule that had no text.
        codes |= {"policy"} | {rule["name"] for rule in rules if not rule.get("reason")}
    # An input that was not provided is a reason to decline, even if a rule only referred for it.
    return [
        reason
        for reason in stored.reasons
        if reason.code in codes and reason.text != not_provided(labels, reason.feature)
    ]


def reasons_to_edit(stored: StoredDecision, unfit: list[Reason]) -> list[str]:
    """What a reviewer starts from, in order to decline or to correct a decline's reasons."""
    return list(map(_on_one_line, _without_unfit(_distinct_reasons(stored), unfit)))[:MAX_REASONS]


def why_no_letter(stored: StoredDecision, unfit: list[Reason]) -> str | None:
    """None if the decision has a letter."""
    if stored.erased:
        return "This decision's reasons were erased, so it has no notice to the applicant."
    if stored.final_decision == "refer":
        return "This referral still waits for a review. Only a decline has a notice."
    if stored.final_decision == "approve":
        how = "by a reviewer" if stored.reviews else "by the model"
        return f"This application was approved {how}. Only a decline has a notice."
    if not _standing_reasons(stored, unfit):
        return (
            "This decline's record does not say why in words for the applicant. "
            "Review it as a decline with reasons, and it will have a notice."
        )
    return None


def _standing_reasons(stored: StoredDecision, unfit: list[Reason]) -> list[str]:
    texts = _distinct_reasons(stored)
    fit = _without_unfit(texts, unfit)
    # A decline's unfit reason was a cause, so the others alone would mislead.
    return fit if stored.decision == "refer" or fit == texts else []


def _distinct_reasons(stored: StoredDecision) -> list[str]:
    return list(dict.fromkeys(stored.given_reasons))


def _without_unfit(texts: list[str], unfit: list[Reason]) -> list[str]:
    """By text, since a review keeps only the texts of the reasons that it inherits."""
    unfit_texts = {reason.text for reason in unfit}
    return [text for text in texts if text not in unfit_texts]


def _on_one_line(text: str) -> str:
    return CONTROL_CHARACTERS.sub(" ", text).strip()
