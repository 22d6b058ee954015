"""Taking erased people out of the warnings, notes and labels that quote an example."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from service.core.formatting import quote
from service.core.mentions import ERASED_MARK
from service.core.notices import Notice, notice
from service.core.number_formats import read_figure
from service.core.values import as_category
from service.models.upgrade import ends_of, rounded_range

# A cell such as 007, which a warning quotes as it was written, but which is stored as a number.
CODE = re.compile(r"'(\d+)(-?)'(?= looks like a code)")


class Redaction:
    """The ids and the feature values of those being erased."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = set(ids)
        self._values = defaultdict[str, set[Any]](set)

    def add(self, features: Mapping[str, Any]) -> None:
        for name, value in features.items():
            self._values[name].add(value)

    def notices(self, stored: Iterable[Mapping[str, Any]]) -> list[Notice]:
        return [self.notice(Notice(**fields)) for fields in stored]

    def notice(self, found: Notice) -> Notice:
        """Its parameters tell whom it names, so its wording does not matter."""
        if found.template is None:
            return replace(found, text=self.bare_text(found.text))
        if not self.ids.isdisjoint(_ids_in(found.parameters)):
            return notice("erased")
        quoted = found.parameters.get("value")
        feature = found.parameters.get("feature") or found.subject or ""
        own = self._values.get(feature, set())
        kept = _unless_among(own, quoted)
        if kept != quoted:
            return found.with_parameters(found.parameters | {"value": kept})
        return found

    def bare_text(self, text: str) -> str:
        """For a message without parameters. These are the forms that earlier releases wrote."""
        if any(self._names(key, text) for key in self.ids if key[:20] in text or "\\" in text):
            return notice("erased").text
        for name, values in self._values.items():
            before, named, after = text.partition(repr(name))
            if named:
                text = before + named + _without(values, after)
        return text

    def label(self, feature: str, text: str) -> str:
        """Round a range's label if it ends at one of their values, as an earlier release's may."""
        values = self._values.get(feature, ())
        numbers = [value for value in values if isinstance(value, int | float)]
        is_theirs = any(abs(number - end) <= 0.5 for end in ends_of(text) for number in numbers)
        return rounded_range(text) if is_theirs else text

    def has(self, feature: str, size: float) -> bool:
        return not self._values.get(feature, set()).isdisjoint({size, -size})

    @staticmethod
    def _names(key: str, text: str) -> bool:
        return f"(application {quote(key)})" in text or f" refuses {key}: " in text


def _ids_in(parameters: Any) -> Iterator[str]:
    """Those of the notices inside them too."""
    if isinstance(parameters, dict):
        if "application_id" in parameters:
            yield parameters["application_id"]
        parameters = list(parameters.values())
    if isinstance(parameters, list):
        for parameter in parameters:
            yield from _ids_in(parameter)


def _unless_among(values: set[Any], quoted: Any) -> Any:
    """None for a cell that stands for one of the stored values, as 007 does for 7."""
    if isinstance(quoted, list):
        return [_unless_among(values, cell) for cell in quoted]
    figure = read_figure(quoted) if isinstance(quoted, str) else None
    is_number = figure and figure.point is not None and figure.point in values
    texts = (as_category(value) for value in values if isinstance(value, str))
    return None if is_number or as_category(quoted) in texts else quoted


def _without(values: set[Any], text: str) -> str:
    """The text, with a mark in place of each of the values that it quotes."""
    if "'" not in text:
        return text
    for value in values:
        if isinstance(value, str):
            for quoted in {repr(value), quote(value), repr(value.strip()), quote(value.strip())}:
                text = text.replace(quoted, ERASED_MARK)

    def blank_if_theirs(code: re.Match[str]) -> str:
        digits, sign = code.groups()
        return ERASED_MARK if float(sign + digits) in values else code[0]

    return CODE.sub(blank_if_theirs, text)
