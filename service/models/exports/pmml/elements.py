"""PMML's elements and expressions, and their text."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, indent, tostring
from xml.sax.saxutils import unescape

from service.core.errors import Conflict

NUMBER = {"optype": "continuous", "dataType": "double"}
CATEGORY = {"optype": "categorical", "dataType": "string"}
ESCAPED_TEXT = re.compile(r'(?<=<Constant dataType="string">)([^<]*[&\]][^<]*|[ \n](?=<))')
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

# An expression, or the value of a constant.
Operand = Element | float | str


def tag(name: str, /, *children: Element, **attributes: str | float) -> Element:
    element = Element(name, {key: str(value) for key, value in attributes.items()})
    element.extend(children)
    return element


def ref(field: str) -> Element:
    return tag("FieldRef", field=field)


def expression(operand: Operand) -> Element:
    if isinstance(operand, Element):
        return operand
    if isinstance(operand, str) and "]]>" in operand:  # it would end the constant's CDATA
        return apply("concat", *re.split(r"(?<=]])(?=>)", operand))
    constant = tag("Constant", dataType="string" if isinstance(operand, str) else "double")
    constant.text = operand if isinstance(operand, str) else str(float(operand))
    return constant


def apply(function: str, *operands: Operand) -> Element:
    return tag("Apply", *map(expression, operands), function=function)


def joined(function: str, operands: Iterable[Operand]) -> Element:
    """A function of any number of operands, such as `sum`. A single operand stands for itself."""
    first, *others = operands
    return apply(function, first, *others) if others else expression(first)


def line(field: str, knots: Iterable[tuple[float, float]]) -> Element:
    """Straight between the knots, and level beyond them. A knot is a value and its result."""
    norms = (tag("LinearNorm", orig=value, norm=result) for value, result in knots)
    return tag("NormContinuous", *norms, field=field, outliers="asExtremeValues")


def predicate(field: str, operator: str, value: float | str) -> Element:
    return tag("SimplePredicate", field=field, operator=operator, value=value)


def as_text(document: Element) -> str:
    indent(document)
    text = ESCAPED_TEXT.sub(_as_cdata, tostring(document, encoding="unicode"))
    if odd := NOT_IN_XML.search(text):
        raise Conflict(
            f"A name, level or code holds {odd[0]!r}, which XML cannot; export SQL instead."
        )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _as_cdata(escaped: re.Match[str]) -> str:
    """The evaluator PMML4S silently misreads a constant with an entity, a ] or only a space."""
    return f"<![CDATA[{unescape(escaped[0])}]]>"
