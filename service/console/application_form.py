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


class FeatureField(NamedTuple):
    # By its place, since a feature's name may be any text.
    key: str
    name: str
    # For a choice: what is shown for each quoted level.
    choices: dict[str, str]
    range: tuple[float, float] | None
    # Whether 48,000 means 48000.
    is_grouped: bool


def fields_of(artefacts: Sequence[Artefact], with_hints: bool) -> list[FeatureField]:
    """A field for each feature that any of these versions reads, as the first of them reads it.

    Hints tell of the training data: its levels and ranges.
    """
    readers: dict[str, Artefact] = {}
    for artefact in artefacts:
        readers |= {name: artefact for name in artefact.names_to_ask_for if name not in readers}
    return [
        _field(f"feature-{place}", name, artefact, with_hints)
        for place, (name, artefact) in enumerate(readers.items())
    ]


def _field(key: str, name: str, artefact: Artefact, with_hints: bool) -> FeatureField:
    encoded = {feature.name: feature for feature in artefact.scorer.encoder.features}
    feature = encoded.get(name) if with_hints else None
    rule = artefact.rules[name]
    # A rule may ask for a level that the model does not know, so such a feature stays free text.
    elsewhere = (artefact.formula_inputs, artefact.overlay.types, artefact.derived.types)
    is_read_elsewhere = any(name in inputs for inputs in elsewhere)
    levels = {}
    if rule.booleans:
        levels = {rule.booleans[1]: "yes", rule.booleans[0]: "no"}
    elif isinstance(feature, Category) and not is_read_elsewhere:
        others = sorted(filter(None, feature.flagged))
        levels = {level: level for level in (*feature.order, *others, ANOTHER)}
    return FeatureField(
        key=key,
        name=name,
        choices={quote(level): shown for level, shown in levels.items()},
        range=feature.rounded_range if isinstance(feature, Number) else None,
        is_grouped=rule.type == "number" and rule.mark != "comma",
    )


def _read_feature(form: Form, field: FeatureField) -> str | None:
    text = form.text(field.key)
    if field.choices:
        text = unquote(text)
    elif field.is_grouped:
        text = ungrouped(text)
    return text or None


def read_application(form: Form, fields: list[FeatureField]) -> Application:
    features = {field.name: _read_feature(form, field) for field in fields}
    costs = given({name: form.number(name) for name in ("gain", "loss")})
    if not given(features):
        raise InvalidInput("Fill in at least one feature.")
    if len(costs) == 1:
        raise InvalidInput("Give both the gain and the loss, or neither.")
    named = {"application_id": form.text("application_id") or None}
    return Application.model_validate(named | {"features": features, "costs": costs or None})
