"""The document: a `Scorecard` element, with its inputs and its outputs."""

from collections.abc import Container, Mapping
from xml.etree.ElementTree import Element

from cssvm.scoring import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS, Scorecard
from service.core.grades import RISK_GRADE
from service.models.artefacts import Artefact
from service.models.exports.derivations import derivation_steps
from service.models.exports.pmml.derived import own_functions, spelled
from service.models.exports.pmml.elements import CATEGORY, NUMBER, apply, as_text, ref, tag
from service.models.exports.pmml.fields import LocalFields, data_field, field_of
from service.models.exports.pmml.points import Points
from service.models.exports.pmml.reasons import RANKS, ranking_characteristics
from service.models.exports.table import NOTE

TARGET = "predicted_points"


def scorecard_pmml(card: Scorecard, artefact: Artefact, title: str) -> str:
    sent = artefact.derived.sources(card.features)
    inputs = (data_field(name, artefact.rules[name]) for name in sent)
    document = tag(
        "PMML",
        tag("Header", tag("Application", name="cssvm"), description=f"{title}. {NOTE}"),
        tag("DataDictionary", *inputs, tag("DataField", name=TARGET, **NUMBER)),
        *([own_functions()] if artefact.derived else []),
        _scorecard(card, artefact, sent, title),
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    return as_text(document)


def _scorecard(card: Scorecard, artefact: Artefact, sent: list[str], title: str) -> Element:
    steps = derivation_steps(artefact, card.features)
    features = {*sent, *(step.name for step in steps)}
    fields = LocalFields(features)
    for name in sent:
        if artefact.rules[name].type == "category":
            fields.add_level(name, artefact.rules[name])
    for step in steps:
        fields.add_feature(step.name, spelled(step.value))
    points = Points(card, artefact, fields)
    characteristics = [table for name in card.features for table in points.characteristics(name)]
    characteristics += ranking_characteristics(points, artefact, fields)
    return tag(
        "Scorecard",
        tag(
            "MiningSchema",
            *(tag("MiningField", name=field_of(name)) for name in sent),
            tag("MiningField", name=TARGET, usageType="target"),
        ),
        _output(features, artefact.overlay.grades),
        tag("LocalTransformations", *fields.elements),
        tag("Characteristics", *characteristics),
        modelName=title,
        functionName="regression",
        initialScore=card.base_points,
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="other",
    )


def _output(features: Container[str], grades: Mapping[str, float]) -> Element:
    above_even = apply("-", ref("points"), POINTS_AT_EVEN_ODDS)
    odds = apply("exp", apply("/", above_even, POINTS_PER_LOG_ODDS))
    probability = apply("/", 1.0, apply("+", 1.0, odds))
    output = tag(
        "Output",
        tag("OutputField", name="points", feature="predictedValue", **NUMBER),
        tag(
            "OutputField", probability, name="probability_bad", feature="transformedValue", **NUMBER
        ),
    )
    if grades:
        name = _output_name(RISK_GRADE, features)
        grade = _grade(grades)
        output.append(tag("OutputField", grade, name=name, feature="transformedValue", **CATEGORY))
    for rank in RANKS:
        name = _output_name(f"reason_code_{rank}", features)
        output.append(tag("OutputField", name=name, feature="reasonCode", rank=rank, **CATEGORY))
    return output


def _output_name(name: str, features: Container[str]) -> str:
    """A feature keeps its name, which is the same in an export that lacks this output."""
    while name in features:
        name = f"policy.{name}"
    return name


def _grade(grades: Mapping[str, float]) -> Element:
    """Every grade has a test, so that an applicant without a probability gets no grade."""
    otherwise: list[Element] = []
    for name, highest in reversed(list(grades.items())):
        is_within = apply("lessOrEqual", ref("probability_bad"), highest)
        otherwise = [apply("if", is_within, name, *otherwise)]
    return otherwise[0]
