"""Answering requests for decisions, any number of them with one commit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from service.applications.uploads import Upload
from service.database import Database
from service.decisions.deciding import decide_inputs
from service.decisions.inputs import Input, read_inputs
from service.decisions.log import decision_rows, store_decisions
from service.decisions.schemas import Prediction
from service.errors import ServiceError
from service.idempotency import Once, earlier_replies, keep_replies
from service.models.artefacts import Artefact
from service.models.registry import Registry, resolve_version


@dataclass(frozen=True)
class Question:
    model: str
    version: int | None
    upload: Upload
    caller: str
    once: Once | None = None


@dataclass
class Answer:
    """The reply as JSON, or why there is none."""

    question: Question
    reply: str = ""
    refusal: Exception | None = None
    # None for a repeat, which decides nothing.
    prediction: Prediction | None = None
    inputs: list[Input] = field(default_factory=list)


def predict(database: Database, registry: Registry, question: Question) -> Prediction:
    [answer] = answer_together(database, registry, [question])
    if answer.refusal:
        raise answer.refusal
    return answer.prediction or Prediction.model_validate_json(answer.reply)


def answer_together(
    database: Database, registry: Registry, questions: Sequence[Question]
) -> list[Answer]:
    """Returns only once the decisions are durably stored. If it raises, all or none were."""
    answers = [Answer(question) for question in questions]
    for (model, version), group in _by_version(database, answers).items():
        try:
            _decide(registry.load(model, version), model, version, group)
        except ServiceError as error:
            for each in group:
                each.refusal = error
    _store(database, answers)
    return answers


def _by_version(database: Database, answers: list[Answer]) -> dict[tuple[str, int], list[Answer]]:
    """Settles the repeats. The live versions are read now, after all these requests arrived."""
    groups, numbers = defaultdict(list), dict[tuple[str, int | None], int]()
    with database.read() as connection:
        earlier = earlier_replies(connection, [a.question.once for a in answers if a.question.once])
        for answer in answers:
            question = answer.question
            try:
                if question.once and (first := question.once.first_reply(earlier)):
                    answer.reply = first
                    continue
                if (asked := (question.model, question.version)) not in numbers:
                    numbers[asked] = resolve_version(connection, *asked)
                groups[question.model, numbers[asked]].append(answer)
            except ServiceError as error:
                answer.refusal = error
    return groups


def _decide(artefact: Artefact, model: str, version: int, answers: list[Answer]) -> None:
    for answer in answers:
        try:
            answer.inputs = read_inputs(artefact, answer.question.upload)
        except ServiceError as error:
            answer.refusal = error
    decisions = decide_inputs(artefact, [each for answer in answers for each in answer.inputs])
    for answer in answers:
        if own := list(islice(decisions, len(answer.inputs))):
            answer.prediction = Prediction(model=model, version=version, decisions=own)
            answer.reply = answer.prediction.model_dump_json()


def _store(database: Database, answers: list[Answer]) -> None:
    # Built before the transaction, which on SQLite makes every other writer wait.
    rows, kept = list[tuple](), list[tuple[Once, str]]()
    for answer in answers:
        if answer.prediction:
            question = answer.question
            rows += decision_rows(answer.prediction, question.upload.applications, question.caller)
            kept += [(question.once, answer.reply)] if question.once else []
    if rows:
        with database.write() as connection:
            keep_replies(connection, kept)
            store_decisions(connection, rows)
