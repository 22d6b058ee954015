"""The form in which one application is typed."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote, unquote

from sqlalchemy import Connection

from cssvm.scoring import Category, Number
from service.console.forms import Form, as_typed, given, ungrouped
from service.core.application import Application
from service.core.errors import InvalidInput
from service.core.values import as_category
from service.data.reading.frames import features_of
from service.data.snapshots import as_frame, get_snapshot, read_rows
from service.models.artefacts import Artefact
from service.models.versions import stored_record

ANOTHER = "(another)"
# The training rows that are read for the levels of a category which the model does not know.
SAMPLED_ROWS = 3000


class FeatureField(NamedTuple):
    # By its place, since a feature's name may be any text.
    key: str
    name: str
    # For a choice: what is shown for each quoted level.
    choices: dict[str, str]
    # For free text: a category's levels, and a number's special values with their meanings.
    levels: list[str]
    special_values: dict[str, str]
    range: tuple[float, float] | None
    # Whether 48,000 means 48000.
    is_grouped: bool


def fields_of(
    connection: Connection, model: str, artefacts: Mapping[int, Artefact], with_hints: bool
) -> list[FeatureField]:
    """A field for each feature that any of these versions reads, as the first of them reads it.

    Hints tell of the training data and the policy: levels, special values and ranges.
    """
    fields: dict[str, FeatureField] = {}
    for version, artefact in artefacts.items():
        names = [name for name in artefact.names_to_ask_for if name not in fields]
        hints = _encoded_features(connection, model, version, artefact) if with_hints else None
        for name in names:
            key = f"feature-{len(fields)}"
            field = _plain_field(key, name, artefact)
            fields[name] = field if hints is None else _with_hints(field, artefact, hints.get(name))
    return list(fields.values())


def _encoded_features(
    connection: Connection, model: str, version: int, artefact: Artefact
) -> dict[str, Number | Category]:
    """The model's features, and the categories that only a rule or a formula reads."""
    features = {feature.name: feature for feature in artefact.scorer.encoder.features}
    others = [
        name
        for name in artefact.names_to_ask_for
        if name not in features and artefact.rules[name].type == "category"
    ]
    if not others:
        return features
    trained_on = stored_record(connection, model, version)["data"]
    snapshot = get_snapshot(connection, trained_on["dataset"], trained_on["snapshot"])
    rows = (row for _, row in islice(read_rows(connection, snapshot), SAMPLED_ROWS))
    columns = features_of(as_frame(rows, snapshot.summary))
    for name in columns.keys() & others:
        # As in the model, a level is named only if so many have it that it points to nobody.
        features[name] = Category.fit(name, columns[name].to_list(), anonymous=True)
    return features


def _plain_field(key: str, name: str, artefact: Artefact) -> FeatureField:
    rule = artefact.rules[name]
    choices = {}
    if rule.booleans:
        choices = {quote(rule.booleans[1]): "yes", quote(rule.booleans[0]): "no"}
    is_grouped = rule.type == "number" and rule.mark != "comma"
    return FeatureField(
        key, name, choices, levels=[], special_values={}, range=None, is_grouped=is_grouped
    )


def _with_hints(
    field: FeatureField, artefact: Artefact, feature: Number | Category | None
) -> FeatureField:
    name = field.name
    if field.choices:
        return field
    if not isinstance(feature, Category):
        meanings = sorted(artefact.special_values.get(name, {}).items())
        return field._replace(
            special_values={as_typed(code): meaning for code, meaning in meanings},
            range=_shown_range(feature) if feature else None,
        )
    order = feature.order or artefact.overlay.orders.get(name, [])
    others = {*filter(None, feature.flagged), *_levels_in_rules(artefact, name)} - {*order}
    levels = [*order, *sorted(others)]
    # A rule may ask for a level that is not listed, so such a feature stays free text.
    elsewhere = (artefact.formula_inputs, artefact.overlay.types, artefact.derived.types)
    is_encoded = name in artefact.scorer.encoder.types
    if not is_encoded or any(name in inputs for inputs in elsewhere):
        return field._replace(levels=levels)
    return field._replace(choices={quote(level): level for level in (*levels, ANOTHER)})


def _shown_range(feature: Number) -> tuple[float, float]:
    """A count gets whole ends. They move outwards, since the true ones may be an applicant's."""
    low, high = feature.rounded_range
    inner_knots = feature.knots[1:-1]
    is_count = high - low > 1 and all(knot % 1 == 0 for knot in inner_knots)
    return (math.floor(low), math.ceil(high)) if is_count else (low, high)


def _levels_in_rules(artefact: Artefact, name: str) -> Iterator[str]:
    """Those that a rule compares the category with, however rare they are."""
    for condition in artefact.overlay.conditions:
        for comparison in condition.comparisons():
            compared = comparison.name_and_constants(condition.figures)
            if compared and compared[0] == name:
                yield from filter(None, map(as_category, compared[1]))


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
