"""The language of formulas and conditions: what they may hold. `compiler` evaluates them."""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from service.core.values import Value

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "floor": math.floor,
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
}
EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
SYNTAX = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub, ast.UAdd),
    *(ast.Call, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.List),
    *(ast.IfExp, ast.BoolOp, ast.And, ast.Or, ast.Not),
    *(ast.Compare, *EQUALITIES, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
MAX_NODES = 300
ALLOWED = (
    "may hold only features, numbers, + - * / **, comparisons, `x in [a, b]`, `a if test else b`, "
    f'feature("name"), missing(x), special(x, code) and {", ".join(FUNCTIONS)}'
)
QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# What people who know SQL or spreadsheets write, and how to write it here. The first match counts.
MISSPELLINGS = {
    r"(?i)\bis\s+not\s+(null|none|missing|empty)\b": "write `not missing(x)`",
    r"(?i)\bis\s+(null|none|missing|empty)\b": "write `missing(x)`",
    r"(?i)\bbetween\b": "write a range as `1 <= x <= 5`",
    r"\b(AND|And|OR|Or|NOT|Not|IN|In)\b": "write `and`, `or`, `not` and `in` in lower case",
    r"[&|]": "write `and` for &, and `or` for |",
    r"<>": "write `!=` for <>",
    r"=[<>]": "write `<=` or `>=`",
    r"(?<![=!<>])=(?!=)|\bis\b": "write `==` to compare",
    r"\^": "write `**` for a power",
    r"\d\s*%": "write a percentage as a fraction, such as 0.9 for 90%",
    r"[$€£]": "write amounts without a currency sign",
    r"[\u2018\u2019\u201c\u201d]": "write text in straight quotes, as in 'car'",
    r"\d,\d": "write numbers without a comma, such as 25000 or 0.5",
}
# Such as 7,500. A list of codes such as 101,102 is no such number.
GROUPED_NUMBER = re.compile(r"(?<![\w.])(?<!\d,)([1-9]\d?,\d{3}|[1-9]\d\d,000)(,\d{3})*(?!\d|,\d)")
# Nobody writes 7.5 with two more zeros.
DOTTED_THOUSANDS = re.compile(r"(?<![\w.])[1-9]\d{0,2}\.\d00(?![\w.])")


class ChainLink(NamedTuple):
    """One comparison, alone or in a chain such as `1 < x <= 5`."""

    left: ast.expr
    operator: ast.cmpop
    right: ast.expr

    def name_and_constants(self, figures: Collection[str]) -> tuple[str, list[Any]] | None:
        """None unless it compares a feature with a constant, or with a list of them."""
        for one, other in ((self.left, self.right), (self.right, self.left)):
            name = feature_name(one, figures)
            constants = constants_of(other)
            if name and constants is not None:
                return name, constants
        return None

    def is_computed(self, figures: Collection[str]) -> bool:
        """Whether a side is neither a feature nor constants, so that rounding may have moved it."""
        return not all(
            feature_name(side, figures) or constants_of(side) is not None
            for side in (self.left, self.right)
        )

    def caps_at(self, bound: float) -> bool:
        """Whether it holds the other side below that number, as `x <= 1` does below 1."""
        is_less = isinstance(self.operator, ast.Lt | ast.LtE)
        is_greater = isinstance(self.operator, ast.Gt | ast.GtE)
        upper = self.right if is_less else self.left
        return (is_less or is_greater) and constants_of(upper) == [bound]


class Parsed:
    """A formula's checked syntax tree. Raises ValueError, with advice, for any other text.

    Features are named bare, or as feature("Loan amount").
    A bare name among the `figures`, such as `gain`, is no feature. The caller gives its value.
    """

    EXAMPLE = "arithmetic such as 0.5 * amount"

    def __init__(self, text: str, figures: Collection[str] = ()) -> None:
        self.text = text.strip()
        self.figures = figures
        try:
            self.tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            advice = self._right_spelling() or f"write {self.EXAMPLE}"
            raise ValueError(f"is not a formula; {advice}") from None
        if len(list(ast.walk(self.tree))) > MAX_NODES:
            raise ValueError("is too long; compute part of it as a feature")
        _complete_lists(self.tree)
        self._check_syntax()
        self.inputs = set(features_in(self.tree, figures))

    @property
    def read_figures(self) -> set[str]:
        return set(figures_in(self.tree, self.figures))

    @property
    def constants(self) -> list[Value]:
        nodes = ast.walk(self.tree)
        return [node.value for node in nodes if isinstance(node, ast.Constant)]  # type: ignore[misc]

    def comparisons(self) -> Iterator[ChainLink]:
        for chain in _chains(ast.walk(self.tree)):
            yield from links_of(chain)

    def split_number(self) -> str | None:
        """A number such as 7,500, 7.500 or 0,5, which is valid but not read as it was meant."""
        unquoted = QUOTED.sub("''", self.text)
        if grouped := GROUPED_NUMBER.search(unquoted) or DOTTED_THOUSANDS.search(unquoted):
            return grouped[0]
        for node in ast.walk(self.tree):
            # In min(x, 0,5) the comma has made two arguments of one number.
            if isinstance(node, ast.Call) and len(node.args) > 2:
                written = QUOTED.sub("''", ast.get_source_segment(self.text, node) or "")
                if joined := re.search(r"(?<![\w.])\d+,(\d+| \d{3}(?= *[,)]))", written):
                    return joined[0]
        return None

    def _check_syntax(self) -> None:
        nodes = list(ast.walk(self.tree))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        is_known = all(isinstance(node, SYNTAX) for node in nodes) and _lists_follow_in(nodes)
        if not is_known or not all(map(_is_allowed, calls)):
            advice = self._right_spelling()
            raise ValueError(f"is not a formula; {advice}" if advice else ALLOWED)
        if None in self.constants:
            raise ValueError("cannot compare with None; write missing(x)")

    def _right_spelling(self) -> str | None:
        unquoted = QUOTED.sub("''", self.text)
        for misspelling, advice in MISSPELLINGS.items():
            if re.search(misspelling, unquoted):
                return advice
        return None


def links_of(chain: ast.Compare) -> list[ChainLink]:
    pairs = pairwise([chain.left, *chain.comparators])
    return [
        ChainLink(left, operator, right)
        for operator, (left, right) in zip(chain.ops, pairs, strict=True)
    ]


def feature_name(node: ast.AST, figures: Collection[str] = ()) -> str | None:
    """The x of a bare x or of feature("x"). None for any other node."""
    match node:
        case ast.Name(id=name) if name not in figures:
            return name
        case ast.Call(func=ast.Name(id="feature"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def tested_feature(call: ast.Call) -> str | None:
    """The x of missing(x) or special(x, code)."""
    match call:
        case ast.Call(func=ast.Name(id="missing"), args=[feature]):
            return feature_name(feature)
        case ast.Call(func=ast.Name(id="special"), args=[feature, _]):
            return feature_name(feature)
    return None


def features_in(tree: ast.expr, figures: Collection[str]) -> list[str]:
    """The names of the features that an expression reads, each once."""
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {call.func for call in calls}
    names = [feature_name(node, figures) for node in nodes if node not in called]
    names += map(tested_feature, calls)
    return list(dict.fromkeys(filter(None, names)))


def figures_in(tree: ast.expr, figures: Collection[str]) -> list[str]:
    """The figures that an expression reads, each once."""
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return [name for name in figures if name in names]


def constants_of(node: ast.expr) -> list[Any] | None:
    """The value of a constant, or the values of a list of them. None for anything else."""
    try:
        value = ast.literal_eval(node)
    except ValueError:
        return None
    return list(value) if isinstance(value, tuple | list) else [value]


def _chains(nodes: Iterable[ast.AST]) -> Iterator[ast.Compare]:
    return (node for node in nodes if isinstance(node, ast.Compare))


def _complete_lists(tree: ast.expr) -> None:
    """In `purpose in ('casino')`, a list of one is meant."""
    for chain in _chains(ast.walk(tree)):
        for place, (_, operator, right) in enumerate(links_of(chain)):
            if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, ast.Constant):
                chain.comparators[place] = ast.Tuple([right], ast.Load())


def _is_allowed(call: ast.Call) -> bool:
    is_function = isinstance(call.func, ast.Name) and call.func.id in FUNCTIONS
    return bool(is_function or feature_name(call) or tested_feature(call))


def _lists_follow_in(nodes: list[ast.AST]) -> bool:
    """Whether every `in` is followed by a list, and lists stand nowhere else."""
    links = [link for chain in _chains(nodes) for link in links_of(chain)]
    after_in = {link.right for link in links if isinstance(link.operator, ast.In | ast.NotIn)}
    lists = {node for node in nodes if isinstance(node, ast.Tuple | ast.List)}
    return after_in == lists
