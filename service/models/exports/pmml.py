"""A scorecard as PMML 4.4: a derived field for each term, and a regression that adds them up.

PMML's own Scorecard element is made for steps, and these terms have slopes and pairs.
"""

import re
from collections.abc import Mapping
from functools import reduce
from xml.etree.ElementTree import Element, indent, tostring
from xml.sax.saxutils import unescape

from cssvm.scoring import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS, Scorecard, Term
from service.core.errors import Conflict
from service.core.grades import RISK_GRADE
from service.core.input_rules import InputRule
from service.core.values import MAX_NUMBER
from service.models.artefacts import Artefact
from service.models.exports.expressions import Curve, IsIn, IsMissing, sum_of_products
from service.models.exports.table import NOTE

NUMBER = {"optype": "continuous", "dataType": "double"}
CATEGORY = {"optype": "categorical", "dataType": "string"}
OWN_FIELD = re.compile(r"(feature\.)*(points|probability_bad|predicted_points|term \d+|level\..*)")
# Patterns and their replacements, which tidy a category's text: " a " is a, ="007" is 007, and
# 36.00 is 36.
TIDYING = (
    (r"^[\s\p{Z}]*(.*?)[\s\p{Z}]*$", "$1"),
    (r'^="\s*([^"]*?)\s*"$', "$1"),
    (r"^(-?[0-9]+)\.0+$", "$1"),
)
ESCAPED_TEXT = re.compile(r'(?<=<Constant dataType="string">)([^<]*[&\]][^<]*| (?=<))')
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def scorecard_pmml(card: Scorecard, artefact: Artefact, title: str) -> str:
    fields = [_data_field(name, artefact.rules[name]) for name in card.features]
    document = _tag(
        "PMML",
        _tag("Header", _tag("Application", name="cssvm"), description=f"{title}. {NOTE}"),
        _tag("DataDictionary", *fields, _tag("DataField", name="predicted_points", **NUMBER)),
        _regression_model(card, artefact, title),
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    indent(document)
    text = ESCAPED_TEXT.sub(_as_cdata, tostring(document, encoding="unicode"))
    if odd := NOT_IN_XML.search(text):
        raise Conflict(f"A name or level holds {odd[0]!r}, which XML cannot; export SQL instead.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _regression_model(card: Scorecard, artefact: Artefact, title: str) -> Element:
    names = [f"term {number}" for number in range(1, len(card.terms) + 1)]
    rules = {name: artefact.rules[name] for name in card.features}
    levels = (_level(name, rule) for name, rule in rules.items() if rule.type == "category")
    terms = (
        _tag("DerivedField", _points(term, artefact), name=name, **NUMBER)
        for name, term in zip(names, card.terms, strict=True)
    )
    predictors = (_tag("NumericPredictor", name=name, coefficient="1") for name in names)
    return _tag(
        "RegressionModel",
        _tag(
            "MiningSchema",
            *(_tag("MiningField", name=_field(name)) for name in card.features),
            _tag("MiningField", name="predicted_points", usageType="target"),
        ),
        _output(card, artefact.overlay.grades),
        _tag("LocalTransformations", *levels, *terms),
        _tag("RegressionTable", *predictors, intercept=repr(card.base_points)),
        modelName=title,
        functionName="regression",
    )


def _data_field(name: str, rule: InputRule) -> Element:
    if rule.type != "category":
        margins = {"leftMargin": repr(-MAX_NUMBER), "rightMargin": repr(MAX_NUMBER)}
        valid = _tag("Interval", closure="closedClosed", **margins)
        return _tag("DataField", valid, name=_field(name), **NUMBER)
    empty = _tag("Value", value="", property="missing")
    return _tag("DataField", empty, name=_field(name), **CATEGORY)


def _level(name: str, rule: InputRule) -> Element:
    """A derived field with the category's tidied text."""
    text = _tag("FieldRef", field=_field(name))
    if rule.plain_spaces:
        text = _apply("replace", text, "\u00a0", " ")
    for pattern, replacement in TIDYING:
        text = _apply("replace", text, pattern, replacement)
    return _tag("DerivedField", text, name=f"level.{name}", **CATEGORY)


def _points(term: Term, artefact: Artefact) -> Element:
    products = sum_of_products(term, artefact)
    return _joined("+", [_joined("*", list(map(_curve, product))) for product in products])


def _as_cdata(escaped: re.Match[str]) -> str:
    """The evaluator PMML4S silently misreads a constant with an entity, a ] or only a space."""
    return f"<![CDATA[{unescape(escaped[0]).replace(']]>', ']]]]><![CDATA[>')}]]>"


def _output(card: Scorecard, grades: Mapping[str, float]) -> Element:
    above_even = _apply("-", _tag("FieldRef", field="points"), POINTS_AT_EVEN_ODDS)
    odds = _apply("exp", _apply("/", above_even, POINTS_PER_LOG_ODDS))
    probability = _apply("/", 1.0, _apply("+", 1.0, odds))
    output = _tag(
        "Output",
        _tag("OutputField", name="points", feature="predictedValue", **NUMBER),
        _tag(
            "OutputField", probability, name="probability_bad", feature="transformedValue", **NUMBER
        ),
    )
    if grades:
        # A feature keeps its name, which is the same in the exports of versions without grades.
        name = f"policy.{RISK_GRADE}" if RISK_GRADE in card.features else RISK_GRADE
        grade = _grade(grades)
        output.append(_tag("OutputField", grade, name=name, feature="transformedValue", **CATEGORY))
    return output


def _grade(grades: Mapping[str, float]) -> Element:
    """Every grade has a test, so that an applicant without a probability gets no grade."""
    otherwise: list[Element] = []
    for name, highest in reversed(list(grades.items())):
        is_within = _apply("lessOrEqual", _tag("FieldRef", field="probability_bad"), highest)
        otherwise = [_apply("if", is_within, name, *otherwise)]
    return otherwise[0]


def _curve(curve: Curve) -> Element:
    otherwise = _constant(curve.points[0])
    if len(curve.knots) > 1:
        knots = zip(curve.knots, curve.points, strict=True)
        line = (_tag("LinearNorm", orig=repr(knot), norm=repr(points)) for knot, points in knots)
        otherwise = _tag(
            "NormContinuous", *line, field=_field(curve.feature), outliers="asExtremeValues"
        )
    for tests, points in reversed(curve.cases):
        otherwise = _apply("if", _joined("or", list(map(_test, tests))), points, otherwise)
    return otherwise


def _test(test: IsMissing | IsIn) -> Element:
    value = _tag("FieldRef", field=_field(test.feature))
    if isinstance(test, IsMissing):
        return _apply("isMissing", value)
    if isinstance(test.values[0], str):
        value = _tag("FieldRef", field=f"level.{test.feature}")
    if test.any_case:
        value = _apply("lowercase", value)
    values = [allowed for allowed in test.values if allowed != ""]
    tests = [_apply("isIn", value, *values)] if values else []
    if "" in test.values:  # an empty constant would be a missing one
        tests.append(_apply("matches", value, "^$"))
    return _joined("or", tests)


def _field(feature: str) -> str:
    """The feature's name, with a prefix if it would clash with one of the document's own."""
    return f"feature.{feature}" if OWN_FIELD.fullmatch(feature) else feature


def _joined(function: str, parts: list[Element]) -> Element:
    return reduce(lambda left, right: _apply(function, left, right), parts)


def _apply(function: str, *arguments: Element | float | str) -> Element:
    parts = (part if isinstance(part, Element) else _constant(part) for part in arguments)
    return _tag("Apply", *parts, function=function)


def _constant(value: float | str) -> Element:
    element = _tag("Constant", dataType="string" if isinstance(value, str) else "double")
    element.text = str(value)
    return element


def _tag(tag: str, /, *children: Element, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.extend(children)
    return element
