"""Taking erased people out of the warnings, notes and labels that quote an example."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cssvm.scoring import round_number
from service.domain.formatting import format_number, quote
from service.domain.notices import Notice, notice
from service.domain.number_formats import read_figure
from service.domain.values import as_category

GONE = "(erased)"
# A cell such as 007, which a warning quotes as it was written, but which is stored as a number.
CODE = re.compile(r"'(\d+)(-?)'(?= looks like a code)")
# A number with more digits than this, apart from zeros at its ends, may be one person's own.
MAX_DIGITS = 4
# In a reason, this is far more likely a year or a case than an id.
SMALL_NUMBER = re.compile(r"\d{1,4}")


class Redaction:
    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = set(ids)
        self._values = defaultdict[str, set[Any]](set)

    def add(self, features: Mapping[str, Any]) -> None:
        for name, value in features.items():
            self._values[name].add(value)

    def notices(self, stored: Iterable[Mapping[str, Any]]) -> list[Notice]:
        return [self.notice(Notice(**each)) for each in stored]

    def notice(self, found: Notice) -> Notice:
        """Its parameters tell whom it names, so its wording does not matter."""
        if found.template is None:
            return replace(found, text=self.bare_text(found.text))
        if not self.ids.isdisjoint(_ids_in(found.parameters)):
            return notice("erased")
        quoted = found.parameters.get("value")
        feature = found.parameters.get("feature") or found.subject or ""
        own = self._values.get(feature, set())
        if (kept := _unless_among(own, quoted)) != quoted:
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
        """Of a range of a number, whose ends are values from the data."""
        ends = text.split(" to ")
        own = [each for each in self._values.get(feature, ()) if isinstance(each, int | float)]
        return " to ".join(_rounded(end, own) for end in ends) if len(ends) == 2 else text

    def has(self, feature: str, size: float) -> bool:
        return not self._values.get(feature, set()).isdisjoint({size, -size})

    def reason(self, text: str) -> str:
        """Somebody may paste the id into the reason, and the log could never lose it."""
        named = (each for each in self.ids if each in text and not SMALL_NUMBER.fullmatch(each))
        for key in sorted(named, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", GONE, text)
        return text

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
        for each in parameters:
            yield from _ids_in(each)


def _unless_among(values: set[Any], quoted: Any) -> Any:
    """None for a cell that stands for one of the stored values, as 007 does for 7."""
    if isinstance(quoted, list):
        return [_unless_among(values, each) for each in quoted]
    figure = read_figure(quoted) if isinstance(quoted, str) else None
    is_number = figure and figure.point is not None and figure.point in values
    texts = (as_category(each) for each in values if isinstance(each, str))
    return None if is_number or as_category(quoted) in texts else quoted


def _without(values: set[Any], text: str) -> str:
    if "'" not in text:
        return text
    for value in (each for each in values if isinstance(each, str)):
        for quoted in {how(each) for how in (repr, quote) for each in (value, value.strip())}:
            text = text.replace(quoted, GONE)
    return CODE.sub(lambda code: GONE if float(code[2] + code[1]) in values else code[0], text)


def _rounded(end: str, own: list[float]) -> str:
    with suppress(ValueError):
        number, digits = float(end), re.sub(r"\D", "", end).strip("0")
        if len(digits) > MAX_DIGITS and any(abs(each - number) <= 0.5 for each in own):
            return f"about {format_number(round_number(number))}"
    return end
