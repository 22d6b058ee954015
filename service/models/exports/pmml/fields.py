"""The document's fields: the features that are sent, and what is computed from them."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from service.core.input_rules import InputRule
from service.core.values import MAX_NUMBER
from service.models.exports.expressions import IsIn, IsMissing
from service.models.exports.pmml.elements import (
    CATEGORY,
    NUMBER,
    Operand,
    apply,
    expression,
    joined,
    ref,
    tag,
)

# Callers rely on which features get a prefix, so no name may be added here.
RESERVED = re.compile(r"(feature\.)*(points|probability_bad|predicted_points|term \d+|level\..*)")
# Patterns and their replacements, which tidy a category's text: " a " is a, ="007" is 007, and
# 36.00 is 36. Line ends become what an XML parser makes of them in a constant.
TIDYING = (
    (r"^[\s\p{Z}]*(.*?)[\s\p{Z}]*$", "$1"),
    (r'^="\s*([^"]*?)\s*"$', "$1"),
    (r"^(-?[0-9]+)\.0+$", "$1"),
    (r"\r\n?", "\n"),
)


class LocalFields:
    """The model's `DerivedField` elements. Each may read the ones that were added before it."""

    def __init__(self, features: Iterable[str]) -> None:
        self.elements: list[Element] = []
        self._taken = set(map(field_of, features))

    def add(self, name: str, value: Operand, kind: dict[str, str] = NUMBER) -> str:
        """Returns the field's name, which gets a prefix if a feature has it already."""
        while name in self._taken:
            name = f"_{name}"
        self._taken.add(name)
        self.elements.append(tag("DerivedField", expression(value), name=name, **kind))
        return name

    def add_feature(self, feature: str, value: Element) -> None:
        """One of the `features`, which the document computes itself."""
        self.elements.append(tag("DerivedField", value, name=field_of(feature), **NUMBER))

    def add_level(self, feature: str, rule: InputRule) -> None:
        """The category's tidied text, which `level_of` reads."""
        text = ref(field_of(feature))
        if rule.plain_spaces:
            text = apply("replace", text, "\u00a0", " ")
        for pattern, replacement in TIDYING:
            text = apply("replace", text, pattern, replacement)
        self.add(f"level.{feature}", text, CATEGORY)


def field_of(feature: str) -> str:
    """The feature's name, with a prefix if it would clash with one of the document's own."""
    return f"feature.{feature}" if RESERVED.fullmatch(feature) else feature


def level_of(category: str) -> Element:
    return ref(f"level.{category}")


def data_field(feature: str, rule: InputRule) -> Element:
    if rule.type != "category":
        valid = tag(
            "Interval", closure="closedClosed", leftMargin=-MAX_NUMBER, rightMargin=MAX_NUMBER
        )
        return tag("DataField", valid, name=field_of(feature), **NUMBER)
    empty = tag("Value", value="", property="missing")
    return tag("DataField", empty, name=field_of(feature), **CATEGORY)


def passes(test: IsMissing | IsIn) -> Element:
    value = ref(field_of(test.feature))
    if isinstance(test, IsMissing):
        return apply("isMissing", value)
    if isinstance(test.values[0], str):
        value = level_of(test.feature)
    if test.any_case:
        value = apply("lowercase", value)
    values = [allowed for allowed in test.values if allowed != ""]
    tests = [apply("isIn", value, *values)] if values else []
    if "" in test.values:  # an empty constant would be a missing one
        tests.append(apply("matches", value, "^$"))
    return joined("or", tests)
