"""The steps that compute a version's derived features, as PMML's expressions."""

from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element

from service.models.exports import steps
from service.models.exports.expressions import IsIn, IsMissing
from service.models.exports.pmml.elements import NUMBER, apply, expression, joined, ref, tag
from service.models.exports.pmml.fields import field_of, level_of, passes

ABS_OR_MISSING = "absOrMissing"
RELATIONS: dict[steps.Relation, str] = {
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "==": "equal",
    "!=": "notEqual",
}
MAX_IN_TURN = 50

Case = tuple[tuple[steps.Test, ...], steps.Node]


def spelled(node: steps.Node) -> Element:
    match node:
        case steps.Number(value):
            return expression(value)
        case steps.Feature(name):
            return ref(field_of(name))
        case steps.Call("floor", [value]):
            return _floor(spelled(value))
        case steps.Call("abs", [value]):
            return apply(ABS_OR_MISSING, spelled(value))
        case steps.Call(function, arguments):
            return apply(function, *map(spelled, arguments))
        case steps.Cases(cases, otherwise):
            return _first_true(cases, spelled(otherwise))
    return _missing()


def own_functions() -> Element:
    """JPMML fails on `abs` of a missing value. The steps guard every other such function."""
    value = ref("value")
    body = apply("if", apply("isMissing", value), _missing(), apply("abs", value))
    parameter = tag("ParameterField", name="value", **NUMBER)
    function = tag("DefineFunction", parameter, body, name=ABS_OR_MISSING, **NUMBER)
    return tag("TransformationDictionary", function)


def _missing() -> Element:
    return tag("Constant", dataType="double", missing="true")


def _first_true(cases: Sequence[Case], otherwise: Element) -> Element:
    runs = [(feature, list(run)) for feature, run in groupby(cases, _listed_feature)]
    for feature, run in reversed(runs):
        otherwise = _by_halves(run, otherwise) if feature else _in_turn(run, otherwise)
    return otherwise


def _listed_feature(case: Case) -> str | None:
    """The feature, if the case only looks for it in a list."""
    match case:
        case [IsIn(feature)], _:
            return feature
    return None


def _by_halves(cases: Sequence[Case], otherwise: Element) -> Element:
    """An order may have a thousand levels, which is too deep to nest."""
    if len(cases) <= MAX_IN_TURN:
        return _in_turn(cases, otherwise)
    early = cases[: len(cases) // 2]
    late = cases[len(cases) // 2 :]
    is_early = joined("or", (_holds(test) for tests, _ in early for test in tests))
    return apply("if", is_early, _by_halves(early, _missing()), _by_halves(late, otherwise))


def _in_turn(cases: Sequence[Case], otherwise: Element) -> Element:
    """Missing is tested apart, since `or` may be missing if any of its tests is."""
    for tests, value in reversed(cases):
        of_missing = [test for test in tests if isinstance(test, IsMissing)]
        others = [test for test in tests if not isinstance(test, IsMissing)]
        groups: list[Sequence[steps.Test]] = [others, of_missing]
        for group in filter(None, groups):
            otherwise = apply("if", joined("or", map(_holds, group)), spelled(value), otherwise)
    return otherwise


def _holds(test: steps.Test) -> Element:
    match test:
        case steps.Compare(left, relation, right):
            return apply(RELATIONS[relation], spelled(left), spelled(right))
        case steps.SameLevel(first, second):
            return apply("equal", *(apply("lowercase", level_of(name)) for name in (first, second)))
        case steps.AllOf(tests):
            return joined("and", map(_holds, tests))
    return passes(test)


def _floor(value: Element) -> Element:
    """PMML's own gives an integer, which a large number overflows."""
    nearest = apply("rint", value)
    return apply("if", apply("greaterThan", nearest, value), apply("-", nearest, 1.0), nearest)
