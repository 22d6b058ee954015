"""A decision's reason codes, as an evaluator's own ranking of them.

The standard ranks the codes by their points below the baselines, and no more. It cannot drop a weak
code, or one that could win nothing back, and evaluators differ on ties and on unfilled ranks. So
derived fields take the steps of `PointsExplainer.causes` and `principal`. Characteristics that give
no points then hand their result to the ranking, with baselines that outweigh all others.
"""

import math
from collections.abc import Collection
from xml.etree.ElementTree import Element

import numpy as np

from cssvm.scoring import HARM_STEP, MIN_POINTS, Scorecard
from service.models.artefacts import Artefact
from service.models.exports.pmml.elements import Operand, apply, joined, predicate, ref, tag
from service.models.exports.pmml.fields import LocalFields
from service.models.exports.pmml.points import Points
from service.models.principal_reasons import MAX_REASONS, MIN_EFFECT, MIN_SHARE

RANKS = range(1, MAX_REASONS + 1)
# The code of an unfilled rank. Without one, PMML4S would repeat the last reason.
NO_REASON = ""

# For each of the card's features, an expression.
ByFeature = dict[str, Element]


def ranking_characteristics(
    points: Points, artefact: Artefact, fields: LocalFields
) -> list[Element]:
    """Every code is first put below 0. Each rank then lifts its code above all later ranks."""
    card = points.card
    if not card.features:
        return [_without_points("no reason", 1.0, {})]
    harms = _harms(points, artefact, fields)
    chosen_fields = _ranked(_strengths(harms, artefact, fields), fields)
    codes = list(map(artefact.code_of, card.features))
    weight = _beyond_any_harm(card)

    lowering = [
        _without_points(f"unranked {code}", -weight, {}, otherwise=code)
        for code in dict.fromkeys(codes)
    ]
    lifting = []
    for rank, field in zip(RANKS, chosen_fields, strict=True):
        choices = {predicate(field, "equal", place): code for place, code in enumerate(codes)}
        # Doubling keeps a rank above the sum of the later ones, which may all be unfilled.
        baseline = weight * 2 ** (MAX_REASONS + 1 - rank)
        lifting.append(_without_points(f"reason {rank}", baseline, choices))
    return lowering + lifting


def _harms(points: Points, artefact: Artefact, fields: LocalFields) -> ByFeature:
    """The points below the reference. If those explain nothing, the points that could be gained."""
    below: ByFeature = {}
    gains: ByFeature = {}
    to_win_back: ByFeature = {}
    for feature in points.card.features:
        lost = apply("-", points.card.reference[feature], points.contribution(feature))
        below[feature] = ref(fields.add(f"below.{feature}", _in_steps(lost)))
        gain = ref(fields.add(f"gain.{feature}", points.most_gain(feature)))
        can_gain = apply("greaterThan", gain, MIN_POINTS)
        gains[feature] = apply("if", can_gain, _in_steps(gain), 0.0)
        winnable = apply("if", can_gain, below[feature], apply("min", below[feature], 0.0))
        to_win_back[feature] = ref(fields.add(f"to_win_back.{feature}", winnable))

    by_code = (joined("sum", map(to_win_back.__getitem__, group)) for group in _groups(artefact))
    is_unexplained = apply(
        "or",
        apply("lessOrEqual", joined("sum", below.values()), 0.0),
        apply("lessThan", joined("max", by_code), MIN_EFFECT),
    )
    by_gain = ref(fields.add("ranks by gain", apply("if", is_unexplained, 1.0, 0.0)))
    harms: ByFeature = {}
    for feature, winnable in to_win_back.items():
        harm = apply("if", apply("equal", by_gain, 1.0), gains[feature], winnable)
        harms[feature] = ref(fields.add(f"harm.{feature}", harm))
    return harms


def _strengths(harms: ByFeature, artefact: Artefact, fields: LocalFields) -> ByFeature:
    """A code's total harm stands with its most harmful feature, whose place settles a tie."""
    strengths = dict(harms)
    for group in _groups(artefact):
        if len(group) == 1:
            continue
        code = artefact.code_of(group[0])
        own = [harms[feature] for feature in group]
        total = ref(fields.add(f"total.{code}", joined("sum", own)))
        most = ref(fields.add(f"most.{code}", joined("max", own)))
        worst = ref(fields.add(f"worst.{code}", _first_place_of(most, own)))
        for place, feature in enumerate(group):
            strength = apply("if", apply("equal", worst, place), total, 0.0)
            strengths[feature] = ref(fields.add(f"strength.{feature}", strength))
    return strengths


def _ranked(strengths: ByFeature, fields: LocalFields) -> list[str]:
    """For each rank, the field with the place of its feature. That is -1 if it is unfilled."""
    share = apply("*", MIN_SHARE, joined("max", strengths.values()))
    least = ref(fields.add("least strength", apply("max", share, MIN_EFFECT)))
    left = strengths
    chosen_fields: list[str] = []
    for rank in RANKS:
        if chosen_fields:
            left = _without_chosen(left, chosen_fields[-1], f"left {rank}", fields)
        largest = ref(fields.add(f"strength {rank}", joined("max", left.values())))
        place = _first_place_of(largest, left.values())
        chosen = apply("if", apply("lessThan", largest, least), -1.0, place)
        chosen_fields.append(fields.add(f"reason {rank}", chosen))
    return chosen_fields


def _without_chosen(
    strengths: ByFeature, chosen_field: str, prefix: str, fields: LocalFields
) -> ByFeature:
    """The strengths, with 0 for the feature whose place is in the `chosen_field`."""
    left: ByFeature = {}
    for place, (feature, strength) in enumerate(strengths.items()):
        unless_chosen = apply("if", apply("equal", ref(chosen_field), place), 0.0, strength)
        left[feature] = ref(fields.add(f"{prefix}.{feature}", unless_chosen))
    return left


def _first_place_of(wanted: Element, values: Collection[Element]) -> Element:
    places = (
        apply("if", apply("equal", value, wanted), place, len(values))
        for place, value in enumerate(values)
    )
    return joined("min", places)


def _groups(artefact: Artefact) -> list[list[str]]:
    """The features of each code."""
    return [[artefact.required[place] for place in group] for group in artefact.features_by_code]


def _in_steps(harm: Operand) -> Element:
    return apply("*", apply("rint", apply("/", harm, HARM_STEP)), HARM_STEP)


def _beyond_any_harm(card: Scorecard) -> float:
    """A power of ten that is over twice what any code can lie from its baselines."""
    bound = sum(map(abs, card.reference.values()))
    for term in card.terms:
        bound += np.abs(term.points).max()
        if term.first_feature_points is not None:
            bound += 2 * np.abs(term.first_feature_points).max()
    return 10.0 ** math.ceil(math.log10(2 * bound + 1))


def _without_points(
    name: str, baseline: float, codes: dict[Element, str], otherwise: str = NO_REASON
) -> Element:
    """A characteristic of no points. It adds its baseline to the first true predicate's code."""
    attributes = (
        tag("Attribute", condition, partialScore=0, reasonCode=code)
        for condition, code in [*codes.items(), (tag("True"), otherwise)]
    )
    return tag("Characteristic", *attributes, name=name, baselineScore=baseline)
