"""Taking erased people out of the warnings, notes and labels that quote an example."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from cssvm.scoring import round_number
from service.domain.formatting import format_number, quote

GONE = "(erased)"
NAMED_THEM = "A message here named an application that has since been erased."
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

    def message(self, text: str) -> str:
        if any(self._names(key, text) for key in self.ids if key[:20] in text or "\\" in text):
            return NAMED_THEM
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
