"""The form in which one application is typed."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from cssvm.scoring import Category, Number
from service.console.forms import Form, given, ungrouped
from service.core.application import Application
from service.core.errors import InvalidInput
from service.models.artefacts import Artefact

ANOTHER = "(another)"


class Field(NamedTuple):
    # By its place, since a feature's name may be any text.
    key: str
    name: str
    # For a choice: what is shown for each quoted level.
    choices: dict[str, str]
    range: tuple[float, float] | None
    # Whether 48,000 means 48000.
    is_grouped: bool


def fields_of(artefacts: Sequence[Artefact], with_hints: bool) -> list[Field]:
    """For the features that any of these versions reads. The first that does describes each.

    Hints tell of the training data: its levels and ranges.
    """
    readers: dict[str, Artefact] = {}
    for artefact in artefacts:
        readers |= {name: artefact for name in artefact.read_names if name not in readers}
    fields = []
    for place, (name, artefact) in enumerate(readers.items()):
        read_elsewhere = artefact.formula_inputs | artefact.overlay.types
        known = {each.name: each for each in artefact.scorer.encoder.features if with_hints}
        feature, rule, levels = known.get(name), artefact.rules[name], {}
        if rule.booleans:
            levels = {rule.booleans[1]: "yes", rule.booleans[0]: "no"}
        # A rule may ask for a level that the model does not know, so that one stays free text.
        elif isinstance(feature, Category) and name not in read_elsewhere:
            levels = {each: each for each in (*sorted(filter(None, feature.levels)), ANOTHER)}
        ends = feature.rounded_range if isinstance(feature, Number) else None
        choices = {quote(level): shown for level, shown in levels.items()}
        is_grouped = rule.type == "number" and rule.mark != "comma"
        fields.append(Field(f"feature-{place}", name, choices, ends, is_grouped))
    return fields


def read_application(form: Form, fields: list[Field]) -> Application:
    def value(field: Field) -> str | None:
        text = form.text(field.key)
        return (
            unquote(text) if field.choices else ungrouped(text) if field.is_grouped else text
        ) or None

    features = {each.name: value(each) for each in fields}
    costs = given({name: form.number(name) for name in ("gain", "loss")})
    if not given(features):
        raise InvalidInput("Fill in at least one feature.")
    if len(costs) == 1:
        raise InvalidInput("Give both the gain and the loss, or neither.")
    named = {"application_id": form.text("application_id") or None}
    return Application.model_validate(named | {"features": features, "costs": costs or None})
